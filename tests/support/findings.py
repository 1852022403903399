"""Findings as users get them, and those that release 0.1.0 stored."""

import io
import json
import lzma
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from released.harness import RELEASES

from foreseal.evaluators import evaluator_named
from foreseal.evaluators.forecast.facts import ForecastDetails
from foreseal.evaluators.shared.disclosure import public_part
from foreseal.evaluators.shared.family import Difference, analytic
from foreseal.registered.artifacts import load, read_history
from foreseal.registered.plans import load_plan
from foreseal.registered.private_tables import read_tables, write_tables
from foreseal.report.result import unlogged_result
from foreseal.store.folder import Folder
from foreseal.store.registry import Registry
from foreseal.study.artifacts import ResultArtifact
from foreseal.study.entries import ResultEntry
from foreseal.study.schedule import so_far
from foreseal.study.stored_findings import decode_findings, encode_findings


class Shown(SimpleNamespace):
    """The findings of its schedule's `runs` are no key of the result, so `vars` omits them."""

    __slots__ = ("runs",)


def shown(contract, findings, earlier=()):
    """Return a result's JSON keys as attributes, with its `outputs` and its typed `facts`."""
    kind = evaluator_named(contract.protocol["evaluator"]).details
    # NaN would come back as None, and a NumPy number cannot be stored at all.
    write_tables(findings, stored := io.BytesIO())
    read = read_tables(lambda: io.BytesIO(stored.getvalue()), kind)
    assert as_stored(read) == as_stored(findings)
    public = public_part(findings)
    assert as_stored(decode_findings(encode_findings(public), kind)) == as_stored(public)
    runs = [*earlier, findings]
    joined = so_far(runs)
    result = unlogged_result(contract, joined, "It is a test.").to_json()
    found = Shown(**result, outputs=findings.outputs, facts=joined)
    found.runs = runs
    return found


def as_stored(findings):
    shadow = findings.shadow and as_stored(findings.shadow)
    unstored = {"outputs": {}, "training": False, "disclosure": None, "format": None}
    return replace(findings, shadow=shadow, **unstored)


class Recorded:
    """A result of 0.1.0: as it is `stored`, as `findings`, and `fresh` from today's format."""

    def __init__(self, folder, registry, history, entry):
        self.folder, self.registry, self.history, self.entry = folder, registry, history, entry
        self.details = load_plan(registry, history.plan_of(entry)).evaluator.details
        artifact = load(registry, entry.result, ResultArtifact)
        self.stored = json.loads(registry.read_file(artifact.findings))
        self.findings = self.decode(self.stored)
        self.fresh = decode_findings(encode_findings(self.findings), self.details)

    def decode(self, stored):
        return decode_findings(json.dumps(stored).encode(), self.details)


def recorded_forecast(name):
    """Return what 0.1.0 found in one of the synthetic studies of the forecast evaluator's tests."""
    path = Path(__file__).parents[1] / "evaluators/forecast/recorded_by_0_1_0.json.xz"
    stored = json.loads(lzma.decompress(path.read_bytes()))[name]
    return decode_findings(json.dumps(stored).encode(), ForecastDetails)


class Results(list):
    def __getitem__(self, study):
        """Return the latest result of a study."""
        return next(result for result in reversed(list(self)) if result.entry.study == study)


def released_results(root):
    results = Results()
    for project in ("events", "forecasts", "season", "signed"):
        folder = RELEASES[0].unpack(project, root).folder / "registry"
        registry = Registry(Folder(folder))
        history = read_history(registry)
        results += (Recorded(folder, registry, history, e) for e in history.all(ResultEntry))
    return results


def leaves(document, containers=False):
    """Return the shape, path and value of the first value that is not null at each kind of place.

    A shape is a path with `[]` for each index.
    """
    found = {}

    def visit(value, path):
        nested = isinstance(value, dict | list)
        if path and value is not None and (containers or not nested):
            shape = tuple(part if isinstance(part, str) else "[]" for part in path)
            found.setdefault(shape, (path, value))
        if nested:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                visit(item, (*path, key))

    visit(document, ())
    return [(shape, *place) for shape, place in found.items()]


def with_value(document, path, value):
    """Return a copy of a JSON document with one value replaced."""
    if not path:
        return value
    copy = document.copy()
    copy[path[0]] = with_value(document[path[0]], path[1:], value)
    return copy


def p_of(found):
    """Return the p of no difference that a study gives an estimate on items."""
    test = Difference(estimate=found.estimate, se=found.se, df=found.df, blocks=found.size.units)
    return analytic(test).p
