"""Forged copies of 0.1.0's evidence fail as they did then. They are made without foreseal."""

from pathlib import Path

import pytest
from released.harness import Release, statuses
from released.twins import (
    assert_fails_its_check,
    assert_noticed_and_mended,
    backdated_entry,
    changed_verdict,
    dropped_branch,
    dropped_entry,
    dropped_last_entry,
    edit_under_the_old_manifests,
    edited_data,
    edited_object,
    failed,
    flipped_rule,
    forged_attempt_limit,
    forged_standing,
    forged_verdict_count,
    nudged,
    path_that_leads_out,
    rewritten_signed_entry,
    stray_file,
    swapped_signature,
    twin_of,
)

import foreseal

RELEASE = Release(Path(__file__).parent)
TRIAL, REVISED = "signed/trial-with-data", "forecasts/revised-with-data"
SEASON, ALARMS = "season/season-with-data", "events/alarms-with-data"
LOOKED = "mishaps/looked"


TWINS = [
    (LOOKED, path_that_leads_out, "Paths"),
    (LOOKED, edit_under_the_old_manifests, "Manifests"),
    (LOOKED, dropped_entry, "Log"),
    (LOOKED, dropped_last_entry, "Log"),
    (TRIAL, dropped_branch, "Log"),
    (LOOKED, edited_object, "Artifacts"),
    (REVISED, edited_data, "Artifacts"),
    (LOOKED, stray_file, "Contents"),
    (LOOKED, forged_standing, "Format"),
    (LOOKED, forged_attempt_limit, "Links"),
    (LOOKED, forged_verdict_count, "Links"),
    (TRIAL, swapped_signature, "Signatures"),
    (TRIAL, rewritten_signed_entry, "Signatures"),
    (LOOKED, backdated_entry, "Trusted time"),
    (LOOKED, nudged("tests", "p_holm"), "Replay"),
    (LOOKED, changed_verdict, "Replay"),
    (REVISED, nudged("tests", "estimate"), "Replay"),
    (REVISED, nudged("attempts", "scored", by=1), "Replay"),
    (REVISED, flipped_rule, "Replay"),
    (REVISED, changed_verdict, "Replay"),
    (SEASON, nudged("scores", "value"), "Replay"),
    (ALARMS, nudged("scores", "value"), "Replay"),
    (ALARMS, changed_verdict, "Replay"),
]


@pytest.fixture(scope="module")
def desks(tmp_path_factory):
    """An audit writes nothing, so the tests can share these."""
    root = tmp_path_factory.mktemp("twins")
    return {project: RELEASE.unpack(project, root) for project in RELEASE.projects}


@pytest.mark.parametrize(
    ("bundle", "edit", "check"), TWINS, ids=lambda value: getattr(value, "__name__", value)
)
def test_a_forged_bundle_fails_its_check(desks, bundle, edit, check, tmp_path):
    assert_fails_its_check(desks, bundle, edit, check, tmp_path)


def test_the_forgers_tools_break_nothing_by_themselves(desks, tmp_path):
    desk, twin = twin_of(desks, REVISED)
    twin.forge(twin.findings(), lambda findings: None)
    found = desk.audit(twin.write(tmp_path / "twin.zip"), expect=None)
    assert statuses(found)["Replay"] == "passed"
    assert set(failed(found)) <= {"Derived files"}


def test_an_edited_page_is_never_vouched_for(desks, tmp_path):
    desk, twin = twin_of(desks, LOOKED)
    twin.files["data/report.html"] += b"<p>Forged: confirmatory.</p>"
    # A later release cannot draw the old page, and must say that it did not check it.
    same = foreseal.__version__ == RELEASE.described["version"]
    exit_status, status = (1, "failed") if same else (0, "not checked")
    fresh = tmp_path / "fresh.html"
    found = desk.audit(twin.write(tmp_path / "twin.zip"), "--report", fresh, expect=exit_status)
    assert statuses(found)["Derived files"] == status
    page = fresh.read_text("utf-8")
    assert "exploratory" in page
    assert "Forged" not in page


def test_an_honest_bundle_fails_against_other_keys_and_receipts(desks, tmp_path):
    desk, bundle = desks["signed"], "bundles/trial.zip"
    allowed = desk.folder.parent / "keys" / "allowed_signers"
    others = tmp_path / "others"
    others.write_text(allowed.read_text().splitlines()[1] + "\n")
    assert failed(desk.audit(bundle, "--signers", others, expect=1)) == ["Signers"]
    later = desk("receipt").json["receipt"]
    assert failed(desk.audit(bundle, "--receipt", later, expect=1)) == ["Receipts"]


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        ("registry/log/*/00000002.json", None),
        ("registry/forks/*", None),
        ("registry/objects/*/*", "file"),
        ("registry/files/*/*", "file"),
        ("registry/signatures/*/*", None),
        ("analysis.py", "file"),
        ("command-unrun.csv", "file"),
    ],
)
def test_a_damaged_project_fails_to_verify_and_is_mended_from_the_old_state(
    pattern, named, tmp_path
):
    assert_noticed_and_mended(RELEASE.unpack("signed", tmp_path), pattern, named, "command-unrun")
