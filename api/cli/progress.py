"""Shows on a terminal that a long command is still at work."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any, TypeVar

import click

T = TypeVar("T")

DELAY_SECONDS = 0.5
_TICK_SECONDS = 0.2


class Progress:
    """The line on stderr that says what a command is doing."""

    def __init__(self, bar: Any) -> None:
        """`bar` is a tqdm bar, or None if stderr is not a terminal."""
        self._bar = bar

    def doing(self, what: str) -> None:
        if self._bar is not None:
            self._bar.set_description_str(what, refresh=False)

    def through(self, items: Sequence[T], what: Callable[[T], str]) -> Iterator[T]:
        for position, item in enumerate(items, 1):
            self.doing(f"{what(item)} ({position} of {len(items)})")
            yield item

    def echo(self, text: str) -> None:
        """Writes to stdout without tearing the line of progress."""
        if self._bar is None:
            return click.echo(text)
        with self._bar.external_write_mode():
            return click.echo(text)


@contextmanager
def progress(what: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress(None)
        return
    from tqdm import tqdm

    done = Event()
    settings: Any = {"bar_format": "{desc} [{elapsed}]", "leave": False, "miniters": 0}
    with tqdm(desc=what, delay=DELAY_SECONDS, **settings) as bar:

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                bar.update(0)

        ticker = Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield Progress(bar)
        finally:
            done.set()
            ticker.join()
            bar.clear()
