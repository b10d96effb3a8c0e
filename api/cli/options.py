"""The options that several commands share."""

from functools import wraps
from typing import Any

import click


def compiler_options(command: Any) -> Any:
    widths = click.Choice(["auto", "emulate", "native"])
    for option in (
        click.option("--optimize/--no-optimize", default=True, help="Run the optional passes."),
        click.option("--fast-math", is_flag=True, help="Use the device's own float functions."),
        click.option("--contract", is_flag=True, help="Allow a * b + c to become one fma."),
        click.option("--bounds", type=click.Choice(["checked", "unchecked"]), default="checked"),
        click.option("--float64", type=widths, default="auto"),
        click.option("--int64", type=widths, default="emulate"),
    ):
        command = option(command)

    @wraps(command)
    def with_one_option_for_floats(*, fast_math: bool, contract: bool, **others: Any) -> Any:
        return command(fast_math=fast_math or (contract and "contract"), **others)

    return with_one_option_for_floats


target_option = click.option("--target", default="webgpu", help='"webgpu", or a device.')
