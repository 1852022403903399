"""Unsigned forecasts on two branches, one of which may have a false clock."""

from datetime import timedelta
from unittest import mock

import pytest
from support.teams import FIRST, Teams, scored

import foreseal

SIDES = pytest.mark.parametrize(
    ("hubs", "other"), [("registry", "branch"), ("branch", "registry")], ids=["taken", "taking"]
)


def worst(result, model):
    rows = (row for row in result.scores if (row.model, row.metric) == (model, "wis"))
    return max(row.value for row in rows if row.value is not None)


@SIDES
@pytest.mark.parametrize("forks_first", [True, False])
def test_a_backdated_branch_only_fills_gaps(tmp_path, hubs, other, forks_first):
    hub = Teams(tmp_path)
    if not forks_first:
        hub.submit(hub.write("a", 0))
    hub.branch()
    if forks_first:
        hub.submit(hub.write("a", 0), registry=hubs)
    hub.week(2)
    hub.submit(hub.write("base", 2), registry=hubs)
    now, hub.now = hub.now, FIRST - timedelta(hours=1)
    hub.submit(hub.write("a", 0, error=50), hub.write("b", 0, error=50), registry=other)
    hub.submit(hub.write("b", 0), registry=other)
    hub.now = now
    hub.project().reconcile(hub.folder / "branch")
    assert sum("count only where" in line for line in hub.said) == 2
    result = hub.run()
    assert scored(result) == {"a": 4, "b": 4, "base": 4}
    assert max(worst(result, "a"), worst(result, "b")) < 2


@SIDES
def test_a_stale_copy_undoes_no_revision(tmp_path, hubs, other):
    hub = Teams(tmp_path)
    hub.submit(hub.write("a", 0, error=50))
    hub.branch()
    hub.submit(hub.write("b", 0), registry=other)
    hub.submit(hub.write("a", 0), registry=hubs)
    hub.week(2)
    hub.project(registry=other).note("s", "Back from a trip.")
    hub.project().reconcile(hub.folder / "branch")
    assert worst(hub.run(), "a") < 2


def test_taking_in_a_stale_teams_forecasts_undoes_no_other_teams_revision(tmp_path):
    hub = Teams(tmp_path)
    hub.submit(hub.write("a", 0, error=50))
    hub.branch()
    hub.submit(hub.write("a", 0))
    hub.week(1)
    hub.submit(hub.write("b", 1), registry="branch")
    hub.project().reconcile(hub.folder / "branch")
    assert not any("count only where" in line for line in hub.said)
    assert worst(hub.run(), "a") < 2


def test_a_result_replays_in_a_copy_that_merged_the_other_way(tmp_path):
    hub = Teams(tmp_path)
    hub.branch()
    hub.submit(hub.write("a", 0, error=50))
    hub.submit(hub.write("a", 0), registry="branch")
    hub.project(registry="branch").note("s", "Before the merge.")
    hub.project().reconcile(hub.folder / "branch")
    hub.project(registry="branch").note("s", "After the merge.")
    hub.run()
    copy = hub.project(registry="branch")
    copy.reconcile(hub.folder / "registry")
    copy.bundle("s", tmp_path / "s.zip")
    audit = foreseal.audit(tmp_path / "s.zip", data=[tmp_path / "truth.csv"])
    assert audit.passed and audit.checks[-1].status == "passed"


def test_a_retry_scores_what_its_first_try_would_have(tmp_path):
    hub = Teams(tmp_path)
    hub.branch()
    hub.submit(hub.write("a", 0))
    hub.submit(hub.write("a", 0, error=50), registry="branch")
    hub.project(registry="branch").note("s", "Before the merge.")
    hub.project().reconcile(hub.folder / "branch")
    hub.project(registry="branch").note("s", "After the merge.")
    crash = mock.patch("foreseal.evaluators.forecast.EVALUATOR.evaluate", side_effect=MemoryError)
    with crash, pytest.raises(foreseal.Failed):
        hub.run()
    other = hub.project(registry="branch")
    other.reconcile(hub.folder / "registry")
    assert worst(other.run("s", yes=True, retry=True), "a") == worst(hub.run(), "a")
