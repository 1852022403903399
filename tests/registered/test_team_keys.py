"""A team's signed predictions, against other keys, branches and entries made without the gate."""

from dataclasses import replace
from unittest import mock

import pytest
from support.teams import FIRST, WEEK, Teams, scored

import foreseal
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.study.artifacts import Holding
from foreseal.study.contract import Span
from foreseal.trust.signing import fingerprint

UNGUARDED = mock.patch("foreseal.gate.offer.Offer._require_keys")


@pytest.fixture
def hub(tmp_path):
    return Teams(tmp_path, key="maintainer")


def printed(hub, name):
    return fingerprint(hub.key(name).with_suffix(".pub").read_text())


def worst_score(result, model="a"):
    rows = (row for row in result.scores if (row["model"], row["metric"]) == (model, "wis"))
    return max(row["value"] for row in rows if row["value"] is not None)


def test_after_a_team_signs_no_other_key_submits_for_it(hub):
    hub.submit(hub.write("a", 0), key="a")
    for key in (None, "b", "maintainer"):
        for week in (0, 1):
            with pytest.raises(foreseal.Refused) as raised:
                hub.submit(hub.write("a", week, error=50), key=key)
            assert raised.value.problems == [printed(hub, "a")]
    hub.write("a", 0), hub.write("b", 0)
    with pytest.raises(foreseal.FilesRejected) as raised:
        hub.submit(key="maintainer")
    assert (raised.value.submitted.models, raised.value.submitted.already_logged) == (["b"], 1)
    assert hub.submit(hub.write("a", 0, error=2), key="a").rows == 4


def test_a_maintainers_signature_guards_its_rows_and_holds_no_model(hub):
    hub.submit(hub.write("a", 0), key="maintainer")
    for key in (None, "b"):
        with pytest.raises(foreseal.Refused):
            hub.submit(hub.write("a", 0, error=50), key=key)
    assert hub.submit(hub.write("a", 1), key="a").rows == 4


def test_a_team_can_sign_a_file_that_was_logged_unsigned(hub):
    path = hub.write("a", 0)
    entries = [hub.submit(path, key=key).entry for key in (None, "maintainer", "a", "a")]
    assert entries == [2, None, 3, None]
    with pytest.raises(foreseal.Refused):
        hub.submit(hub.write("a", 0, error=50))


def test_the_plan_lists_keys_and_a_new_one_is_weaker(hub):
    hub.submit(hub.write("a", 0), key="squatter")
    hub.document["version"] = "2"
    hub.document["candidates"]["keys"] = {"typo": [printed(hub, "a")]}
    with pytest.raises(foreseal.InvalidInput, match="typo"):
        hub.register("maintainer", reason="keys")
    hub.document["candidates"]["keys"] = {"a": [printed(hub, "a")]}
    hub.register("maintainer", reason="keys")
    assert [one.field for one in hub.project().diff("s") if one.weaker] == ["candidates.keys.a"]
    with pytest.raises(foreseal.Refused):
        hub.submit(hub.write("a", 1), key="squatter")
    assert hub.submit(hub.write("a", 0, error=2), key="a").rows == 4
    assert scored(hub.run())["a"] == 4


def test_a_lost_key_is_taken_over_on_the_record_and_its_rows_stand(hub):
    hub.submit(hub.write("a", 0), key="lost")
    with pytest.raises(foreseal.Refused, match="maintainer"):
        hub.submit(hub.write("a", 1), key="b", take_over="mine")
    with pytest.raises(foreseal.Refused):
        hub.submit(hub.write("a", 0, error=50), key="maintainer", take_over="a lost laptop")
    hub.submit(hub.write("a", 1), key="maintainer", take_over="a lost laptop")
    hub.submit(hub.write("a", 2), key="new")
    with pytest.raises(foreseal.Refused):
        hub.submit(hub.write("a", 3), key="lost")
    result = hub.run()
    assert (scored(result)["a"], result.standing) == (12, "confirmatory")
    assert [one.reason for one in result.declared.take_overs] == ["a lost laptop"]


@pytest.mark.parametrize(
    ("key", "theirs"), [(None, "branch"), (None, "registry"), ("maintainer", "branch")]
)
def test_a_merged_branch_does_not_replace_a_teams_rows(hub, key, theirs):
    hub.branch()
    ours = {"branch": "registry", "registry": "branch"}[theirs]
    hub.submit(hub.write("a", 0), key="a", registry=ours)
    hub.submit(hub.write("a", 0, error=50), hub.write("base", 0), key=key, registry=theirs)
    hub.project().reconcile(hub.folder / "branch")
    result = hub.run()
    assert worst_score(result) < 2
    assert scored(result) == {"a": 4, "b": 0, "base": 4}
    assert [one.model for one in result.declared.wrong_keys] == ["a"]
    hub.project().bundle("s", hub.folder / "s.zip", with_data=True)
    assert foreseal.audit(hub.folder / "s.zip").passed


@pytest.mark.parametrize(("theirs", "merged"), [("branch", 0), ("branch", 3), ("registry", 3)])
def test_a_backdated_signature_takes_no_model_from_its_team(hub, theirs, merged):
    hub.branch()
    ours = {"branch": "registry", "registry": "branch"}[theirs]
    hub.submit(hub.write("a", 0), key="a", registry=ours)
    hub.week(merged)
    hub.submit(hub.write("base", merged), registry=ours)
    now, hub.now = hub.now, FIRST - WEEK
    hub.submit(hub.write("a", 0, error=50), key="b", registry=theirs)
    hub.now = now
    hub.project().reconcile(hub.folder / "branch")
    assert worst_score(hub.run()) < 2


def test_an_entry_made_without_the_gate_is_not_read_and_fails_verification(hub):
    hub.submit(hub.write("a", 0), key="a")
    with UNGUARDED:
        hub.submit(hub.write("a", 0, error=50), key="b")
    assert worst_score(hub.run()) < 2
    with pytest.raises(foreseal.Mismatch, match="not signed by"):
        hub.project().verify("s")
    hub.project().bundle("s", hub.folder / "s.zip", with_data=True)
    assert not foreseal.audit(hub.folder / "s.zip").passed


def test_rows_hidden_under_another_models_name_are_not_read(hub):
    hub.submit(hub.write("a", 0), key="a")
    read = EVALUATOR.read_submission

    def misnamed(contract, files, earlier):
        holdings = dict.fromkeys(files, Holding(("b",)))
        return replace(read(contract, files, earlier), models=("b",), holdings=holdings)

    path = hub.write("a", 0, error=50).rename(hub.folder / "a.csv")
    with mock.patch.object(EVALUATOR, "read_submission", misnamed):
        hub.submit(path, key="b")
    assert worst_score(hub.run()) < 2


@pytest.mark.parametrize(("merged", "count"), [(1, 8), (3, 12)])
def test_a_signature_kept_on_a_branch_erases_no_round_whose_outcome_is_known(hub, merged, count):
    hub.submit(hub.write("a", 0))
    hub.branch()
    hub.submit(hub.write("a", 3), key="a", registry="branch")
    hub.week(1)
    hub.submit(hub.write("a", 1, error=50))
    hub.week(merged)
    hub.project().reconcile(hub.folder / "branch")
    result = hub.run()
    assert (scored(result)["a"], worst_score(result) > 2) == (count, count == 12)
    assert ("only where" in str(result.declared.wrong_keys[0])) == (count == 12)


@pytest.mark.parametrize("theirs", ["branch", "registry"])
def test_a_branch_that_is_merged_late_still_replaces_no_signed_row(hub, theirs):
    hub.branch()
    ours = {"branch": "registry", "registry": "branch"}[theirs]
    hub.submit(hub.write("a", 0), key="a", registry=ours)
    hub.submit(hub.write("a", 0, error=50), registry=theirs)
    hub.week(3)
    hub.project().reconcile(hub.folder / "branch")
    assert worst_score(hub.run()) < 2


@pytest.mark.parametrize("misstated", ["origins", "targets"])
def test_rows_outside_what_their_entry_states_are_not_read(hub, misstated):
    hub.submit(hub.write("a", 0), key="maintainer" if misstated == "origins" else None)
    read, later = EVALUATOR.read_submission, FIRST + 3 * WEEK

    def misdated(contract, files, earlier):
        found = read(contract, files, earlier)
        if misstated == "targets":
            return replace(found, targets=Span(later, later))
        return replace(found, holdings=dict.fromkeys(files, Holding(("a",), later, later)))

    with mock.patch.object(EVALUATOR, "read_submission", misdated):
        hub.submit(hub.write("a", 0, error=50))
    assert worst_score(hub.run()) < 2
