"""`check --pilot`: how many items, repeats or seeds a plan needs, judged on other items."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.interface import Sizing
from foreseal.evaluators.items.analysis import hypothesis_of, standard_of
from foreseal.evaluators.items.holdout import Holdout
from foreseal.evaluators.items.labels import glimpse_labels
from foreseal.evaluators.items.layouts import Table, places
from foreseal.evaluators.items.logs import Sorted
from foreseal.evaluators.items.predictions import placed
from foreseal.evaluators.items.sample import Answered, answered
from foreseal.evaluators.items.scores import read_scores
from foreseal.evaluators.items.settings import Task
from foreseal.evaluators.items.spec import ItemsSpec
from foreseal.evaluators.items.submissions import accept
from foreseal.evaluators.shared.claims import Hypothesis
from foreseal.evaluators.shared.family import Difference, Standard
from foreseal.evaluators.shared.intake import model_of_file
from foreseal.evaluators.shared.power import eligibility
from foreseal.evaluators.shared.verdicts import Contest
from foreseal.records import Json
from foreseal.stats.item_power import Counts, Factor, Needs, Pilot, pilot
from foreseal.stats.items import Question, Size
from foreseal.stats.least_sample import LEAST_ITEMS, LEAST_OF_A_CLASS, POWER
from foreseal.study.opened import Data
from foreseal.study.verdict import Claim
from foreseal.tables.sources import table_files
from foreseal.words import listed

_RISK = 0.05


def size_from_pilot(spec: ItemsSpec, data: Data, planned: Sizing) -> Sizing:
    """Size the primary tests. `planned` has the counts that the real files are known to have."""
    board, bootstrap = _read(spec, data), spec.protocol.bootstrap
    part = board.holdout.spec
    pilots: dict[tuple[str, str], Pilot] = {}
    for pair in product(part.candidates, part.comparators):
        question = Question(spec.measures[spec.primary], *pair)
        if one := pilot(
            board.sample, board.answers, question, bootstrap.replicates, bootstrap.seed
        ):
            pilots[pair] = one
    if not pilots:
        raise InvalidInput(
            "In the pilot, no candidate's difference from a comparator varies between items.",
            hint="give more items, with both models' answers to each",
        )

    stated: Json = {"repeats": spec.protocol.repeats, "seeds": spec.protocol.seeds} | planned.facts
    counts = {factor: stated[factor] for factor in Factor if stated.get(factor)}
    pairs = len(spec.candidates) * len(spec.comparators)
    metrics = sum(not spec.same_as(name) for name in spec.family.metrics)
    tests = pairs * (metrics + planned.facts.get("strata", 0))
    standard = standard_of(spec, board.sample, tests, deciding=pairs)
    hypothesis = hypothesis_of(board, spec.primary)
    sides = 1 if hypothesis.claim is Claim.EQUIVALENT else 2
    tail = standard.alpha / standard.first_share / sides

    needs, rows = {}, []
    for pair, one in pilots.items():
        # A claim with a margin is sized for two models that are truly as good as each other.
        truth = 0.0 if hypothesis.margin else one.found.estimate
        needs[pair] = own = one.needs(counts, hypothesis.contrasts(truth), tail)
        row = {"candidate": pair[0], "comparator": pair[1], "pilot_difference": one.found.estimate}
        row |= {"assumed_difference": truth, "power": round(own.power, 3)}
        row |= {f"{factor}_needed": number for factor, number in own.enough.items()}
        chance = _eligibility(spec, one, truth, counts, hypothesis, standard)
        rows.append(row | {"chance_of_eligibility": chance["chance"]})

    weakest = min(needs, key=lambda pair: (needs[pair].power, -_items(needs[pair])))
    hardest, sizes = needs[weakest], pilots[weakest].counts
    estimates = {
        "pilot": {str(factor): _shown(number) for factor, number in sizes.items()},
        "sized_for": {str(f): _shown(counts.get(f, number)) for f, number in sizes.items()},
        "power": round(hardest.power, 3),
        "detectable_difference": hardest.detectable,
        "for_80_percent_power": {str(f): number for f, number in hardest.enough.items()},
        "helps_most": str(hardest.helps_most),
        "comparisons": rows,
    }
    warnings = (
        *_shared_ids(board.holdout.items, planned.items),
        *_of_rare_class(spec, pilots[weakest].found.size, counts),
        *_warnings(spec, pilots, weakest, hardest, counts),
    )
    return Sizing(estimates=estimates, warnings=warnings, from_data=warnings)


def _shared_ids(own: pl.DataFrame, tested: pl.DataFrame | None) -> Iterator[str]:
    """Warn of ids that are too few, or too plain, for the gate to take them as the same items."""
    if tested is not None and (shared := places(own, tested).count()):
        yield (
            f"Of the pilot's {len(own):,} items, {shared:,} have the id of a test item. If they "
            "are the same items, take them out of the test set, or say so with `foreseal look`."
        )


def _of_rare_class(spec: ItemsSpec, size: Size, counts: Counts) -> Iterator[str]:
    """Warn if the test set may well have too few units of the class that is rarer in the pilot."""
    from scipy.special import pdtr, pdtri

    if not size.rarer_class:
        return
    share = size.rarer_class / size.items
    expected = share * counts.get(Factor.ITEMS, size.items)
    if (risk := pdtr(LEAST_OF_A_CLASS - 1, expected)) > _RISK:
        enough = math.ceil(pdtri(LEAST_OF_A_CLASS - 1, _RISK) / share)
        yield (
            f"At the pilot's rate, the test set has about {expected:.0f} units of the rarer class, "
            f"and a {risk:.0%} chance of under {LEAST_OF_A_CLASS}, which blocks the test of "
            f"{spec.primary}. The power leaves that out. {enough:,} items bring it to {_RISK:.0%}."
        )


def _items(needs: Needs) -> float:
    return needs.enough[Factor.ITEMS] or math.inf


def _shown(number: float) -> float:
    return int(number) if number == int(number) else round(number, 1)


def _read(spec: ItemsSpec, data: Data) -> Answered:
    """Read a pilot, which has items of its own and may have only some of the plan's models."""
    if spec.task is Task.SCORES:
        spec = _with_its_own_tasks(spec, data)
        given = set(read_scores(spec, data.outcomes)["model"].unique())
        return answered(Holdout.read(_of_pilot(spec, given), data))
    holdout = Holdout.of_labelled(spec, glimpse_labels(spec, data))
    files = {
        name: path
        for name, path in table_files(data.outcomes).items()
        if _has_predictions(spec, Table(name, path, spec.reading_predictions))
    }
    accepted = accept(spec, files, spec.models) if files else None
    part = _of_pilot(spec, set(accepted.models if accepted else ()))
    assert accepted
    predictions: dict[str, pl.DataFrame] = placed(part, accepted.content, holdout.planned)
    return answered(replace(holdout, spec=part), predictions)


def _with_its_own_tasks(spec: ItemsSpec, data: Data) -> ItemsSpec:
    """Return the plan with those of its tasks that a pilot's logs have, or else with all theirs."""
    if not spec.vintage.logs.tasks:
        return spec
    logged = {run.task for run in Sorted.of(data.outcomes).runs({})}
    vintage = spec.contract.vintage
    logs = vintage["logs"] | {"tasks": [one for one in spec.vintage.logs.tasks if one in logged]}
    return ItemsSpec(replace(spec.contract, vintage=vintage | {"logs": logs}))


def _has_predictions(spec: ItemsSpec, table: Table) -> bool:
    named = model_of_file(table.name, spec.models, suffixed=True) in spec.models
    return bool(named or table.header("model") or table.headed(spec.models))


def _of_pilot(spec: ItemsSpec, given: set[str]) -> ItemsSpec:
    """Return the plan with only the given models, and without its demands on the sample."""
    models = [name for name in spec.candidates if name in given]
    comparators = [name for name in spec.comparators if name in given]
    if not (models and comparators):
        what = "scores" if spec.task is Task.SCORES else "predictions beside its labels"
        absent = listed([name for name in spec.models if name not in given], 8)
        raise InvalidInput(
            f"A pilot needs a candidate's and a comparator's {what}, and it has none of {absent}.",
            hint="add them, or give models like them under those names",
        )
    contract = spec.contract
    roles = {"models": models, "comparators": comparators, "known": []}
    return ItemsSpec(
        replace(
            contract,
            protocol=contract.protocol | {"repeats": None, "seeds": None},
            candidates=contract.candidates | roles,
            family=contract.family | {"subgroups": []},
        )
    )


def _eligibility(
    spec: ItemsSpec,
    one: Pilot,
    truth: float,
    counts: Counts,
    hypothesis: Hypothesis,
    standard: Standard,
) -> Json:
    """Simulate a candidate that does as in this comparison against every comparator."""
    se, df = one.error(counts)
    size = one.found.size
    units = round(size.units * counts.get(Factor.ITEMS, size.items) / size.items)
    primary = Difference(
        None, truth, one.found.against_value, se, blocks=units, hypothesis=hypothesis, df=df
    )
    return eligibility(
        [primary],
        np.eye(1),
        lambda _, comparator, drawn: Contest(
            spec.candidates[0],
            comparator,
            metric=spec.primary,
            primary=drawn[0],
            floor=spec.decision.min_improvement,
            unscored=(0, 0),
        ),
        spec.comparators,
        standard,
    )


def _warnings(
    spec: ItemsSpec,
    pilots: dict[tuple[str, str], Pilot],
    weakest: tuple[str, str],
    needs: Needs,
    counts: Counts,
) -> Iterator[str]:
    if left_out := [p for p in product(spec.candidates, spec.comparators) if p not in pilots]:
        named = listed([" against ".join(pair) for pair in left_out], 4)
        yield f"The sizing leaves out {named}, of which the pilot shows no varying difference."
    sizes, comparison = pilots[weakest].counts, " against ".join(weakest)
    if needs.power < POWER:
        ways = [f"{number:,} {factor}" for factor, number in needs.enough.items() if number]
        remedy = f"{POWER:.0%} needs {' or '.join(ways)}" if ways else "no one count can mend that"
        gain = pilots[weakest].found.estimate * (1 if spec.higher_is_better(spec.primary) else -1)
        if spec.decision.claim is Claim.BETTER and gain <= 0:
            remedy = "the pilot's difference is not in the candidate's favour"
        yield f"The test of {comparison} has {needs.power:.0%} power, and {remedy}."
    if Factor.ITEMS not in counts:
        yield "The number of test items is not known yet, so the power is that of the pilot's."
    for factor in (one for one in counts if counts[one] > 1 and one not in sizes):
        yield f"The plan has several {factor}, and the pilot cannot show what they change."
    if sizes[Factor.ITEMS] < LEAST_ITEMS:
        yield f"The pilot has only {sizes[Factor.ITEMS]:.0f} items, so these figures are rough."
    if spec.decision.claim is Claim.BETTER:
        yield (
            "The sizing takes the pilot's difference for the true one, which a small pilot often "
            "overstates. Half that difference would need about four times the items."
        )
    if spec.decision.max_subgroup_regression:
        yield "The chance of eligibility leaves out the subgroups' guardrail, which lowers it."
