"""What each registered test claims, and which tests judge which candidate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from foreseal.errors import InvalidInput
from foreseal.evaluators.command.settings import CommandSettings, Judging, OwnHypothesis
from foreseal.evaluators.shared.claims import Hypothesis, require_coherent
from foreseal.evaluators.shared.family import Chain, Standard
from foreseal.evaluators.shared.settings import Better
from foreseal.study.findings import PlannedTest
from foreseal.study.verdict import Claim
from foreseal.words import listed, literal, toml_key

_UNSTATED = OwnHypothesis()


@dataclass(frozen=True)
class Hypotheses:
    """A plan's family, with what each test leaves unsaid filled in from the rest of the plan."""

    settings: CommandSettings

    @property
    def names(self) -> tuple[str, ...]:
        return self.settings.family.tests

    def own(self, name: str) -> OwnHypothesis:
        return self.settings.family.hypotheses.get(name, _UNSTATED)

    def of(self, name: str) -> Hypothesis:
        own, decision = self.own(name), self.settings.protocol.decision
        claim = own.claim or decision.claim
        margin = own.margin or (None if claim is Claim.BETTER else decision.margin)
        return Hypothesis(claim, margin, (own.better or decision.better) is Better.HIGHER)

    def planned(self, name: str) -> PlannedTest:
        own, named = self.own(name), self.settings.candidates
        return PlannedTest(
            id=name,
            candidate=own.candidate or _only(named.models),
            comparator=own.comparator or _only(named.comparators),
            metric=name,
        )

    @cached_property
    def chains(self) -> dict[str, Chain]:
        """The tests that judge each candidate. A candidate has none if that is unclear."""
        position = {name: index for index, name in enumerate(self.names)}
        primary = self.settings.protocol.decision.primary
        chains = {}
        for model in self.settings.candidates.models:
            if lead := self._primary_of(model):
                # A test that names no candidate binds them all, but makes none eligible alone.
                binding = (*self._naming.get(model, ()), *self._naming.get(None, ()))
                needed = (
                    n for n in binding if n != lead and (self.own(n).required or n == primary)
                )
                chains[model] = Chain(
                    (position[lead],), tuple(sorted(map(position.__getitem__, needed)))
                )
        return chains

    @cached_property
    def deciding(self) -> frozenset[int]:
        """The positions of the tests on which some verdict depends."""
        return frozenset(i for one in self.chains.values() for i in (*one.primary, *one.required))

    @property
    def standard(self) -> Standard:
        decision = self.settings.protocol.decision
        return Standard(
            decision.alpha,
            len(self.names),
            min_blocks=0,
            multiplicity=decision.multiplicity,
            candidates=len(self.settings.candidates.models),
            deciding=len(self.deciding),
        )

    def problems(self) -> Iterator[str]:
        """Find tables that name what the plan lacks, or that contradict it."""
        named, primary = self.settings.candidates, self.settings.protocol.decision.primary
        for name, own in self.settings.family.hypotheses.items():
            table = _table(name)
            if name not in self.names:
                yield f"{table}: {name!r} is not in family.tests"
            if own.candidate not in (None, *named.models):
                yield f"{table}.candidate: {own.candidate!r} is not in candidates.models"
            if own.comparator not in (None, *named.comparators):
                yield f"{table}.comparator: {own.comparator!r} is not in candidates.comparators"
            if name == primary and own.required is False:
                yield f"{table}.required: the primary test is always required"

    def require_coherent(self) -> None:
        decision = self.settings.protocol.decision
        for name in self.settings.family.hypotheses:
            require_coherent(self.of(name).claim, self.of(name).margin, table=_table(name))
        require_coherent(decision.claim, decision.margin)

    def require_clear(self) -> None:
        """Refuse a plan in which some candidate could only be judged on another's evidence."""
        unclear = [model for model in self.settings.candidates.models if model not in self.chains]
        if not unclear:
            return
        primary, free = self.settings.protocol.decision.primary, self._naming.get(None, [])
        problems, others = [], [name for name in free if name != primary]
        for model in unclear:
            if unsaid := self._unsaid(model):
                tables = listed(f"[{_table(name)}]" for name in unsaid)
                problems.append(f"{model}: add required = true or required = false to {tables}")
                continue
            guesses = [primary] if primary in free and model == unclear[0] else others
            if len(guesses) == 1:
                name, which = guesses[0], f"if {guesses[0]} judges it"
            else:
                name = "NAME"
                among = f"one of {listed(others, 5)}" if others else "a new test in family.tests"
                which = f"where NAME is {among}"
            lines = (f"[{_table(name)}]", f"candidate = {literal(model)}", "required = true")
            problems += [f"{model}: add these lines, {which}:", *(f"    {one}" for one in lines)]
        raise InvalidInput(
            f"It is not clear which test judges {listed(unclear, 5)}. With several candidates, "
            "each gets its verdict from the tests that name it.",
            problems,
        )

    @cached_property
    def _naming(self) -> dict[str | None, list[str]]:
        """The tests that name each candidate."""
        naming: dict[str | None, list[str]] = {}
        for name in self.names:
            naming.setdefault(self.planned(name).candidate, []).append(name)
        return naming

    def _unsaid(self, model: str) -> list[str]:
        return [name for name in self._naming.get(model, ()) if self.own(name).required is None]

    def _primary_of(self, model: str) -> str | None:
        decision, own = self.settings.protocol.decision, self._naming.get(model, [])
        if decision.primary in own or decision.judging is Judging.PRIMARY_AS_WRITTEN:
            return decision.primary
        required = [name for name in own if self.own(name).required]
        unsaid = self._unsaid(model)
        if not unsaid:
            return next(iter(required), None)
        # Beside guardrails, which claim something else, one test can only be the main one.
        claim = self.of(decision.primary).claim
        guardrails = all(self.of(name).claim is not claim for name in required)
        return unsaid[0] if len(unsaid) == 1 and guardrails else None


def _only(names: tuple[str, ...]) -> str | None:
    return names[0] if len(names) == 1 else None


def _table(name: str) -> str:
    return f"family.hypotheses.{toml_key(name)}"
