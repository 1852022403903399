"""What a reader is told of the figures that the public part of a result leaves out."""

from collections import Counter

from msgspec.structs import asdict

from foreseal.records import Keyed
from foreseal.study.findings import Findings
from foreseal.words import count, listed

_REASON = (
    "A figure counts as data if it rests on fewer than ten outcomes, or differs by fewer than ten "
    "from a public one. So do scores by series and stratum, and other long tables. Where outcomes "
    "are secret, so do the scores of models that the plan does not name, and then all ranks."
)
_REMEDY = (
    "On the machine that ran the study, `foreseal show --json` and `foreseal export` give every "
    "row. A bundle made there with --with-data holds them, and `foreseal audit` recomputes them."
)


class WithheldRows(Keyed, kw_only=True):
    """What the registry, the report and a default bundle leave out of a result."""

    rows: dict[str, int]
    """By table, how many rows lack some or all of their figures there."""
    missing: dict[str, int]
    """How many of those this machine lacks too."""
    complete: bool
    """Whether this machine has all that was found."""
    rescored: list[str]
    """The cutoffs whose rows were computed again from a later vintage."""
    reason: str
    remedy: str

    def counted(self, *, here: bool = False) -> str:
        """Spell out the rows that are not public or, with `here`, not on this machine."""
        rows = self.missing if here else self.rows
        parts = [f"{count(n, 'row')} of {table}" for table, n in rows.items()]
        return listed(parts) if parts else "the details"


def withheld_rows(public: Findings, at_hand: Findings, rescored: list[str]) -> WithheldRows | None:
    if not public.withholds:
        return None
    return WithheldRows(
        rows=dict(_lacking(public)),
        missing=dict(_lacking(at_hand)),
        complete=not at_hand.withholds,
        rescored=rescored,
        reason=_REASON,
        remedy=_REMEDY,
    )


def _lacking(findings: Findings) -> Counter[str]:
    rows = Counter(asdict(findings.withheld) if findings.withheld else {})
    rows["scores"] += sum(cutoff.withheld for cutoff in findings.cutoffs)
    return rows + (_lacking(findings.shadow) if findings.shadow else Counter())
