"""The one interface between the gate and an evaluator."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from foreseal.errors import InvalidInput, needs_upgrade
from foreseal.evaluators.shared.extracts import Extract
from foreseal.records import Json, Word
from foreseal.store import schemas
from foreseal.study.artifacts import Holding, ItemSet
from foreseal.study.changes import changes
from foreseal.study.contract import Analysis, Contract, Design, Span
from foreseal.study.counts import Count
from foreseal.study.findings import Details, Findings
from foreseal.study.footprint import Marks, Stretches
from foreseal.study.opened import Data, OpenedPlan, Submission
from foreseal.study.rounds import Round

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

    from foreseal.evaluators.shared.figures import Figures
    from foreseal.evaluators.shared.values import SketchedValues
    from foreseal.evaluators.shared.wording import Wording

Predictions = Mapping[str, Any]
"""By name, a `Path` to a file or a pandas or polars frame."""


@dataclass(frozen=True)
class Survey:
    """What pinning learns of a vintage. Only its frames hold values, and they are only hashed."""

    span: Span = field(default_factory=Span)
    """All that the outcome files hold."""
    through: Mapping[str, datetime | None] = field(default_factory=dict)
    """By analysis, the last outcome time available at its cutoff; None if there is none."""
    columns: tuple[str, ...] = ()
    values: "pl.DataFrame | SketchedValues | None" = None
    """Every value that the plan reads or could hand to pinned code, earlier outcomes included.

    The columns are `series` ("" if unnamed), `time` and `value`, with no nulls; a revised outcome
    has a row for each distinct value. An evaluator of items gives `item`, `value` and `training`.
    One that reads in pieces sketches them as it goes.
    """
    features: "SketchedValues | None" = None
    """The other columns of the same files that it hands over, each as a series."""
    measured: frozenset[str] | None = None
    """What tells these values from others in the same files; None if that is unknown.

    Each name is a header, as the reader compares them, and after a space a hub's target.
    """
    extract: str | None = None
    """The `digest` of these files' extract."""
    reaches: Mapping[str, datetime] = field(default_factory=dict)
    """By analysis, the earliest time that it reads, if gaps take it back before `released`."""
    stretches: Stretches | None = None
    """The real times of a design that has none, since it counts from each series' end."""
    keys: bytes | None = None
    """Which outcomes there are, without their values, encoded for `count`."""
    marks: Marks | None = None
    """Of the ids of the test items, where the design has a `lineup`."""
    read: object = None
    """The files as they were read, to spare `size` reading them again. It counts as their data."""
    items: ItemSet | None = None


@dataclass(frozen=True)
class Sizing:
    """What `check` says of a plan that it does not refuse."""

    facts: Json = field(default_factory=dict)
    """From the contract alone, such as the number of origins."""
    estimates: Json = field(default_factory=dict)
    """From training or pilot data."""
    warnings: tuple[str, ...] = ()
    from_data: tuple[str, ...] = ()
    """Those of the warnings that were derived from training or pilot data."""
    items: "pl.DataFrame | None" = None
    """The keys of the planned test items, if `size_blind` knows them. They are never shown."""


@dataclass(frozen=True)
class Accepted:
    """Validated predictions, encoded for storage."""

    content: bytes
    models: tuple[str, ...]
    targets: Span
    rows: int
    left_out: Mapping[str, int] = field(default_factory=dict)
    """Rows outside the plan, counted by reason."""
    near_misses: tuple[str, ...] = ()
    """The likely causes, if rows that were left out nearly meet the plan."""
    series: Mapping[str, int] = field(default_factory=dict)
    """The rows of each series. One that has no name is ""."""
    unread: tuple[str, ...] = ()
    """The headers of columns that the plan does not read."""
    with_outcomes: Mapping[str, int] = field(default_factory=dict)
    """By model, the rows that came with their outcome beside them."""
    holdings: Mapping[str, Holding] | None = None
    """What each file with a planned row has, if the evaluator tells files apart."""
    remarks: tuple[str, ...] = ()
    """Warnings about rows that were kept."""
    by_file: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """The rows of each file and model."""

    def holding(self, name: str) -> Holding:
        if self.holdings is None:
            return Holding(self.models, self.targets.first, self.targets.last)
        return self.holdings.get(name, Holding())


class Gap(NamedTuple):
    """Something that a model has not predicted, at one origin or at any."""

    model: str
    at: datetime | None
    text: str


class Usable(NamedTuple):
    """One model's predictions that a plan could score."""

    keys: "NDArray[np.uint64]"
    """A hash for each, which is the same under every version that reads it."""
    values: frozenset[str] = frozenset()
    """What is read of each, if that can vary: its quantiles, for example."""


class LateRows(Word):
    """How logged rows are late, as far as that can be told without their outcomes."""

    LOGGED_AFTER_DEADLINE = "logged_after_deadline"
    LOGGED_AFTER_OPENING = "logged_after_opening"
    TARGET_PAST = "target_past"
    """They are ineligible if their outcome turns out to have been published already."""
    REPLACES_NOTHING = "replaces_nothing"
    """They missed a retrospective deadline, so they count only where no row came earlier."""


@dataclass(frozen=True)
class Correction:
    """A fault that was mended, and so changes some facts of results recorded before."""

    since: str
    """The first version of foreseal without the fault."""
    description: str
    facts: frozenset[tuple[str, str]]
    """The facts that it may change, each as a table and a column."""


class NothingPlanned(InvalidInput):
    """The predictions are sound, but every row lies outside the plan."""

    def __init__(
        self,
        left_out: Mapping[str, int],
        message: str,
        hint: str,
        near_misses: Sequence[str],
        *,
        is_meant: bool = False,
    ) -> None:
        """With `is_meant`, the rows seem to be for another study, and not this one's by a slip."""
        self.is_meant = is_meant
        problems = [f"{rows:,} rows are for {reason}" for reason, rows in left_out.items()]
        super().__init__(message, [*problems, *near_misses], hint=hint)
        self.left_out, self.near_misses = dict(left_out), tuple(near_misses)


class Incomplete(InvalidInput):
    """The predictions lack something that another file of the submission could give."""


class Evaluator(ABC):
    """One kind of study. Its folder also holds `schema.json` and `template.toml`.

    `complete` and `design` serve `verify`, so they import neither numpy nor polars.
    """

    method: ClassVar[str]
    """The method that new plans get, such as `forecast/1`. Every lower number is read too."""
    implied: ClassVar[Mapping[str, schemas.Defaults]] = {}
    """By earlier method, the settings that it implied and that the next one no longer does.

    A change of numbers needs a setting that keeps the old ones, and a new method. Then
    `{"events/1": {"protocol.decision": {"min_blocks": 40}}}` keeps old plans as they were.
    """
    corrections: ClassVar[tuple[Correction, ...]] = ()
    details: ClassVar[type[Details]] = Details
    """The type of its findings' `details`."""
    has_roster: ClassVar[bool] = False
    """Whether its plans may have an open roster and a participation share."""

    @property
    def folder(self) -> Path:
        return Path(inspect.getfile(type(self))).parent

    @property
    def schema(self) -> Path:
        """The JSON Schema of its study files, and of their settings once upgraded."""
        return self.folder / "schema.json"

    @property
    def methods(self) -> list[str]:
        """Every method that it reads, from the first to the current one."""
        name, _, current = self.method.partition("/")
        return [f"{name}/{number}" for number in range(1, int(current) + 1)]

    def scaffold(self, study: str) -> str:
        """Return a commented study file."""
        template = (self.folder / "template.toml").read_text(encoding="utf-8")
        return template.replace('"my-study"', f'"{study}"', 1)

    def with_code(self, text: str, language: str | None) -> tuple[str, dict[str, str]]:
        """Return a scaffolded study file, and the scripts that it names, in a language."""
        if language:
            raise InvalidInput("--language needs --evaluator command.")
        return text, {}

    def advice(self, contract: Contract, findings: Findings) -> list[str]:
        """Say what a rehearsal shows should be mended before the real run."""
        return []

    def read(self, document: Json, method: str, name: str) -> Contract:
        """Check a study file and write out today's settings, with the defaults of `method`."""
        candidates = document.get("candidates")
        if not self.has_roster and isinstance(candidates, dict) and "participants" in candidates:
            raise InvalidInput(
                f"{name} sets candidates.participants, but only forecast studies have a roster.",
                hint="name each model under [candidates]; an amendment that adds one keeps the "
                "predictions logged so far",
            )
        schemas.validate(document, self.schema, name)
        contract = self.complete(self._with_defaults(self.as_meant(document), method))
        if keyed := contract.candidates.get("keys"):
            takes = self.design(contract).takes
            if unknown := [repr(model) for model in keyed if not takes(model)]:
                raise InvalidInput("candidates.keys names a model that does not submit.", unknown)
        return contract

    def as_meant(self, document: Json) -> Json:
        """Mend or refuse slips in a valid study file. Registered plans are not held to this."""
        return document

    def read_unchanged(self, document: Json, method: str, registered: Contract) -> bool:
        """Return whether a study file still gives the upgraded contract `registered`.

        What equals a valid contract is valid, so this spares importing the validator.
        """
        try:
            contract = self.complete(self._with_defaults(document, method))
        except Exception:
            # An unchecked document can fail in any way, and `read` will say why.
            return False
        return not any(changes(vars(registered), vars(contract)))

    def upgrade(self, stored: Contract, method: str) -> Contract:
        """Return a contract stored under `method` with the settings added since written out."""
        return self._with_defaults(vars(stored), method)

    def validate(self, contract: Contract, name: str) -> None:
        """Raise `InvalidInput` if an upgraded contract does not fit the schema."""
        schemas.validate(vars(contract), self.schema, name)

    def complete(self, contract: Contract) -> Contract:
        """Check fields against each other and the limits, and write out dependent defaults."""
        return contract

    @abstractmethod
    def design(self, contract: Contract) -> Design: ...

    @abstractmethod
    def evaluate(self, opened: OpenedPlan) -> Findings: ...

    def wording(self) -> "Wording":
        """Return what puts its plans and results into sentences, without numpy or polars."""
        from foreseal.evaluators.shared.wording import Wording

        return Wording()

    def figures(self, contract: Contract, findings: Findings) -> "Figures":
        """Describe the plots and tables that the page adds for one stage of a result."""
        from foreseal.evaluators.shared.figures import Figures

        return Figures()

    def split_logs(self, outcomes: Mapping[str, Path]) -> tuple[Mapping[str, Path], int | None]:
        """Return the files that may be tables, and the rows in harness logs if there are any."""
        return outcomes, None

    def survey(self, contract: Contract, data: Data) -> Survey:
        """Find every problem that would stop `evaluate`, without showing an outcome's value."""
        return Survey()

    def glance(self, contract: Contract, data: Data) -> Survey:
        """Describe the values of files read as outcomes, even if they misfit the plan."""
        return Survey()

    def stand_in_columns(self, contract: Contract, data: Data) -> Mapping[str, Sequence[str]]:
        """Return, by header, the cells that a made-up stand-in must have, such as its times.

        `data` has only inputs, of which only keys may be used.
        """
        return {}

    def extract(self, contract: Contract, data: Data, folder: Path) -> Extract | None:
        """Return just what the plan's analyses read, or None if they need the whole files.

        Family files are in `folder`. Without outcome files there is nothing to extract.
        """
        return None

    def family_digest(self, contract: Contract, folder: Path, data: Data) -> str | None:
        """Return the `family_digest` of the plan's extracts, from `folder` and `data.inputs`."""
        return None

    def check_family(self, contract: Contract, folder: Path, series: frozenset[str] | None) -> None:
        """Refuse family files that do not fit the outcomes' series, which may be unknown."""
        return

    def size(self, contract: Contract, folder: Path, data: Data, *, pilot: bool) -> Sizing:
        """Refuse a plan that could not end as eligible.

        Only the design's training span of `data` may be used, unless it is `pilot` data.
        Outcomes that are sealed or yet to arrive are absent. Family files are in `folder`.
        Given no data, it refuses only for faults of the study file and the family's files.
        """
        return Sizing()

    def size_blind(self, contract: Contract, keys: bytes | None, inputs: Data) -> Sizing:
        """Refuse a sample that is too small, where only the files say how large it is.

        `keys` are the survey's, or None for outcomes that are sealed or yet to arrive. `inputs`
        has no outcome files. Nothing that it says may depend on an outcome's value.
        """
        return Sizing()

    def size_pilot(self, contract: Contract, folder: Path, data: Data, planned: Sizing) -> Sizing:
        """Size a plan on pilot data. `planned` is what `size_blind` gave."""
        return self.size(contract, folder, data, pilot=True)

    @property
    def reads_pilots(self) -> bool:
        own = type(self)
        return own.size is not Evaluator.size or own.size_pilot is not Evaluator.size_pilot

    def size_from_result(self, contract: Contract, result: bytes, rows: int | None) -> Sizing:
        """Size a plan from the `result_file` of a pilot, whose data had so many rows if known."""
        raise self._lacks("result file")

    def read_submission(
        self, contract: Contract, predictions: Predictions, earlier: Sequence[Submission]
    ) -> Accepted:
        raise self._lacks("submitted predictions")

    def gaps(self, contract: Contract, new: Submission, earlier: Sequence[Submission]) -> list[Gap]:
        """Say what is still missing with the `new` submission, without any outcome."""
        counts = self.count(contract, self.design(contract).analyses, None, [*earlier, new])
        return [
            Gap(model, None, f"{model}: {one.due - own.predicted:,} of {one.due:,} predictions")
            for one in counts
            for model, own in one.models.items()
            if own.predicted is not None and own.predicted < one.due
        ]

    def is_out_of_season(self, contract: Contract, day: datetime) -> bool:
        """Whether a hub's round of that date is surely before or after all that are planned."""
        return False

    def carry(self, submission: Submission, own: Contract, contract: Contract) -> Submission | None:
        """Return what `contract` reads of a submission to another version, as it would store it.

        This is asked only if their terms differ, or a model is gone. It must not read the rows
        before they are needed. None means that none can be read.
        """
        return None

    def usable(self, contract: Contract, submission: Submission) -> Mapping[str, Usable]:
        """Identify each model's timely predictions, to tell which an amendment leaves out."""
        import numpy as np

        # Unless an evaluator tells its rows apart, they count as one.
        keys = np.zeros(1, dtype=np.uint64)
        return {model: Usable(keys) for model in submission.models}

    def late_rows(self, contract: Contract, submission: Submission) -> Mapping[LateRows, int]:
        """Count a logged submission's late rows, by the rule that `evaluate` applies."""
        return {}

    def round(self, contract: Contract, origin: str | datetime, delay: str | None = None) -> Round:
        """Describe a round that could be changed, as if it were due after `delay` if that is given.

        An evaluator that has rounds must also honour a `Rescheduled` contract.
        """
        raise self._lacks("rounds")

    def instead_of_amending(self, old: Contract, new: Contract) -> str | None:
        """Name a step that may do what this amendment is for, and cost no standing."""
        return None

    def forecasters(self, submission: Submission, origin: datetime) -> set[str]:
        """Return the models for which a submission holds predictions from one origin."""
        return set()

    def count(
        self,
        contract: Contract,
        analyses: Sequence[Analysis],
        keys: bytes | None,
        submissions: Sequence[Submission],
    ) -> list[Count]:
        """Count the attempts that have an outcome and a prediction, as `evaluate` would.

        The analyses share one vintage, and `keys` is its survey's, or None if that is unknown. Of
        the cutoffs of one stage, only the last is counted.
        """
        return []

    def count_dropped(self, before: bytes, keys: bytes, span: Span) -> int:
        """Count the outcomes in a span that one survey's keys had, and that a later one's lack."""
        return 0

    def training_data(self, contract: Contract, data: Data) -> "pl.DataFrame":
        """Return the outcomes within the design's training span."""
        raise self._lacks("training period")

    def training_pieces(self, contract: Contract, data: Data) -> Iterator["pl.DataFrame"]:
        """Yield the same in one or more pieces, if it may be too long to hold."""
        yield self.training_data(contract, data)

    def score_training(self, contract: Contract, data: Data, predictions: Predictions) -> Findings:
        """Score predictions within the design's training span, with no tests or verdicts."""
        raise self._lacks("training period")

    def compare_vintages(self, contract: Contract, old: Data, new: Data) -> "pl.DataFrame":
        """Return the outcomes that were added, revised or removed: time, series, old, new."""
        raise self._lacks("revised vintages")

    def _with_defaults(self, document: Json, method: str) -> Contract:
        methods = self.methods
        if method not in methods:
            raise needs_upgrade(f"The plan uses the method {method!r}")
        implied: dict[str, Json] = {}
        # Where a setting changed twice, the earlier of the methods knows what it was.
        for later in reversed(methods[methods.index(method) :]):
            for table, values in self.implied.get(later, {}).items():
                implied.setdefault(table, {}).update(values)
        return Contract(**schemas.with_defaults(document, self.schema, instead=implied))

    def _lacks(self, what: str) -> InvalidInput:
        return InvalidInput(f"The {self.method} evaluator has no {what}.")
