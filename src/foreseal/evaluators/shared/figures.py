"""Plain descriptions of an evaluator's own plots and tables, which the report draws.

The report itself draws the four tables of every result, and forest plots of its tests.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from foreseal.records import Word
from foreseal.words import p_value

Point = tuple[float, float | None]
"""Across and up. A missing value leaves a gap."""


@dataclass(frozen=True)
class Dates:
    """An axis of evenly spaced instants, whose places are numbered from zero."""

    label: str
    instants: Sequence[str]


@dataclass(frozen=True)
class Values:
    """An axis that is fitted to the points, and includes zero."""

    label: str
    ordinary: float = 0
    """A size that is usual whatever the models score. A line far beyond the usual is cut off."""


@dataclass(frozen=True)
class Shares:
    """An axis from 0 to 100%."""

    label: str


@dataclass(frozen=True)
class Ranks:
    """An axis of ranks, with the first at the top."""

    worst: int


Scale = Dates | Values | Shares | Ranks


@dataclass(frozen=True)
class Lines:
    """A line for each model."""

    title: str
    caption: str
    x: Scale
    y: Scale
    points: Mapping[str, Sequence[Point]]
    diagonal: bool = False
    half: bool = False
    """It may share its row of the page with another."""
    marks: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Where each model stands at the threshold in use."""


@dataclass(frozen=True)
class Estimate:
    label: str
    value: float
    ci: Sequence[float] | None
    remark: str


@dataclass(frozen=True)
class Estimates:
    """Estimates with their intervals, against a reference line."""

    title: str
    caption: str
    reference: float
    rows: Sequence[Estimate]


@dataclass(frozen=True)
class Strip:
    """One model's bars: its hits over the totals above the line, and its errors below it."""

    name: str
    remark: str
    hits: Sequence[int]
    errors: Sequence[int]


@dataclass(frozen=True)
class Bars:
    """Counts over time, in a strip for each model."""

    title: str
    caption: str
    across: str
    """The name of the axis of dates."""
    dates: Sequence[str]
    totals: Sequence[int]
    strips: Sequence[Strip]
    tallest: tuple[int, int]
    """The counts at which the scales above and below the line end."""
    legend: tuple[str, str, str]
    """What a hit, the rest of a total, and an error are called."""


class Tone(Word):
    GOOD = "good"
    BAD = "bad"
    WARY = "wary"
    NEUTRAL = "neutral"


class Weight(Word):
    PLAIN = "plain"
    STRONG = "strong"
    QUIET = "quiet"


@dataclass(frozen=True)
class Tag:
    word: str
    tone: Tone


@dataclass(frozen=True)
class Cell:
    text: str = ""
    tag: Tag | None = None
    weight: Weight = Weight.PLAIN
    below: str | None = None
    """A second line."""
    columns: int = 1


def adjusted_remark(p_adjusted: float | None) -> str:
    """Return what a forest plot says beside a test's estimate."""
    return "blocked" if p_adjusted is None else f"adjusted p {p_value(p_adjusted)}"


class Section(Word):
    """Where on the page a table goes."""

    RULES = "rules"
    SCORES = "scores"
    TESTS = "tests"


class Shown(Word):
    """How much of a table is seen at first."""

    WHOLE = "whole"
    OPEN = "open"
    FOLDED = "folded"
    LONG = "long"
    """Folded, and left so on paper."""


@dataclass(frozen=True)
class Table:
    """A further table. Every number in it must be a declared fact."""

    section: Section
    title: str
    rows: Sequence[Sequence[Cell]]
    text_headers: Sequence[str] = ()
    number_headers: Sequence[str] = ()
    """The last columns, which are aligned right."""
    remark: str = ""
    tag: Tag | None = None
    shown: Shown = Shown.FOLDED


@dataclass(frozen=True)
class Figures:
    """All that an evaluator adds to the page for one stage of a result."""

    estimates: Sequence[Estimates] = ()
    lines: Sequence[Lines] = ()
    bars: Sequence[Bars] = ()
    tables: Sequence[Table] = ()
    scores_remark: str = ""
    """A sentence on how to read the pooled scores."""
    prominent: Sequence[str] = ()
    """The models that get the colours first, when there are too few for all."""
    is_contest: bool = False
    """Many teams take part, so the page leads with the leaderboard."""
