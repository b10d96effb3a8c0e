"""The `lanewise` command.

`commands` defines each. `sources` finds the kernels that a command line names, `value_text` and
`array_files` read and write their arguments, `device_list` describes devices, and `progress` shows
that work goes on.
"""

from lanewise.cli.commands import main

__all__ = ["main"]
