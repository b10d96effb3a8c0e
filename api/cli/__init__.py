from lanewise.cli.commands import main

__all__ = ["main"]
