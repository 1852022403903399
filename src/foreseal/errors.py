"""The four ways a command can stop, each with its exit status."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

PROBLEMS_SHOWN = 10


def first_few(problems: Sequence[str], most: int = PROBLEMS_SHOWN) -> list[str]:
    """Return the lines of a list that gives the first problems and counts the rest."""
    lines = [f"  - {problem}" for problem in problems[:most]]
    if len(problems) > most:
        lines.append(f"  ... and {len(problems) - most} more")
    return lines


def with_details(first: str, details: Sequence[str]) -> str:
    """Return a sentence, and under it a line for each detail."""
    return "\n".join([first, *first_few(details, len(details))])


class ForesealError(Exception):
    """A cause, the problems behind it, and the next step."""

    exit_status: ClassVar[int]

    def __init__(
        self,
        message: str,
        problems: Iterable[str] = (),
        *,
        hint: str = "",
        most_shown: int = PROBLEMS_SHOWN,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.problems = list(problems)
        self.hint = hint
        self._most_shown = most_shown

    @property
    def kind(self) -> str:
        """Which of the four errors it is."""
        return next(kind.__name__ for kind in type(self).__mro__ if ForesealError in kind.__bases__)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        lines = [self.message, *first_few(self.problems, self._most_shown)]
        if self.hint:
            lines.append(f"Next: {self.hint}")
        return lines


class Mismatch(ForesealError):
    """A digest, chain or signature does not match."""

    exit_status = 1


class InvalidInput(ForesealError):
    """A file or an argument cannot be used as it is."""

    exit_status = 2


class Refused(ForesealError):
    """The protocol forbids the step, or the user did not confirm it."""

    exit_status = 3


class Failed(ForesealError):
    """The evaluator, the disk or a server failed."""

    exit_status = 4


def is_error(raised: BaseException) -> bool:
    """Tell an error from an order to stop. A panic in a Rust library is no `Exception`."""
    # Each such library has a class of its own, under this one name.
    return isinstance(raised, Exception) or type(raised).__name__ == "PanicException"


def needs_upgrade(what: str) -> InvalidInput:
    """Return the error for a record that may be sound, but that a later foreseal wrote."""
    return InvalidInput(f"{what}, so it needs a newer foreseal.", hint="upgrade foreseal")


def missing_extra(extra: str, purpose: str) -> InvalidInput:
    return InvalidInput(
        f"{purpose} needs foreseal's optional '{extra}' dependencies.",
        hint=f'in a clone of foreseal, run: pip install ".[{extra}]"',
    )
