"""A study's time steps, numbered from the start of its test period: earlier ones are negative."""

from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from math import floor

from foreseal.study.contract import Contract, Span
from foreseal.times import (
    from_micros,
    micros,
    parse_instant,
    to_micros,
)

DAY = 86_400_000_000
TRAIN, VALIDATION, TEST = "train", "validation", "test"


@dataclass(frozen=True)
class Grid:
    origin: int
    step: int
    """Both in microseconds. The other fields count steps."""
    test_steps: int
    train_from: int | None
    validation_from: int | None
    validation_fraction: float | None
    gap: int
    max_gap: int | None

    @classmethod
    def of(cls, contract: Contract) -> "Grid":
        protocol, split = contract.protocol, contract.protocol["split"]
        origin, step = to_micros(parse_instant(split["test_from"])), micros(protocol["step"])

        def first_step_from(instant: str) -> int:
            return -((origin - to_micros(parse_instant(instant))) // step)

        return cls(
            origin,
            step,
            test_steps=first_step_from(split["test_until"]),
            train_from=split["train_from"] and first_step_from(split["train_from"]),
            validation_from=split["validation_from"] and first_step_from(split["validation_from"]),
            validation_fraction=split["validation_fraction"],
            gap=-(-micros(split["gap"]) // step),
            max_gap=protocol["max_gap"] and micros(protocol["max_gap"]) // step,
        )

    def time(self, step: int) -> datetime:
        return from_micros(self.origin + int(step) * self.step)

    def span(self, first: int | None, last: int) -> Span:
        return Span(None if first is None else self.time(first), self.time(last))

    def within(self, span: Span) -> tuple[int | None, int | None]:
        """The first step in a span, and the first after it. None is an open end."""
        first = -((self.origin - to_micros(span.first)) // self.step) if span.first else None
        stop = (to_micros(span.last) - self.origin) // self.step + 1 if span.last else None
        return first, stop

    def periods(self, first: int) -> dict[str, range]:
        """The three periods, if training starts at the step `first`."""
        boundary = self.validation_from
        if boundary is None:
            # In decimal, as the plan spells it: 0.29 * 100 is 28.999... in floating point.
            boundary = -floor(Fraction(str(self.validation_fraction)) * -first)
        boundary = max(boundary, first)
        return {
            TRAIN: range(first, max(boundary - self.gap, first)),
            VALIDATION: range(boundary, max(-self.gap, boundary)),
            TEST: range(self.test_steps),
        }

    @property
    def test_days(self) -> int:
        """How many UTC days have a step of the test period."""
        last = self.origin + (self.test_steps - 1) * self.step
        return min(last // DAY - self.origin // DAY + 1, self.test_steps)
