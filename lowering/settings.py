"""What every pass is told."""

from dataclasses import dataclass

from lanewise.ir.target import Options, Target


@dataclass(frozen=True, slots=True)
class Settings:
    target: Target
    options: Options
