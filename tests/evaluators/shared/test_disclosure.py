"""Someone who holds the predictions subtracts figures, and gets no outcome from a default bundle.

The attack turns every figure into a sum of one model's losses over known attempts, and solves for
the attempts that those sums determine. It knows nothing of how foreseal chooses what is public.
"""

import json
from collections import defaultdict
from itertools import combinations, pairwise, product

import numpy as np
import polars as pl
import pytest
from support import events
from support.lab import unzip
from support.seasons import Season, day

from foreseal.evaluators.shared.disclosure import public_part
from foreseal.study.findings import WITHHELD, Findings, ScoreRow
from foreseal.study.findings import TestRow as Row

PROSPECTIVE = {"timing": "prospective"}


def stored_findings(bundle):
    files = (content for name, content in unzip(bundle).items() if "/registry/files/" in name)
    return [json.loads(content) for content in files if content.startswith(b'{"format"')]


class Attack:
    def __init__(self, season, strata=None):
        self.season, self.strata = season, strata or {}
        self.attempts = list(product(season.series, season.origins, season.horizons))
        self.cutoffs = {season.text(cutoff, 12): cutoff for cutoff in season.cutoffs}
        self.sums = defaultdict(list)

    def read(self, result, until):
        """Take in one result, whose last outcomes are of the day `until`."""
        until = min([until, *(self.cutoffs[c["cutoff"]] for c in cutoffs_of(result)[-1:])])
        own = {}
        for row in result["scores"]:
            if row["metric"] == "absolute_error" and row["value"] is not None:
                at = self.cutoffs.get(row["cutoff"], until)
                self.add(row["model"], [row["model"]], row, at, row["value"])
                own[row["model"], *place(row)] = row
        for row in result["scores"]:
            loss = own.get((row["model"], *place(row)))
            averaged = "prequential_cutoff_count" in row
            if row["metric"] == "skill" and row["value"] is not None and loss and not averaged:
                at, ratio = self.cutoffs.get(row["cutoff"], until), 1 - row["value"]
                if loss["n"] == row["n"]:
                    self.add("old", [row["model"], "old"], row, at, loss["value"] / ratio)
        for test in result["tests"]:
            pair, mean = [test["candidate"], "old"], test["comparator_mean"]
            if mean is None and test["horizon"] is test["stratum"] is None:
                floors = (r for r in result["rules"] if r["rule"] == "improvement_floor")
                floor = next((r["threshold"] for r in floors if r["candidate"] == pair[0]), None)
                mean = floor and floor / 0.02
            if mean is not None and test["estimate"] is not None:
                self.add("old", pair, test, until, mean)
                self.add(pair[0], pair, test, until, mean + test["estimate"])
        curves = result["details"]["loss_over_time"]
        starts = [[*map(self.season.text, self.season.origins)].index(o) for o in curves["origins"]]
        for model, losses in curves["models"].items():
            for run, loss in zip(pairwise([*starts, 999]), losses, strict=True):
                if loss is not None:
                    self.add(model, [model], {"origins": range(*run)}, until, loss)

    def add(self, model, scorers, row, until, mean):
        inside = np.array([self.covers(scorers, row, until, *one) for one in self.attempts])
        horizons = np.array([horizon for *_, horizon in self.attempts])
        parts = [inside & (horizons == horizon) for horizon in self.season.horizons]
        weights = np.mean([part / part.sum() for part in parts if part.any()], axis=0)
        self.sums[model].append((weights, mean))

    def covers(self, scorers, row, until, series, origin, horizon):
        return (
            origin + horizon <= until
            and all((m, series, origin, horizon) in self.season.forecasts for m in scorers)
            and row.get("horizon") in (None, f"{horizon}d")
            and row.get("series") in (None, series)
            and row.get("stratum") in (None, self.strata.get(origin))
            and origin in row.get("origins", [origin])
        )

    def recovered(self):
        """Return the outcomes that are known but for the side of a forecast on which they lie."""
        found = set()
        for model, sums in self.sums.items():
            weights, means = map(np.array, zip(*sums, strict=True))
            inverse = np.linalg.pinv(weights, 1e-10)
            losses, solved = inverse @ means, np.diag(inverse @ weights) > 1 - 1e-6
            for at in np.flatnonzero(solved):
                series, origin, horizon = self.attempts[at]
                error = self.season.forecasts[model, series, origin, horizon]
                error -= self.season.outcomes[series, origin + horizon]
                if abs(abs(error) - losses[at]) < 1e-6:
                    found.add((series, origin + horizon))
        return found

    def closest_samples(self):
        """Return the fewest attempts under a figure, or by which two of a model's differ."""
        samples = ([weights > 0 for weights, _ in sums] for sums in self.sums.values())
        pairs = (pair for own in samples for pair in combinations([False, *own], 2))
        return min({np.count_nonzero(a ^ b) for a, b in pairs} - {0}, default=None)


def place(row):
    return [row[key] for key in ("horizon", "series", "stratum", "cutoff")]


def cutoffs_of(result):
    return result.get("cutoffs") or result["details"].get("cutoffs", [])


def in_one_run(folder, **shape):
    season = Season(folder, **shape).register()
    return season, [season.run()]


def day_by_day(folder, **shape):
    season = Season(folder, protocol=PROSPECTIVE, **shape).register()
    return season, [season.run(cutoff) for cutoff in season.cutoffs]


ONE_ALONE = {origin: "kind=odd" if origin == 7 else "kind=usual" for origin in range(40)}


def stratified(folder):
    family = {"strata": {"kind": ["odd", "usual"]}, "membership": "kinds.parquet"}
    season = Season(folder, origins=40, family=family)
    rows = [(day(origin), kind.removeprefix("kind=")) for origin, kind in ONE_ALONE.items()]
    pl.DataFrame(rows, ["origin_at", "kind"], orient="row").write_parquet(folder / "kinds.parquet")
    return season.register(), [season.run()]


EARLY = [("other", "s0", origin, 1) for origin in range(12)]
SHAPES = {
    "a cutoff a day": lambda folder: in_one_run(folder, cutoffs=range(1, 31)),
    "an interim result a day": lambda folder: day_by_day(
        folder, origins=21, cutoffs=[1, 2, *range(9, 13), 19, 20, 21]
    ),
    "a last cutoff of one outcome": lambda folder: day_by_day(folder, cutoffs=[15, 29, 30]),
    "staggered horizons": lambda folder: in_one_run(
        folder, origins=40, horizons=(1, 3), cutoffs=[1, 2, 14, 15, 40, 41, 42]
    ),
    "one origin for each series": lambda folder: day_by_day(
        folder, origins=3, series=12, cutoffs=[1, 2, 3]
    ),
    "a stratum of one": stratified,
    "a candidate lacks a forecast": lambda folder: in_one_run(
        folder, skips=[("other", "s0", 9, 1)]
    ),
    "the comparator lacks one": lambda folder: in_one_run(folder, skips=[("old", "s0", 9, 1)]),
    "one more skipped since the last cutoff": lambda folder: day_by_day(
        folder, origins=80, cutoffs=[40, 80], skips=[*EARLY, ("other", "s0", 60, 1)]
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_subtracting_recovers_outcomes_from_whole_results_and_none_from_a_bundle(tmp_path, shape):
    season, results = SHAPES[shape](tmp_path / "study")
    whole, public = Attack(season, ONE_ALONE), Attack(season, ONE_ALONE)
    for result in results:
        whole.read(result.to_json(), 999)
    bundle = season.bundle()
    for findings in stored_findings(bundle):
        public.read(findings, 999)
    assert whole.recovered()
    assert public.recovered() == set()
    assert public.closest_samples() >= 10

    final = season.project("reviewer").show("season")
    assert final.verdicts == results[-1].verdicts != {}
    for test, known in zip(final.tests, results[-1].tests, strict=True):
        if test.is_pooled:
            assert (test.estimate, test.ci, test.p_holm) == (known.estimate, known.ci, known.p_holm)
    assert [rule.held for rule in final.rules] == [rule.held for rule in results[-1].rules]


def test_an_exploratory_run_with_one_more_forecast_publishes_nothing_to_subtract(tmp_path):
    skipped = ("new", "s0", 9, 1)
    season = Season(tmp_path / "study", skips=[(m, *skipped[1:]) for m in ("new", "other", "old")])
    registered = season.register().run()
    late = pl.DataFrame({"model": season.models, "series": "s0", "point": 50.0})
    late = late.with_columns(origin_at=day(9), target_at=day(10))
    season.project().submit("season", late, exploratory=True)
    again = season.run(exploratory=True)

    def total(result):
        return result.scores[0].value * result.scores[0].n

    assert total(again) - total(registered) == pytest.approx(abs(season.outcomes["s0", 10] - 50))
    (public,) = (one for one in stored_findings(season.bundle()) if one["tests"][0]["pairs"] == 30)
    figures = [row["value"] for row in public["scores"]] + [t["estimate"] for t in public["tests"]]
    figures += [rule["observed"] for rule in public["rules"] if "improvement" in rule["rule"]]
    assert set(figures) == {None}
    assert public["details"]["loss_over_time"]["models"] == {}


def test_a_model_that_repeats_another_but_for_one_forecast_has_no_public_score(tmp_path):
    season = Season(tmp_path / "study")
    for origin in season.origins[1:]:
        season.forecasts["other", "s0", origin, 1] = season.forecasts["old", "s0", origin, 1]
    assert season.register().run().tests[2].estimate
    public = season.project("reviewer").show("season")
    assert {row.model for row in public.scores if row.value is not None} == {"new", "old"}
    assert {test.candidate for test in public.tests if test.estimate is not None} == {"new"}


def test_the_bias_of_persistence_would_give_the_last_outcome(tmp_path):
    season = Season(tmp_path / "study")
    season.document["candidates"]["comparators"].append("persistence")

    def bias(result):
        return [r.value for r in result.scores if (r.model, r.metric) == ("persistence", "bias")]

    last = season.outcomes["s0", 0] - 30 * bias(season.register().run())[0]
    assert last == pytest.approx(season.outcomes["s0", 30])
    assert bias(season.project("reviewer").show("season")) == []


def test_the_digest_of_first_values_waits_for_ten(tmp_path):
    protocol = PROSPECTIVE | {"revisions": "first"}
    season = Season(tmp_path / "study", protocol=protocol, cutoffs=[1, 9, 10, 30]).register()
    digests = []
    for cutoff in (1, 9, 10):
        assert season.run(cutoff).details["first_releases"]["sha256"]
        digests.append(season.project("reviewer").show("season").details["first_releases"])
    assert [bool(record["sha256"]) for record in digests] == [False, False, True]


def test_a_detector_that_alarms_once_more_than_another_gives_no_label_away(tmp_path):
    labels, scores = events.synthetic()
    quiet = next(h for h in range(events.TEST_FROM, events.HOURS) if scores["new"][h] < 0.1)
    scores["twin"] = np.where(np.arange(events.HOURS) == quiet, 1.0, scores["new"])
    candidates = {"models": ["new", "twin"], "comparators": ["old"]}
    found = events.Trial.of(tmp_path, labels, scores, candidates=candidates).run().facts
    whole, public = found.details.confusion, public_part(found)
    assert whole["twin"].true_positives - whole["new"].true_positives == labels[quiet]
    assert {row.model for row in public.scores} == {*public.details.confusion} == {"new", "old"}
    assert public.verdicts == found.verdicts

    test = labels[events.TEST_FROM :]
    for curves in public.details.curves.values():
        hits = np.round(np.array(curves.recall) * test.sum())
        assert set(hits[hits < test.sum()] % 10) == {0}
    timeline = public.details.timeline
    assert sum(timeline.events) == sum(found.details.timeline.events)
    threshold = next(r.value for r in found.scores if (r.model, r.metric) == ("old", "threshold"))
    starts = np.arange(len(timeline.dates)) * 24 * timeline.days_per_point
    assert np.add.reduceat(1 * (scores["old"][events.TEST_FROM :] >= threshold), starts).min() >= 10


def test_an_evaluator_that_names_no_samples_is_judged_by_its_counts():
    sizes = {"all": 100, "nearly": 95, "half": 50, "few": 9}
    scores = [ScoreRow(model, "accuracy", value=0.5, n=n) for model, n in sizes.items()]
    tests = [
        Row(id=m, candidate=m, comparator="all", metric="f1", status="tested", estimate=1, pairs=n)
        for m, n in sizes.items()
    ]
    public = public_part(Findings({}, scores=scores, tests=tests))
    assert [row.model for row in public.scores] == ["all", "half"]
    assert [test.cause for test in public.tests] == [None, WITHHELD, None, WITHHELD]
    assert (public.withheld.scores, public.withheld.tests) == (2, 2)
