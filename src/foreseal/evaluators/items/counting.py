"""Before the opening: counting the attempts, and refusing a sample that is too small to test."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.interface import Sizing
from foreseal.evaluators.items.accounting import Account, account
from foreseal.evaluators.items.facts import Fate
from foreseal.evaluators.items.holdout import Holdout, read_items, read_known
from foreseal.evaluators.items.layouts import KEY, PLACE
from foreseal.evaluators.items.predictions import in_force
from foreseal.evaluators.items.sample import structure
from foreseal.evaluators.items.settings import Pooling, Task
from foreseal.evaluators.items.spec import ItemsSpec
from foreseal.evaluators.items.survey import Keys
from foreseal.evaluators.items.wording import ItemsWording, overlap_sentences, uneven_repeats
from foreseal.evaluators.shared.claims import tight_guardrail_warnings
from foreseal.evaluators.shared.counting import certainly_blocked, fewer_than, not_submitted
from foreseal.evaluators.shared.family import cause_of, require_small_family
from foreseal.evaluators.shared.near_misses import of_names
from foreseal.records import Json
from foreseal.stats.answers import Sample
from foreseal.stats.items import size_of
from foreseal.stats.least_sample import CLUSTERS_FOR_A_SHAPE, LEAST_OF_A_CLASS, shortfall
from foreseal.stats.ranking import Ints
from foreseal.study.contract import FINAL
from foreseal.study.counts import Count, ModelCount
from foreseal.study.opened import Data, Submission
from foreseal.tables.cells import rows_by
from foreseal.words import count as amount

_IDS_COMPARED = 2_000
# A class that is rarer than this is not worth a warning to every plan.
_RARE_SHARE = 0.01


def count(spec: ItemsSpec, keys: Keys, submissions: Sequence[Submission]) -> Count:
    sample = structure(spec, keys.planned.head(keys.items))
    if spec.task is Task.SCORES:
        given = rows_by(keys.scores, "model")
    else:
        given = in_force(spec, submissions, keys.planned)
    names = [model for model in spec.models if model not in spec.functions]
    accounts = {model: account(spec, model, given.get(model), keys.items) for model in names}
    models = dict.fromkeys(spec.models, ModelCount(predicted=None, scorable=keys.items))
    causes = list(keys.unread)
    for model, own in accounts.items():
        scorable, late = keys.items - own.uncounted, int((own.fates == Fate.LATE).sum())
        models[model] = ModelCount(predicted=scorable, scorable=scorable, late=late)
        if model in given:
            causes += _causes(own, given[model], keys)

    def why_blocked(candidate: str, comparator: str) -> str | None:
        pair = [accounts[model] for model in (candidate, comparator) if model in accounts]
        if absent := [own.model for own in pair if own.model not in given]:
            return not_submitted(absent)
        if empty := [own.model for own in pair if own.absent]:
            return f"{empty[0]} has no usable answer to any item."
        shared = np.logical_and.reduce([np.ones(keys.items, np.bool_), *(o.counted for o in pair)])
        seeds = min((own.rows.seeds for own in pair if own.rows.seeds > 1), default=1)
        if lack := _lack(sample, np.flatnonzero(shared), seeds):
            return f"Its test against {comparator} has {lack}."
        ours, theirs = (models[model].scorable or 0 for model in (candidate, comparator))
        if comparator in accounts and ours < theirs:
            return fewer_than(comparator, ours, theirs)
        return None

    blocked = certainly_blocked(spec.candidates, spec.comparators, why_blocked)
    return Count(
        analysis=FINAL,
        planned=len(keys.planned),
        due=len(keys.planned),
        with_outcome=keys.items,
        models=models,
        blocked=blocked,
        hopeless=len(blocked) == len(spec.candidates),
        causes=causes,
    )


def _causes(own: Account, rows: pl.DataFrame, keys: Keys) -> Iterator[str]:
    for _, cause in own.causes():
        yield f"{own.model}, {amount(cause.count or 0, 'item')}: {ItemsWording().reason(cause)}."
    yield from uneven_repeats(own.model, own.rows)
    if unplanned := own.rows.unplanned:
        yield f"{amount(unplanned, 'prediction')} of {own.model} match no single test item."
        strays = rows.filter(pl.col(PLACE).is_null())["item"].head(_IDS_COMPARED)
        wanted = keys.planned["item"].gather(np.flatnonzero(own.fates == Fate.NO_ROW))
        if near := of_names(wanted.head(_IDS_COMPARED), strays):
            yield near


def _lack(sample: Sample, items: Ints, seeds: int = 1) -> str | None:
    """Say how some items fall short of the least sample, if they do."""
    if lack := shortfall(size_of(sample, items, seeds)):
        return ItemsWording().reason(cause_of(lack))
    return None


def size_blind(spec: ItemsSpec, content: bytes | None, inputs: Data) -> Sizing:
    """Refuse too small a sample, as far as the survey's keys or the listed items show it."""
    seeds, repeats = [spec.protocol.seeds or 1], 1
    margin, limit = spec.decision.margin, spec.decision.max_subgroup_regression
    warnings = list(tight_guardrail_warnings(margin, "max_subgroup_regression", limit))
    if content:
        keys = Keys.decode(content)
        items: pl.DataFrame | None = keys.planned.head(keys.items)
        warnings += overlap_sentences(keys.overlap)
        if spec.task is Task.SCORES:
            given = rows_by(keys.scores, "model").values()
            seeds += (rows["seed"].n_unique() for rows in given)
            repeats = max(len(own) // own.n_unique([PLACE, "seed"]) for own in given)
    else:
        # Faults in the inputs must show now, while a plan that awaits its outcomes can be mended.
        items = read_items(spec, inputs)
        if spec.task is Task.SCORES:
            read_known(spec, inputs)
        else:
            warnings += overlap_sentences(Holdout.read(spec, inputs).overlap)
    if spec.task is Task.MULTICLASS and not spec.classes:
        warnings.append(
            "Without protocol.classes, a prediction that spells a class otherwise than the labels "
            "do counts as wrong, which only the opening shows."
        )
    fewest = min((number for number in seeds if number > 1), default=1)
    if items is None:
        return Sizing(warnings=tuple(warnings))

    sample = structure(spec, items)
    if lack := _lack(sample, np.arange(sample.items), fewest):
        raise InvalidInput(
            f"No test could keep its error rate: the plan has {lack}.",
            hint="add items, clusters or seeds",
        )
    pairs = len(spec.candidates) * len(spec.comparators)
    tests = pairs * (len(spec.family.metrics) + len(sample.strata))
    require_small_family(tests, spec.protocol.bootstrap.replicates)
    warnings += _of_strata(spec, sample, complete=bool(content))
    warnings += _of_few_units(spec, sample)
    facts: Json = {"items": sample.items}
    if sample.cluster is not None:
        facts["clusters"] = sample.units
    if repeats > 1:
        facts["repeats"] = repeats
    if fewest > 1:
        facts["seeds"] = fewest
    if sample.strata:
        facts |= {"strata": len(sample.strata), "tests_with_strata": tests}
    return Sizing(facts=facts, warnings=tuple(warnings), items=items.select(KEY))


def _of_few_units(spec: ItemsSpec, sample: Sample) -> Iterator[str]:
    """Warn of what may block a test that is large enough to be accepted.

    The classes are not counted. If they were, checking one list of items after another would give
    away the labels.
    """
    units = amount(sample.units, "item" if sample.cluster is None else "cluster")
    if spec.needs_both_classes and _RARE_SHARE * sample.units <= LEAST_OF_A_CLASS:
        yield (
            f"The test of {spec.primary} is blocked unless each class is in {LEAST_OF_A_CLASS} of "
            f"the {units}, which only the opening shows. If one may be rarer, add items or test "
            "brier or log_loss."
        )
    if sample.cluster is not None and sample.units < CLUSTERS_FOR_A_SHAPE:
        yield (
            f"{units} cannot show how skewed their differences are, so a test that only just "
            f"rejects will be blocked. That eases up to {CLUSTERS_FOR_A_SHAPE} clusters."
        )


def _of_strata(spec: ItemsSpec, sample: Sample, *, complete: bool) -> Iterator[str]:
    """Refuse a guardrail that could not hold, and yield warnings about the other strata."""
    lacks = ((name, _lack(sample, items)) for name, items in sample.strata.items())
    small = [f"{name} has {lack}" for name, lack in lacks if lack]
    if spec.decision.max_subgroup_regression:
        if small:
            raise InvalidInput(
                "The guardrail could not hold, since some strata are too small to test.",
                small,
                hint="merge them, leave their subgroup's cells empty, or remove "
                "max_subgroup_regression",
            )
        if complete and not sample.strata:
            raise InvalidInput(
                "max_subgroup_regression guards nothing: there is one benchmark and no subgroup.",
                hint="name a column in family.subgroups, or remove it",
            )
    if small:
        yield f"{amount(len(small), 'stratum', 'strata')} cannot be tested: {small[0]}."
    if complete and spec.protocol.pooling is Pooling.EQUALLY and sample.benchmark is None:
        yield 'pooling = "equally" changes nothing, since no column names several benchmarks.'
