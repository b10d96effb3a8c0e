"""The `lanewise` command.

`commands` defines the subcommands, with `code_commands` for those that print code, and their shared
`options`. `sources` finds the kernels that a command line names, `value_text` and `array_files`
read their arguments and write their results, `device_list` describes devices, `conformance` tests
one, `python_check` checks a Python file, and `progress` shows that a long command is still running.
"""

from lanewise.cli.commands import main

__all__ = ["main"]
