"""The open roster, the participation share, and plans that are only a leaderboard."""

from datetime import UTC, datetime

import pytest
from support import events
from support.cli import foreseal
from support.forecasting import contract
from support.hub import END, Hub, attempts, wis

from foreseal import InvalidInput, Project, limits, make_key
from foreseal.evaluators.forecast.roster import model_named_by
from foreseal.evaluators.forecast.spec import ForecastSpec

OPEN, WEEKS, TEAMS = {"participants": "open"}, range(12), {"a": 0, "base": 9}
CUTOFFS = {"cutoff_schedule": ["2026-01-27", "2026-04-05"]}
INTERIM = datetime(2026, 1, 28, tzinfo=UTC)


@pytest.mark.parametrize("timing", ["prospective", "retrospective"])
def test_a_late_joiner_is_scored_and_changes_no_test_and_no_standing(tmp_path, timing):
    name, results = "<b>late</b>\x1b[31m", []
    for joins in (False, True):
        protocol = CUTOFFS | {"timing": timing}
        hub = Hub(tmp_path / str(joins), protocol=protocol, candidates=OPEN)
        hub.submit(WEEKS, TEAMS)
        if timing == "prospective":
            hub.run(INTERIM)
        if joins:
            hub.submit(WEEKS, {name: 1})
        results.append(hub.run())
    alone, joined = results
    assert joined.to_json()["tests"] == alone.to_json()["tests"]
    assert (joined.standing, joined.verdicts) == ("confirmatory", alone.verdicts)
    assert attempts(joined, name).scored == (8 if timing == "prospective" else 12)
    skill = next(r for r in joined.scores if (r.model, r.metric, r.cutoff) == (name, "skill", None))
    assert skill.value > 0 and wis(joined, name) < wis(joined, "base")
    assert hub.audit().passed and "<b>late</b>" not in hub.page()
    assert "\x1b" not in foreseal("show", "hub", cwd=hub.folder).out


def test_a_participant_who_comes_after_an_opening_costs_nothing_and_scores_nothing(tmp_path):
    hub = Hub(tmp_path, protocol={"timing": "retrospective", "deadline": None}, candidates=OPEN)
    hub.submit(WEEKS, TEAMS)
    hub.project.register(hub.write(hub.plan | {"study": "rival"}))
    hub.project.run("rival", yes=True)
    assert hub.submit(WEEKS, {"late": 0}).late == {"logged_after_opening": 12}
    result = hub.run()
    assert result.standing == "confirmatory" and hub.audit().passed
    assert attempts(result, "late").reasons == {"logged_after_opening": 12}


def test_names_near_a_registered_one_are_pointed_out(tmp_path, monkeypatch):
    hub = Hub(tmp_path, candidates=OPEN | {"models": ["team-ensemble"]})
    for name, cause in (
        ("Team-Ensemble", "team-ensemble"),
        ("ar1", "computed"),
        ("x" * 201, "200"),
    ):
        with pytest.raises(InvalidInput) as refusal:
            hub.submit(WEEKS, {name: 0})
        assert cause in refusal.value.problems[0]
    (warning,) = hub.submit(WEEKS, {"team-ensembel": 0, "other": 1}).warnings
    assert "'team-ensemble' was meant" in warning
    monkeypatch.setattr(limits, "PARTICIPANTS", 2)
    with pytest.raises(InvalidInput, match="participants is 3, above the limit"):
        hub.submit(WEEKS, {"third": 0})
    assert hub.submit(WEEKS, {"other": 2, "team-ensemble": 0}).rows == 24


@pytest.mark.parametrize(("share", "blocked"), [(None, True), (0.75, False), (0.76, True)])
def test_the_participation_share_replaces_the_strict_rule(tmp_path, share, blocked):
    hub = Hub(tmp_path, protocol={"decision": {"min_participation": share}})
    hub.submit(WEEKS, {"base": 9})
    hub.submit(range(3, 12), {"a": 0})
    result = hub.run(yes=blocked)
    assert (result.verdicts["a"] == "blocked") is blocked and result.tests[0].pairs == 9


def test_giving_up_the_strict_rule_is_weaker(tmp_path):
    hub = Hub(tmp_path)
    for share, weaker in ((0.9, True), (0.8, True), (1, False), (None, False)):
        hub.amend(protocol={"decision": {"min_participation": share}})
        assert [change.weaker for change in hub.project.diff("hub")] == [weaker]


def test_a_plan_without_a_candidate_is_a_leaderboard(tmp_path):
    hub = Hub(tmp_path, candidates=OPEN | {"models": []})
    assert "leaderboard" in foreseal("check", "hub.json", cwd=tmp_path).out
    hub.submit(WEEKS, TEAMS)
    result = hub.run(yes=False)
    assert not (result.verdicts or result.tests or result.interim) and wis(result, "a") > 0
    assert "scores only" in foreseal("status", cwd=tmp_path).out
    page = hub.page()
    assert "leaderboard" in page.partition("</header>")[0] and "interim" not in page
    assert 'id="rules"' not in page and hub.audit().passed


def test_other_evaluators_refuse_a_roster():
    with pytest.raises(InvalidInput, match="only forecast studies have a roster"):
        events.completed(candidates=OPEN)


def test_making_a_participant_a_candidate_is_weaker_and_said(tmp_path):
    hub = Hub(tmp_path, candidates=OPEN)
    hub.submit(WEEKS, TEAMS | {"lucky": 0})
    hub.amend(candidates={"models": ["a", "lucky"]})
    assert [c.field for c in hub.project.diff("hub") if c.weaker] == ["candidates.models"]
    assert "Version 2 put lucky under test" in hub.page().partition("</header>")[0]


def test_a_newcomer_is_named_by_its_file_or_folder_and_never_by_a_round():
    spec = ForecastSpec(contract(candidates=OPEN))
    for file in ("team.csv", "team/2026-01-03.csv", "output/2026-01-03-team.csv"):
        assert model_named_by(spec, file) == "team"
    for file in ("2026-01-03.csv", "frame 1"):
        with pytest.raises(InvalidInput, match="does not say whose"):
            model_named_by(spec, file)


@pytest.mark.parametrize(
    ("stated", "sealed", "is_public"),
    [(None, False, True), (False, False, False), (True, True, False)],
)
def test_participants_have_no_public_figure_of_secret_outcomes(tmp_path, stated, sealed, is_public):
    """Two runs in which only a participant's forecasts differ must publish the same."""
    key, published = tmp_path / "custodian", []
    make_key(key)
    for error in (-50, 1):
        protocol = {"public_outcomes": stated, "cutoff_schedule": ["2026-04-05"]}
        hub = Hub(tmp_path / str(error), protocol=protocol, candidates=OPEN)
        assert any("count as secret" in line for line in hub.said) == (stated is False)
        hub.submit(WEEKS, TEAMS | {"probe": error})
        if sealed:
            hub.now, statement = END, hub.folder / "truth.seal.json"
            hub.publish()
            options = ("--to", f"{key}.pub", "-o", statement.name)
            assert foreseal("seal", "hub.json", *options, cwd=hub.folder).status == 0
            hub.project.vintage("hub", statement)
            hub.project = Project(
                hub.folder / "registry", state=hub.folder / ".own", identity=key, clock=lambda: END
            )
        result = hub.run()
        assert wis(result, "probe") > 0 and len(result.leaderboard.ranked) == 3
        published.append(hub.public())
    assert (published[0] != published[1]) == is_public
    assert any(row.model == "a" and row.value for row in published[0].scores)
    assert hub.audit().passed and "probe" in hub.page()
