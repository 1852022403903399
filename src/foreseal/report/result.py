"""A result as users see it: its findings, with its standing as of today."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from msgspec import UNSET, UnsetType, to_builtins
from msgspec.structs import replace

from foreseal.evaluators import evaluator_named
from foreseal.evaluators.shared.board import Board
from foreseal.evaluators.shared.wording import Aim, WordedAttempts, WordedRule, WordedTest, Wording
from foreseal.records import Json, Keyed
from foreseal.registered.plans import Plan, load_plan_unless_lost
from foreseal.registered.results import Results
from foreseal.report.declared import Declared, declared
from foreseal.report.looks import looks_at
from foreseal.report.result_summary import ResultSummary, summarize
from foreseal.report.reuse import Reuse, reuse_of
from foreseal.report.withheld import WithheldRows, withheld_rows
from foreseal.store.receipts import receipt_for
from foreseal.store.registry import Registry
from foreseal.store.state import State
from foreseal.study.contract import Contract
from foreseal.study.entries import Opening, PlanEntry, ResultEntry
from foreseal.study.findings import Findings, ScoreRow
from foreseal.study.history import History
from foreseal.study.samples import came_after_data
from foreseal.study.schedule import so_far
from foreseal.study.score_table import heads
from foreseal.study.settings import Settings
from foreseal.study.standing import CONFIRMATORY, EXPLORATORY, Standing, result_reasons, standing
from foreseal.study.verdict import Verdict

if TYPE_CHECKING:
    import polars as pl

Table = Literal["attempts", "scores", "tests", "rules"]


class CountedVerdicts(Keyed, kw_only=True):
    """What the log alone says of a result."""

    standing: Standing
    verdicts: dict[Verdict, int]
    interim: bool | UnsetType = UNSET
    """If it has no verdict, whether that is because more analyses were to follow."""

    @property
    def may_have_met_every_rule(self) -> bool:
        """Whether an inconclusive verdict may be an exploratory run's, which the log cannot say."""
        return self.standing == EXPLORATORY and Verdict.INCONCLUSIVE in self.verdicts


class SiblingStudy(Keyed, kw_only=True):
    """A version of another study on overlapping outcomes."""

    study: str
    version: str
    results: list[CountedVerdicts]


@dataclass(frozen=True, repr=False)
class Result:
    """A result's verdicts, tables and notes, with its standing as of today."""

    study: str
    version: str
    digest: str | None
    """Of the result artifact; None for a rehearsal or training scores, which are not logged."""
    standing: Standing
    standing_when_recorded: Standing
    reasons: list[str]
    verdicts: dict[str, Verdict]
    attempts: list[WordedAttempts]
    scores: Sequence[ScoreRow]
    """Read from the disk as they are used, since there may be millions."""
    tests: list[WordedTest]
    rules: list[WordedRule]
    notes: list[str]
    interim: bool
    details: Json
    unreplayed: Json
    met_every_rule: list[str]
    """The candidates that are inconclusive only because the run was exploratory."""
    registered_result: str | None = None
    """The digest of the registered result, which may be this one, if a scheduled run gave one."""
    leaderboard: Board | None = None
    prospective: bool = False
    recorded_at: str | None = None
    receipt: str | None = None
    """Of its log entry: publishing it pins the result and all before it."""
    other_results: list[ResultSummary] = field(default_factory=list)
    """The study's other results, superseded ones included."""
    same_outcomes: list[SiblingStudy] = field(default_factory=list)
    """Other studies on overlapping outcomes, with their verdict counts."""
    scored_on_these_items: Reuse | None = None
    """For test items, how many studies and models this registry has scored on them."""
    withheld: WithheldRows | None = None
    """What is not public of it, if anything, and how much of that is not here either."""
    declared: Declared = field(default_factory=Declared)
    """The study's distinctions, declared looks, blind failures and follow-ups."""
    aim: Aim = field(default_factory=Aim)
    """Which metrics a display leads with. It is no key of the JSON."""

    @property
    def registered_instead(self) -> ResultSummary | None:
        """The registered result, if it is another than this one."""
        return next((r for r in self.other_results if r.digest == self.registered_result), None)

    def __getitem__(self, key: str) -> Any:
        return self.keyed()[key]

    def keyed(self) -> Json:
        """Return the JSON's keys, with the rows still typed."""
        return {name: value for name, value in vars(self).items() if name != "aim"}

    def to_json(self) -> Json:
        """Return the result as plain JSON values, as `--json` prints it."""
        fields: Json = to_builtins(self.keyed(), enc_hook=list)
        return fields

    def frame(self, table: Table = "scores") -> "pl.DataFrame":
        """Return a table as a polars frame. With pyarrow installed, its `to_pandas` converts it."""
        from foreseal.report.tables import frame_of

        return frame_of(self.keyed(), table)

    def __repr__(self) -> str:
        return f"Result({self.study} {self.version}, {self.standing}, verdicts={self.verdicts})"

    def _repr_html_(self) -> str:
        """Return an HTML fragment that leaves a notebook's own styles alone."""
        from foreseal.report import templating
        from foreseal.report.highlights import explain, pooled_scores

        # Training scores may have only strata, one for each period.
        rows = heads(self.scores)
        scores = [row for row in rows if row.is_pooled] or [
            replace(row, model=f"{row.model}, {row.stratum}", stratum=None) for row in rows
        ]
        values = {
            "result": self,
            "verdicts": explain(self.verdicts, self.rules, self.standing == CONFIRMATORY),
            "pooled": pooled_scores(scores, self.aim),
            "tests": [test for test in self.tests if test.is_pooled],
        }
        return templating.html("notebook.html", values)


def load_result(
    registry: Registry,
    history: History,
    entry: ResultEntry,
    state: State | None = None,
    asked: PlanEntry | None = None,
) -> Result:
    """Word a logged result, with every row that the registry or the state folder holds.

    It points to the registered result of the version that was `asked` for, by default its own.
    """
    results = Results(registry, history, state)
    findings = results.fullest(entry)
    plan = history.plan_of(entry)
    registered = history.registered_result(asked or plan)
    others = [e for e in history.of(entry.study, ResultEntry) if e is not entry]
    head = summarize(registry, history, entry)
    wording, contract = wording_of(load_plan_unless_lost(registry, history, plan))
    return Result(
        entry.study,
        head.version,
        head.digest,
        head.standing,
        head.standing_when_recorded,
        head.reasons,
        **_worded(wording, contract, findings),
        withheld=withheld_rows(results.public(entry), findings, results.rescored(entry)),
        registered_result=registered.result if registered else None,
        recorded_at=head.recorded_at,
        receipt=receipt_for(entry),
        prospective=is_prospective(history, plan),
        other_results=[summarize(registry, history, other) for other in others],
        same_outcomes=same_outcomes(history, plan),
        scored_on_these_items=reuse_of(history, plan),
        declared=declared(registry, history, entry.study),
    )


def unlogged_result(contract: Contract, findings: Findings, reason: str) -> Result:
    """Word a rehearsal's or a training period's findings, which are always exploratory."""
    wording = evaluator_named(Settings.of(contract).protocol.evaluator).wording()
    names = (contract.study, contract.version, None, EXPLORATORY, EXPLORATORY, [reason])
    return Result(*names, **_worded(wording, contract, so_far([findings])))


def wording_of(plan: Plan | None) -> tuple[Wording, Contract | None]:
    """Return a plan's wording and contract. A lost plan names no evaluator, so gets the default."""
    return (plan.evaluator.wording(), plan.contract) if plan else (Wording(), None)


def _worded(wording: Wording, contract: Contract | None, findings: Findings) -> Json:
    return vars(wording.tables(findings)) | {
        "verdicts": findings.verdicts,
        "met_every_rule": findings.demoted,
        "notes": wording.all_notes(contract, findings),
        "interim": findings.interim,
        "details": wording.details(findings),
        "unreplayed": findings.unreplayed,
        "leaderboard": wording.board(contract, findings) if contract else None,
        "aim": wording.aim(contract) if contract else Aim(),
    }


def is_prospective(history: History, plan: PlanEntry) -> bool:
    """Whether a plan calls itself prospective, and did precede its first outcome."""
    if plan.awaits_sample:
        return not came_after_data(history, plan)
    first = plan.outcomes.first
    return all(item.arrives for item in plan.analyses) and bool(first and plan.time < first)


def same_outcomes(history: History, plan: PlanEntry) -> list[SiblingStudy]:
    """List other studies on these outcomes, and follow-ups, from the log alone."""
    outcomes = history.outcomes(plan)
    # The gate may have found by their content what their names do not show.
    ran_on_them = {
        (one.study, one.plan)
        for one in looks_at(history, [plan])
        if isinstance(one, Opening) and one.analyses
    }
    follow_ups = history.follow_ups(plan.study)

    def counted(entry: ResultEntry) -> CountedVerdicts:
        label = standing(result_reasons(history, entry))
        interim = UNSET if entry.verdicts else history.is_interim(entry)
        return CountedVerdicts(standing=label, verdicts=entry.verdicts, interim=interim)

    return [
        SiblingStudy(
            study=other.study,
            version=other.version,
            results=[counted(entry) for entry in history.under(other, ResultEntry)],
        )
        for other in history.all(PlanEntry)
        if other.study != plan.study
        and (
            (other.study, other.plan) in ran_on_them
            or other.study in follow_ups
            or history.outcomes(other).overlaps(outcomes)
        )
    ]
