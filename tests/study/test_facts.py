"""A replay compares the declared facts of old and fresh results, and nothing else."""

import json
import re
from dataclasses import fields, replace
from pathlib import Path

import pytest
from msgspec import structs
from support.findings import leaves, recorded_forecast, released_results, with_value

from foreseal.errors import InvalidInput
from foreseal.evaluators import EVALUATORS, evaluator_named
from foreseal.study import facts
from foreseal.study.facts import discrepancies
from foreseal.study.findings import Findings, ScoreRow, as_exploratory
from foreseal.study.stored_findings import decode_findings, encode_findings

ROOT = Path(__file__).parents[2]
PLOTTED = {"loss_over_time", "curves", "timeline"}
OTHER_WORD = {"tested": "blocked", "scored": "blocked", "blocked": "tested", "negative": "blocked"}
OTHER_WORD |= {"eligible_for_human_review": "negative", "inconclusive": "negative"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return released_results(tmp_path_factory.mktemp("released"))


def paths(recorded, again, figures=False):
    return [found.path for found in discrepancies(recorded, again, figures=figures)]


def changed(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1 if isinstance(value, int) else value * 1.002 + 1e-6
    return OTHER_WORD.get(value, value + "x")


def test_any_changed_number_count_status_or_verdict_is_a_discrepancy(results):
    noticed = set()
    today = [result.fresh for result in results]
    for findings in [*today, replace(recorded_forecast("shadow"), format=2)]:
        stored = json.loads(encode_findings(findings))
        for shape, path, value in leaves(stored):
            if shape in noticed or {"format", "unreplayed", *PLOTTED} & {*path}:
                continue
            try:
                content = json.dumps(with_value(stored, path, changed(value))).encode()
                forged = decode_findings(content, type(findings.details))
            except InvalidInput:
                continue
            assert paths(forged, findings), path
            noticed.add(shape)
    assert {shape[0] for shape in noticed} >= {*facts.TABLES, *facts.VERDICTS, "details", "shadow"}
    assert ("tests", "[]", "status") in noticed


@pytest.mark.parametrize("table", ["attempts", "scores", "tests", "rules"])
def test_a_changed_number_of_format_1_is_named_by_table_and_column(results, table):
    column = {"attempts": "scored", "scores": "n", "tests": "estimate", "rules": "threshold"}[table]
    result = results["quantiles"]
    row = next(n for n, row in enumerate(result.stored[table]) if row[column])
    value = changed(result.stored[table][row][column])
    forged = result.decode(with_value(result.stored, (table, row, column), value))
    assert paths(forged, result.findings) == [(table, row, column)]


def test_floats_agree_to_a_billionth(results):
    findings = results["quantiles"].findings
    first, *rest = findings.scores

    def nudged(by):
        return replace(findings, scores=[structs.replace(first, value=first.value + by), *rest])

    assert paths(nudged(5e-10), findings) == []
    assert paths(nudged(1e-8 * max(first.value, 1)), findings) == [("scores", 0, "value")]


def test_a_missing_or_extra_row_is_a_discrepancy_and_order_is_none(results):
    findings = results["quantiles"].findings
    rules = findings.rules
    assert paths(replace(findings, rules=rules[1:]), findings) == [("rules", 0)]
    assert paths(replace(findings, rules=[*rules, rules[0]]), findings) == [("rules", len(rules))]
    assert paths(replace(findings, scores=findings.scores[::-1]), findings) == []
    assert paths(replace(findings, verdicts={}), findings)[0][::2] == ("verdicts", "verdict")


def test_a_shadow_stage_is_compared_table_by_table():
    findings = recorded_forecast("shadow")
    first, *rest = findings.shadow.scores
    shadow = replace(findings.shadow, scores=[structs.replace(first, n=first.n + 1), *rest])
    assert paths(replace(findings, shadow=shadow), findings) == [("scores", "shadow", 0, "n")]
    assert paths(replace(findings, shadow=None), findings) == [("shadow",)]


def test_an_exploratory_run_differs_from_the_scheduled_one(results):
    findings = next(r.findings for r in results if "eligible" in str(r.findings.verdicts))
    tables = {path[0] for path in paths(findings, as_exploratory(findings))}
    assert tables == {"verdicts", "demoted"}


class Wider(ScoreRow):
    median: float | None = 0.5


def test_a_new_key_of_score_rows_is_harmless(results):
    for result in results:
        wider = [Wider(*structs.astuple(row)) for row in result.findings.scores]
        later = replace(result.findings, scores=wider)
        newer = decode_findings(encode_findings(later), result.details)
        for recorded in (result.findings, result.fresh, newer):
            assert paths(recorded, later, figures=True) == []


def test_a_fact_is_compared_from_the_format_that_declared_it(results, monkeypatch):
    findings = results["quantiles"].findings
    row = next(n for n, row in enumerate(findings.scores) if "baseline_n" in row)
    stored = json.loads(encode_findings(findings))
    del stored["scores"][row]["baseline_n"]
    lacking = results["quantiles"].decode(stored)
    scores = replace(facts.TABLES["scores"], since={"baseline_n": 2})
    monkeypatch.setitem(facts.TABLES, "scores", scores)
    assert paths(replace(lacking, format=1), findings) == []
    assert paths(lacking, findings) == [("scores", row, "baseline_n")]


def test_plot_points_count_only_when_asked_for(results):
    for name, plot in (("quantiles", "loss_over_time"), ("alarms", "timeline")):
        result = results[name]
        points = getattr(result.findings.details, plot)
        axis = "origins" if plot == "loss_over_time" else "dates"
        fewer = structs.replace(points, **{axis: getattr(points, axis)[::2]})
        details = structs.replace(result.findings.details, **{plot: fewer})
        again = replace(result.findings, details=details)
        for recorded in (result.findings, result.fresh):
            assert paths(recorded, again) == []
            assert paths(recorded, again, figures=True) == [(plot, axis)]


def test_only_format_1_kept_a_falsifications_figures_to_four_digits(results):
    result = results["alarms"]
    (judged,) = result.findings.details.falsification

    def scaled(by):
        rule = structs.replace(judged, figures=[figure * by for figure in judged.figures])
        details = structs.replace(result.findings.details, falsification=[rule])
        return replace(result.findings, details=details)

    path = [("falsification", 0, "figures")]
    assert paths(result.findings, scaled(1.0001)) == []
    assert paths(result.findings, scaled(1.001)) == path
    assert paths(result.fresh, scaled(1.0001)) == path


def test_every_field_of_findings_is_declared_or_known_to_be_no_fact(results):
    no_facts = {"unreplayed", "outputs", "training", "format", "disclosure"}
    declared = {*facts.TABLES, *facts.VERDICTS, *facts.VALUES, *facts.NESTED, "details"}
    assert {field.name for field in fields(Findings)} == declared | no_facts
    for name, table in facts.TABLES.items():
        row = next(rows[0] for result in results if (rows := getattr(result.findings, name)))
        assert set(row.__struct_fields__) == {*table.keys, *table.facts}, name


def test_the_format_page_lists_the_declared_facts():
    page = (ROOT / "docs/reference/format.md").read_text("utf-8")
    section = page.partition("## Declared facts\n")[2].partition("\n## ")[0]
    listed = {}
    for line in re.findall(r"^\| (`.*) \|$", section, re.MULTILINE):
        (name,), *cells = (tuple(re.findall(r"`(\w+)`", cell)) for cell in line.split(" | "))
        listed[name] = tuple(cells)

    expected = {name: (table.keys, table.facts) for name, table in facts.TABLES.items()}
    for name in EVALUATORS:
        details = evaluator_named(name).details
        declared = tuple(key for key in details.__struct_fields__ if key not in details.plotted)
        expected[name] = (declared, details.plotted)
    assert listed == expected
    for name in (*facts.VERDICTS, *facts.VALUES, *facts.NESTED):
        assert f"`{name}`" in section
