"""Every exception that Lanewise raises, and the diagnostics that compile errors carry."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from enum import StrEnum
from operator import ne

from lanewise.base.source import Span


class Code(StrEnum):
    """Stable identifiers of compile errors. A number is never reused."""

    UNREADABLE = "E100"
    SYNTAX = "E101"
    INDENTATION = "E102"
    UNSUPPORTED = "E103"
    LIMIT = "E104"
    UNKNOWN_NAME = "E201"
    REDEFINED = "E202"
    UNSET = "E203"
    CYCLE = "E204"
    IMPORT = "E205"
    ANNOTATION = "E301"
    OPERANDS = "E302"
    CONVERSION = "E303"
    LITERAL_RANGE = "E304"
    CALL = "E305"
    INDEX = "E306"
    NOT_CONSTANT = "E307"
    RETURN = "E308"
    MISPLACED = "E401"
    READ_ONLY = "E402"
    DIVERGENT = "E403"
    NEEDS_HOST = "E404"
    FEATURE = "E501"
    TARGET_LIMIT = "E502"
    MALFORMED = "E601"
    LOWERED = "E602"
    NO_DERIVATIVE = "E701"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One compile error: what is wrong, where, and how to put it right."""

    code: Code
    message: str
    span: Span
    fix: str
    notes: tuple[tuple[str, Span], ...] = ()

    def __str__(self) -> str:
        text = located(f"error[{self.code}]: {self.message}", self.span)
        for note, span in self.notes:
            text += "\n" + located(f"note: {note}", span)
        return f"{text}\n  fix: {self.fix}"


def located(message: str, span: Span) -> str:
    return message if span.is_nowhere else f"{span}: {message}\n{span.excerpt()}"


def suggestion(name: str, known: Iterable[str]) -> str | None:
    """A "did you mean" for a misspelt name, if any known one is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    typed = name.lower()
    close = get_close_matches(typed, by_lower_case, n=8, cutoff=0.6)
    meant = next((candidate for candidate in close if _could_be_typo(typed, candidate)), None)
    return f"did you mean `{by_lower_case[meant]}`?" if meant else None


def _could_be_typo(typed: str, meant: str) -> bool:
    """Whether `typed` may be a typo. Short names are alike by chance, so the test is stricter."""
    if min(len(typed), len(meant)) <= 3:
        lacks_last_letter = len(typed) == 3 and typed == meant[:-1]
        return set(typed) == set(meant) or lacks_last_letter
    if len(typed) == len(meant) and (
        sorted(typed) == sorted(meant) or sum(map(ne, typed, meant)) == 1
    ):
        return True
    return SequenceMatcher(None, meant, typed).ratio() >= (0.75 if len(typed) > 7 else 0.8)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


class LanewiseError(Exception):
    """The base of every error that Lanewise raises."""


class CompileError(LanewiseError):
    """A program is wrong. `line`, `column` and `code` describe the first of its errors."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics
        self.line = diagnostics[0].span.line
        self.column = diagnostics[0].span.column
        self.code = str(diagnostics[0].code)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class CapabilityError(CompileError):
    """The target lacks a feature, or one of its limits is exceeded."""


class ArgumentError(LanewiseError, TypeError, ValueError):
    """A call has a wrong dtype, shape, count or range."""


class KernelError(LanewiseError):
    """A kernel failed while it ran."""


class BoundsError(KernelError, IndexError):
    """An index was outside its axis."""


class RaceError(KernelError):
    """Two lanes touched the same memory in no defined order."""


class IntOverflowError(KernelError, OverflowError):
    """Arithmetic on `int`s left their 32 bits."""


class DeviceError(LanewiseError):
    """A device is missing, out of memory or lost."""


def error(code: Code, message: str, span: Span, fix: str, *notes: tuple[str, Span]) -> CompileError:
    kind = CapabilityError if code in (Code.FEATURE, Code.TARGET_LIMIT) else CompileError
    return kind(Diagnostic(code, message, span, fix, notes))
