"""Whose key a model's predictions need, decided from the log alone.

1. Keys that the plan lists for a model decide, and nothing below applies to it.
2. Otherwise the first key to sign for a model holds it, unless that is a maintainer's key.
3. A maintainer may take a held model over, with a reason. The next team key then holds it.
4. Signed predictions are replaced only by their own key. Maintainers' keys count as one.
5. A signature from another branch erases nothing once the outcomes may be known.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from foreseal.registered.artifacts import load_unless_lost
from foreseal.registered.plans import load_plan_unless_lost
from foreseal.store.log import Merge
from foreseal.store.registry import Registry
from foreseal.study.artifacts import Holding, SubmissionArtifact
from foreseal.study.branches import outrun_until, place_of
from foreseal.study.entries import PlanEntry, SubmissionEntry
from foreseal.study.history import History, per_history


class Hand(IntEnum):
    """Who signed. Between branches, the higher one's predictions stand."""

    NOBODY = 0
    MAINTAINER = 1
    TEAM = 2


@dataclass(frozen=True)
class Act:
    """What one submission does for one model."""

    entry: SubmissionEntry
    key: str | None
    hand: Hand
    holdings: Sequence[Holding]
    takes_over: bool


@dataclass(frozen=True)
class Objection:
    """Why a submission's predictions for a model do not count."""

    entry: SubmissionEntry
    model: str
    keys: tuple[str, ...]
    """The fingerprints of the keys that they needed."""
    to: PlanEntry | SubmissionEntry
    """The entry that reserved them."""

    @property
    def was_known(self) -> bool:
        """Whether its writer could see that entry, so that the gate would have refused it."""
        return self.to.before(self.entry)

    def only_yields(self, history: History) -> bool:
        """Whether they still count where the key signed nothing.

        Otherwise a signature could wait on a branch, and be merged once a round had gone badly.
        """
        if self.was_known or not isinstance(self.to, SubmissionEntry):
            return False
        met = (m.time for m in history.all(Merge) if self.to.before(m) and self.entry.before(m))
        first, joined = self.entry.targets.first, min(met, default=None)
        return first is None or joined is None or joined >= first

    def __str__(self) -> str:
        return (
            f"Entry {self.entry.sequence} has predictions of {self.model} that are not signed by "
            f"{' or '.join(self.keys)}, so they do not count."
        )


class TeamKeys:
    """The keys of one study's models."""

    def __init__(self, registry: Registry, history: History, study: str) -> None:
        self._history, self._plans = history, history.of(study, PlanEntry)
        self._acts: dict[str, list[Act]] = defaultdict(list)
        self._listed: dict[str, dict[str, tuple[str, ...]]] = {}
        for plan in self._plans:
            whole = load_plan_unless_lost(registry, history, plan)
            self._listed[plan.plan] = whole.settings.candidates.keys if whole else {}
        entries = history.of(study, SubmissionEntry)
        if any(one.signer for one in entries) or any(self._listed.values()):
            for entry in entries:
                if found := load_unless_lost(
                    registry, history, entry.submission, SubmissionArtifact
                ):
                    holdings = list(found.holdings().values())
                    for model, act in self._acts_of(entry, holdings, bool(found.take_over)):
                        self._acts[model].append(act)

    @property
    def hold_any(self) -> bool:
        """Whether any model is, or was, held by a key."""
        acts = (act for own in self._acts.values() for act in own)
        return any(self._listed.values()) or any(act.hand is Hand.TEAM for act in acts)

    def objections(self) -> Iterator[Objection]:
        for model, acts in self._acts.items():
            yield from self._objections(model, acts)

    def against(
        self, entry: SubmissionEntry, holdings: Sequence[Holding], *, takes_over: bool
    ) -> Iterator[Objection]:
        """Yield what stands against a submission that is about to be logged."""
        for model, act in self._acts_of(entry, holdings, takes_over):
            found = self._objections(model, [*self._acts[model], act])
            yield from (one for one in found if one.entry is entry)

    def holders(self, model: str, entry: SubmissionEntry) -> tuple[str, ...]:
        """Return the keys that hold a model, for a submission that is about to be logged."""
        if listed := self._listed[self._plan_for(entry).plan].get(model):
            return listed
        acts = self._acts[model]
        claim = _claims(self._history, acts).get(_last_take_over(_take_overs(acts), entry))
        return (claim.key,) if claim and claim.key else ()

    def hand_of(self, entry: SubmissionEntry) -> Hand:
        if (key := _key_of(entry)) is None:
            return Hand.NOBODY
        for plan in (one for one in self._plans if one.before(entry)):
            named = (*(plan.access.amend or ()), *(plan.access.open or ()))
            if plan.signer == entry.signer or key in named:
                return Hand.MAINTAINER
        return Hand.TEAM

    def _acts_of(
        self, entry: SubmissionEntry, holdings: Sequence[Holding], takes_over: bool
    ) -> Iterator[tuple[str, Act]]:
        key, hand = _key_of(entry), self.hand_of(entry)
        by_model = defaultdict(list)
        for holding in holdings:
            for model in holding.models:
                by_model[model].append(holding)
        takes_over = takes_over and hand is Hand.MAINTAINER and not entry.exploratory
        for model, own in by_model.items():
            yield model, Act(entry, key, hand, own, takes_over)

    def _plan_for(self, entry: SubmissionEntry) -> PlanEntry:
        """Return the last version that is not after an entry, so a branch cannot dodge one."""
        return next((p for p in reversed(self._plans) if not entry.before(p)), self._plans[0])

    def _objections(self, model: str, acts: Sequence[Act]) -> Iterator[Objection]:
        claims, take_overs = _claims(self._history, acts), _take_overs(acts)
        admitted, unlisted = [], set()
        for act in acts:
            plan = self._plan_for(act.entry)
            claim = claims.get(_last_take_over(take_overs, act.entry))
            if listed := self._listed[plan.plan].get(model):
                if act.key not in listed:
                    yield Objection(act.entry, model, listed, plan)
                    continue
            elif claim and claim.key and claim.key != act.key and not act.entry.before(claim.entry):
                yield Objection(act.entry, model, (claim.key,), claim.entry)
                continue
            else:
                unlisted.add(act.entry.digest)
            admitted.append(act)
        signed = defaultdict(list)
        for act in admitted:
            if act.key and not act.entry.exploratory:
                signed[_party(act)].append(act)
        for act in (one for one in admitted if one.entry.digest in unlisted):
            others = (one for party, own in signed.items() if party != _party(act) for one in own)
            if (kept := next((one for one in others if _guards(one, act)), None)) and kept.key:
                yield Objection(act.entry, model, (kept.key,), kept.entry)
                if act in signed.get(_party(act), ()):
                    signed[_party(act)].remove(act)


@per_history
def objections(history: History, registry: Registry, study: str) -> list[Objection]:
    if not history.of(study, SubmissionEntry):
        return []
    return list(TeamKeys(registry, history, study).objections())


def barred_models(registry: Registry, history: History, study: str) -> dict[str, dict[str, bool]]:
    """Return, by a submission's entry, the models that lack their key, and if they only yield."""
    barred: dict[str, dict[str, bool]] = defaultdict(dict)
    for objection in objections(history, registry, study):
        barred[objection.entry.digest][objection.model] = objection.only_yields(history)
    return dict(barred)


def _key_of(entry: SubmissionEntry) -> str | None:
    # In format 1, a signature reserved nothing.
    if entry.signer is None or entry.format == 1:
        return None
    from foreseal.trust.signing import fingerprint

    return fingerprint(entry.signer)


def _party(act: Act) -> str | Hand:
    return act.key if act.key and act.hand is Hand.TEAM else act.hand


def _take_overs(acts: Sequence[Act]) -> list[SubmissionEntry]:
    return [act.entry for act in acts if act.takes_over]


def _last_take_over(take_overs: Sequence[SubmissionEntry], entry: SubmissionEntry) -> str | None:
    return next((one.digest for one in reversed(take_overs) if one.within(entry)), None)


def _claims(history: History, acts: Sequence[Act]) -> dict[str | None, Act]:
    """Return the first team's signature from the start, and after each take-over."""
    take_overs = _take_overs(acts)
    firsts: dict[str | None, list[Act]] = defaultdict(list)
    for act in acts:
        if act.hand is Hand.TEAM and not act.entry.exploratory:
            rivals = firsts[_last_take_over(take_overs, act.entry)]
            if not any(one.entry.before(act.entry) for one in rivals):
                rivals.append(act)
    return {since: _first(history, own) for since, own in firsts.items()}


def _first(history: History, rivals: Sequence[Act]) -> Act:
    """Choose among signatures on different branches, whose stated times prove nothing.

    The first to reach the log wins, unless the study went on without it until its outcomes.
    """

    def precedence(act: Act) -> tuple[bool, int]:
        until, first = outrun_until(history, act.entry), act.entry.targets.first
        return bool(until and first and until >= first), place_of(history, act.entry).order

    return min(rivals, key=precedence) if len(rivals) > 1 else rivals[0]


def _guards(signed: Act, other: Act) -> bool:
    """Whether signed predictions keep out those of another party."""
    is_parallel = not other.entry.before(signed.entry) and signed.hand > other.hand
    return (signed.entry.before(other.entry) or is_parallel) and any(
        ours.overlaps(theirs) for ours in signed.holdings for theirs in other.holdings
    )
