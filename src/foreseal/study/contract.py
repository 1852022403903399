"""A study's settings as they are stored, and what its evaluator derives from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from foreseal.records import Json
from foreseal.study.findings import PlannedTest
from foreseal.times import row_number

FINAL = "final"
"""The id of an analysis that is neither one of several cutoffs nor a shadow stage."""
WHOLE_RESULT = "result-with-data.json"
"""Among a run's outputs, the result file as it was written, if the public one lacks something."""


@dataclass(frozen=True)
class Contract:
    """The study file's four tables, with every default written out and instants in UTC."""

    study: str
    version: str
    protocol: Json
    candidates: Json
    family: Json
    vintage: Json


class Span(Struct, frozen=True, gc=False):
    """Outcomes by time, both ends included, and by series. None means unknown, so all."""

    first: datetime | None = None
    last: datetime | None = None
    series: frozenset[str] | None = None

    def intersect(self, other: "Span") -> "Span | None":
        """Return the part in both, or None if they are disjoint."""
        if not self.is_comparable(other):
            other = Span(series=other.series)
        first = max(filter(None, (self.first, other.first)), default=None)
        last = min(filter(None, (self.last, other.last)), default=None)
        known = [series for series in (self.series, other.series) if series is not None]
        series = frozenset.intersection(*known) if known else None
        if (first and last and first > last) or series == frozenset():
            return None
        return Span(first, last, series)

    @property
    def is_numbered(self) -> bool:
        """Whether its times stand for row numbers."""
        return row_number(self.first or self.last) is not None

    def is_comparable(self, other: "Span") -> bool:
        """Whether their times can be compared. Any row may have been measured on any date."""
        are_timed = (self.first or self.last) and (other.first or other.last)
        return not are_timed or self.is_numbered == other.is_numbered

    def covers(self, other: "Span") -> bool:
        return self.intersect(other) == other


@dataclass(frozen=True)
class Analysis:
    """One scheduled analysis: the only one, a cutoff, or a stage."""

    id: str
    """`final`, a cutoff such as `2025-02-01T00:00:00Z`, or `shadow`."""
    due: datetime | None = None
    """`run` refuses before this time."""
    scored: Span = field(default_factory=Span)
    """The targets that it may score."""
    released: Span = field(default_factory=Span)
    """Everything that it hands to users' code or reveals scores on; covers `scored`."""
    arrives: bool = False
    """Its outcomes are logged after registration, and late predictions are ineligible."""
    reads_ahead: bool = False
    """It reads outcomes up to its cutoff, and not only up to the last target published by then."""


@dataclass(frozen=True)
class Design:
    """All that the gate must know of a contract, derived without reading any file."""

    analyses: tuple[Analysis, ...]
    tests: tuple[PlannedTest, ...]
    candidate_code: tuple[str, ...] = ()
    """Files or folders of blind candidates, stored with the candidate set."""
    weights: tuple[str, ...] = ()
    """Files that are pinned like `vintage.inputs` and staged beside the code, but never read."""
    family_files: tuple[str, ...] = ()
    """Files such as a membership table, pinned with the family, as data."""
    extra_inputs: tuple[str, ...] = ()
    """Data such as a feature table, pinned like `vintage.inputs`."""
    earlier_outcomes: tuple[str, ...] = ()
    """The inputs, as declared, that the evaluator reads as outcomes from before the holdout."""
    opened_by_code: tuple[str, ...] = ()
    """Data, as declared, that users' code opens by its path, and so can read whole."""
    result_file: str | None = None
    """An output of users' code from which the whole result follows. It is public."""
    program: tuple[str, ...] | None = None
    """The command line of users' code, if any runs; `()` is foreseal's own Python."""
    functions: tuple[str, ...] = ()
    """The pinned `module:function`s that foreseal's own Python will call."""
    outcome_terms: Json = field(default_factory=dict)
    """What validating outcomes depends on, beside the vintage's settings; a seal states it."""
    measured: frozenset[str] | None = None
    """A survey's `measured`, if the study file declares the column that holds the values."""
    lineup: tuple[str, ...] = ()
    """The models that are compared on test items, of which the log keeps count."""
    of_scores: bool = False
    """Whether the outcomes are those models' own scores."""
    submitted_models: tuple[str, ...] = ()
    open_roster: bool = False
    """Whether other models may submit too, to be scored but not tested."""
    public_outcomes: bool = False
    """Whether anyone may know the outcomes once they are scored, unless they are sealed."""
    deadline: str | None = None
    """How long after its origin or step a prediction is due."""
    grace: Mapping[str, str] = field(default_factory=dict)
    """By model, how long after the deadline it may still submit."""
    model_terms: Json = field(default_factory=dict)
    """The part of the terms that says which models submit, and what each one gives."""
    submission_terms: Json = field(default_factory=dict)
    """The other terms. While all stay equal, a new version reads stored predictions as they are.

    The log holds its digest, so a setting added later may enter only where a plan uses it.
    """
    training: Span | None = None
    """Outcomes apart from the holdout, which `check` reads and users may export."""
    split: str | None = None
    """Where time does not tell training items from the holdout's, the rule that does.

    Without one, a `training` span that has no bounds stands for the earlier outcomes alone.
    """
    undivided: tuple[str, ...] = ()
    """The inputs, as declared, that have no bearing on that split."""
    series_as_pinned: bool = False
    """Whether a plan that lists no series reads just those that its pinned vintage holds."""
    sized_on_training: bool = True
    """Whether `size` reads the training data, which is then on record as seen."""

    def tests_none_of(self, models: Iterable[str]) -> bool:
        """Whether these models are all participants of an open roster."""
        return self.open_roster and set(models).isdisjoint(self.submitted_models)

    def takes(self, model: str) -> bool:
        return self.open_roster or model in self.submitted_models
