"""Moved and cancelled rounds of a synthetic hub, and the ways in which they could be abused."""

import shutil
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from support.cli import foreseal
from support.hub import DAY, ORIGINS, WEEK, Hub, attempts

from foreseal import InvalidInput, Project, Refused
from foreseal.gate.notes import add_note
from foreseal.gate.release import opening_of
from foreseal.gate.session import Draft, Session
from foreseal.store.registry import Content
from foreseal.study.artifacts import Topic
from foreseal.study.entries import Opening, Purpose, RoundEntry, SubmissionEntry, Verb

TEAMS, HOUR = {"a": 0, "base": 9}, timedelta(hours=1)
INTERIM = datetime(2026, 1, 28, tzinfo=UTC)
SEASON = {"cutoff_schedule": ["2026-01-27", "2026-04-05"], "max_cancelled_rounds": 2}


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path / "hub", protocol=SEASON)


def change(hub, week, deadline=None, **options):
    given = {"deadline": deadline, "cancel": deadline is None, "reason": "<b>holiday</b>"}
    return hub.project.round("hub", ORIGINS[week], **given | options)


def refusal(hub, *arguments, **options):
    size = len(hub.project.log())
    with pytest.raises(Refused) as refused:
        change(hub, *arguments, **options)
    assert len(hub.project.log()) == size
    return " ".join([refused.value.message, *refused.value.problems])


def forge(hub, week, deadline=None, version="hub"):
    """Log a change without asking the rules, as another program could."""
    session, content = hub.project._session(), Content()
    entry = RoundEntry(
        study="hub",
        plan=session.history().find(version).plan,
        origin=ORIGINS[week],
        deadline=deadline,
        note=add_note(content, Topic.REASON, "forged"),
    )
    session.record(Draft(entry, content))


def test_a_changed_season_equals_one_that_was_planned_so(tmp_path):
    # First values are held from cutoff to cutoff by their places among the rounds.
    protocol = SEASON | {"revisions": "first"}
    hub = Hub(tmp_path / "hub", protocol=protocol)
    hub.submit(range(4), TEAMS)
    interim = hub.run(INTERIM)
    change(hub, 4, ORIGINS[4] + DAY)
    change(hub, 6)
    hub.now = ORIGINS[4] + DAY
    assert "logged_after_deadline" not in hub.submit([4], TEAMS).late
    assert hub.submit(range(5, 12), TEAMS).rows == 2 * 6
    assert "had been cancelled" in refusal(hub, 6)
    assert "Not confirmed" in refusal(hub, 11)
    assert change(hub, 11, yes=True).change.already_logged == ["a", "base"]
    assert [count.planned for count in hub.project.status()[0].counts] == [10]
    with pytest.raises(Refused, match="due at 2026-04-05"):
        hub.run(ORIGINS[11] + WEEK)
    result = hub.run()

    skipped = {"origins": {"except": ["2026-02-14", "2026-03-21"]}}
    twin = Hub(tmp_path / "twin", protocol=protocol | skipped)
    twin.submit(range(12), TEAMS)
    expected = twin.run()
    assert (result.standing, result.verdicts) == ("confirmatory", expected.verdicts)
    assert result.verdicts == {"a": "eligible_for_human_review"}
    for table in ("tests", "rules", "attempts"):
        assert result.to_json()[table] == expected.to_json()[table]
    assert attempts(interim, "a").planned == 12 and attempts(result, "a").scored == 10

    audit, page = hub.audit(), hub.page()
    assert audit.passed and "2 result(s) recomputed" in str(audit.to_json())
    assert audit.declared.round_changes == result.declared.round_changes
    assert [one.cancelled for one in result.declared.round_changes] == [False, True, True]
    assert page.count("predictions of a") >= 3 and "<b>holiday" not in page


def test_a_moved_deadline_decides_who_is_late_in_that_round_alone(hub):
    change(hub, 1, ORIGINS[1] - DAY)
    change(hub, 2, ORIGINS[2] + DAY)
    hub.amend(protocol={"deadline": "1h"})
    for week, delay, late in ((1, -HOUR, 2), (2, DAY, 0), (2, DAY + HOUR, 2), (4, 2 * HOUR, 2)):
        hub.now = ORIGINS[week] + delay
        assert hub.submit([week], TEAMS).late.get("logged_after_deadline", 0) == late


def test_a_deadline_moves_only_within_bounds_and_only_twice(tmp_path):
    hub = Hub(tmp_path / "far", protocol=SEASON | {"horizons": ["2w"]})
    assert "next round's deadline" in refusal(hub, 5, ORIGINS[6])
    assert "next cutoff" in refusal(hub, 3, ORIGINS[3] + 3 * DAY)
    assert "previous round's deadline" in refusal(hub, 5, ORIGINS[4])
    assert "already" in refusal(hub, 5, ORIGINS[5])
    hub.now = ORIGINS[5] - 2 * DAY
    for soon in (-HOUR, 23 * HOUR):
        assert "time to forecast" in refusal(hub, 5, hub.now + soon)
    change(hub, 5, ORIGINS[5] + DAY)
    hub.now = ORIGINS[5] + HOUR
    change(hub, 5, ORIGINS[5] + 2 * DAY)
    assert "moved 2 times" in refusal(hub, 5, ORIGINS[5] + 3 * DAY)

    hub = Hub(tmp_path / "near", protocol={"horizons": ["0w"], "deadline": "-3d"})
    assert "first outcome" in refusal(hub, 5, ORIGINS[5])
    change(hub, 5, ORIGINS[5] - HOUR)


def test_a_round_that_is_over_cannot_change(hub):
    hub.now = ORIGINS[1]
    assert "deadline passed" in refusal(hub, 1)
    hub.now += HOUR
    hub.amend(protocol={"deadline": "3w"})
    assert "deadline passed at 2026-01-10" in refusal(hub, 1, ORIGINS[1] + DAY)
    hub.now = ORIGINS[3]
    assert "first outcome could be published" in refusal(hub, 2)
    hub.project.look("Saw them", study="hub", first="2026-02-14", last="2026-02-14", yes=True)
    hub.project.look("Saw them again", study="hub", first="2026-02-14", last="2026-02-14", yes=True)
    assert refusal(hub, 5).count("outcomes were opened") == 1


def test_setting_the_clock_back_reopens_no_round(hub):
    hub.now = ORIGINS[2]
    hub.project.note("hub", "The second round went badly.")
    hub.now = ORIGINS[1] - DAY
    assert "ahead of this machine's clock" in refusal(hub, 1)
    hub.project.recover(clock="It was fast")
    assert "deadline passed" in refusal(hub, 1)
    change(hub, 3)


def test_cancelling_is_held_to_the_plan_in_every_version(tmp_path):
    hub = Hub(tmp_path / "hub", protocol={"decision": {"min_pairs": 10}})
    assert "no round be cancelled" in refusal(hub, 3)
    hub.amend(protocol={"max_cancelled_rounds": 1})
    assert [one.weaker for one in hub.project.diff("hub")] == [True]
    change(hub, 3)
    hub.amend(protocol={"title": "Another"})
    assert "1 had been" in refusal(hub, 4)
    hub.amend(protocol={"max_cancelled_rounds": 5})
    change(hub, 4)
    assert "Too few rounds" in refusal(hub, 5)
    with pytest.raises(Refused, match="too few to test"):
        hub.amend(protocol={"decision": {"min_pairs": 11}})


def test_changes_that_bypass_the_gate_are_ignored_loudly(hub):
    hub.amend(protocol={"max_cancelled_rounds": 1})
    forge(hub, 5, version="hub@1")
    change(hub, 6)
    forge(hub, 7)
    hub.submit(range(12), TEAMS)
    hub.now = ORIGINS[3]
    forge(hub, 1)
    forge(hub, 8, ORIGINS[10])
    result = hub.run()
    assert attempts(result, "a").scored == 11
    ignored = [bool(one.ignored) for one in hub.audit().declared.round_changes]
    assert ignored == [True, False, True, True, True]
    assert sum(line.what.endswith("ignored") for line in hub.project.log()) == 4
    assert "That change is ignored." in hub.page()


@pytest.mark.parametrize(("merged", "scored"), [(-HOUR, 11), (2 * WEEK, 12)])
def test_a_change_on_a_branch_counts_only_if_merged_in_time(hub, tmp_path, merged, scored):
    hub.submit(range(12), TEAMS)
    shutil.copytree(hub.folder / "registry", tmp_path / "copy")
    other = Project(tmp_path / "copy", state=tmp_path / "state", clock=lambda: hub.now)
    other.round("hub", "2026-02-07", cancel=True, reason="In case it goes badly", yes=True)
    # An opening that is no run costs nothing, so it must not vouch for its branch.
    session = other._session()
    plan, history = session.current_plan("hub").entry, session.history()
    session.record(Draft(opening_of(session, history, plan, Purpose.EXPORT, Verb.TRAINING, ())))
    hub.project.note("hub", "Meanwhile.")
    hub.now = ORIGINS[5] + merged
    hub.project.reconcile(tmp_path / "copy")
    result = hub.run()
    assert attempts(result, "a").scored == scored and hub.audit().passed
    assert bool(result.declared.round_changes[0].ignored) == (scored == 12)


def test_a_stale_copy_that_takes_the_season_in_voids_no_change(hub, tmp_path):
    shutil.copytree(hub.folder / "registry", tmp_path / "copy")
    stale = Project(tmp_path / "copy", state=tmp_path / "state", clock=lambda: hub.now)
    stale.note("hub", "Before a trip.")
    change(hub, 5)
    hub.submit(range(12), TEAMS)
    hub.now = ORIGINS[8]
    stale.reconcile(hub.folder / "registry")
    hub.project.reconcile(tmp_path / "copy")
    assert not hub.run().declared.round_changes[0].ignored


def test_only_a_key_that_may_amend_can_change_a_round(hub, owner):
    hub.amend(protocol={"access": {"amend": [owner.fingerprint]}})
    assert "only these keys amend" in refusal(hub, 5)
    forge(hub, 5)
    audit = hub.audit(with_data=False)
    assert not audit.passed and "not signed" in audit.declared.round_changes[0].ignored[0]


def test_an_amendment_that_changes_rounds_points_to_the_verb(hub):
    hub.submit(range(4), TEAMS)
    hub.run(INTERIM)
    for protocol in (
        {"deadline": "1d"},
        {"deadline": {"2026-02-14": "1d"}},
        {"origins": {"except": ["2026-02-14"]}},
    ):
        with pytest.raises((Refused, InvalidInput)) as refused:
            hub.amend(protocol=protocol)
        assert "foreseal round" in refused.value.hint


def test_a_cutoff_with_nothing_new_says_so_before_and_after(tmp_path):
    cutoffs = ["2026-01-20", "2026-01-27", "2026-01-29", "2026-04-05"]
    hub = Hub(tmp_path, protocol={"cutoff_schedule": cutoffs})
    hub.submit(range(12), TEAMS)
    for day in (20, 27):
        result = hub.run(datetime(2026, 1, day, tzinfo=UTC))
    assert not any("nothing new" in line for line in (*hub.said, *result.notes))
    result = hub.run(INTERIM + DAY)
    assert sum("nothing new" in line for line in hub.said) == 1
    for notes in (result.notes, hub.run().notes):
        assert any("nothing new at 2026-01-29T00:00:00Z:" in note for note in notes)


def test_the_command(tmp_path):
    origins = {"first": "2126-01-05", "last": "2126-03-23"}
    hub = Hub(tmp_path, protocol={"origins": origins})
    words = ("round", "hub", "2126-01-12", "--reason", "Holiday")
    done = foreseal(*words, "--deadline", "2126-01-12T18:00-05:00", "--json", cwd=hub.folder).json
    assert done["change"]["deadline"] == "2126-01-12T23:00:00Z"
    assert "moved the deadline" in foreseal("log", cwd=hub.folder).text
    foreseal(*words, "--cancel", cwd=hub.folder, expect=3)
    foreseal(*words, cwd=hub.folder, expect=2)
    wrong = foreseal("round", "hub", "2126-01-13", "--cancel", *words[3:], cwd=hub.folder, expect=2)
    assert "the nearest is 2126-01-12" in wrong.text


def test_rows_of_a_cancelled_round_are_named_so(hub):
    change(hub, 1)
    assert hub.submit([0, 1], TEAMS).left_out == {"cancelled rounds": 6}


def test_one_team_that_missed_a_round_does_not_hold_up_the_run(tmp_path):
    hub = Hub(tmp_path / "hub", candidates={"models": ["a", "b"]})
    hub.submit(range(12), TEAMS)
    hub.submit(range(1, 12), {"b": 1})
    assert hub.run(yes=False).verdicts == {"a": "eligible_for_human_review", "b": "blocked"}
    assert any("b would be blocked" in line for line in hub.said)


def test_a_change_on_another_branch_than_an_opening_is_ignored(hub, tmp_path):
    hub.submit(range(12), TEAMS)
    shutil.copytree(hub.folder / "registry", tmp_path / "copy")
    other = Project(tmp_path / "copy", state=tmp_path / "state", clock=lambda: hub.now)
    other.round("hub", ORIGINS[1], cancel=True, reason="In case it goes badly", yes=True)
    hub.run(INTERIM)
    hub.project.reconcile(tmp_path / "copy")
    result = hub.run()
    assert attempts(result, "a").scored == 12 and hub.audit().passed
    assert "went on without it" in " ".join(result.declared.round_changes[0].ignored)


def test_the_audit_fails_an_opening_that_leaves_out_a_change(hub):
    hub.submit(range(12), TEAMS)
    before = hub.project._session().history().of("hub", SubmissionEntry)[-1].digest
    change(hub, 1, yes=True)
    append = Session.append

    def rebased(session, decide, *arguments, **options):
        def forged(history):
            drafts = decide(history)
            for draft in (one for one in drafts if isinstance(one.entry, Opening)):
                draft.entry.basis = before
            return drafts

        return append(session, forged, *arguments, **options)

    with mock.patch.object(Session, "append", rebased):
        assert attempts(hub.run(INTERIM), "a").planned == 12
    audit = hub.audit()
    assert not audit.passed and "leaves out the change" in str(audit.to_json())


def test_a_shadows_round_changes_and_the_holdouts_does_not(tmp_path):
    shadow = {"first": "2026-04-11", "days": 56, "min_pairs": 6}
    protocol = {"timing": "retrospective", "shadow": shadow, "max_cancelled_rounds": 3}
    hub = Hub(tmp_path / "hub", protocol=protocol)
    with pytest.raises(InvalidInput, match="not the origin of any round"):
        change(hub, 5)
    for origin in ("2026-04-18", "2026-04-25"):
        hub.project.round("hub", origin, cancel=True, reason="No data")
    with pytest.raises(Refused, match="Too few rounds"):
        hub.project.round("hub", "2026-05-02", cancel=True, reason="No data")
    assert [count.planned for count in hub.project.status("hub")[0].counts] == [12, 6]
