"""Forgeries of a release's bundles, and damage to its projects. All are made without foreseal."""

from released.harness import statuses
from support.forgery import Twin


def path_that_leads_out(twin):
    twin.files["../outside.txt"] = b"x"


def edit_under_the_old_manifests(twin):
    twin.files[twin.artifact("result")] += b" "
    twin.fresh_manifests = False


def dropped_entry(twin):
    del twin.files[twin.entry("look")]


def dropped_last_entry(twin):
    del twin.files[twin.under("log/")[-1]]


def dropped_branch(twin):
    del twin.files[twin.under("forks/")[0]]


def edited_object(twin):
    name = twin.artifact("result")
    twin.files[name] = twin.files[name].replace(b"inconclusive", b"eligible_for_human_review")


def edited_data(twin):
    twin.files[twin.under("data/")[0]] += b"\n"


def stray_file(twin):
    twin.files["data/extra.txt"] = b"x"


def forged_standing(twin):
    twin.forge(twin.entry("result"), lambda entry: entry.update(standing="confirmatory"))


def forged_attempt_limit(twin):
    twin.forge(twin.entry("plan"), lambda entry: entry.update(max_attempts=50))


def forged_verdict_count(twin):
    twin.forge(twin.entry("result"), lambda entry: entry.update(verdicts={"negative": 1}))


def swapped_signature(twin):
    first, second, *_ = twin.under("signatures/")
    twin.files[first] = twin.files[second]


def rewritten_signed_entry(twin):
    twin.forge(twin.under("log/")[-1], lambda entry: entry.update(nonce="0" * 32))


def backdated_entry(twin):
    twin.forge(twin.entry("result"), lambda entry: entry.update(time="2001-01-01T00:00:00Z"))


def nudged(table, key, by=1e-6):
    def nudge(findings):
        rows = findings[table]
        next(row for row in rows if row[key] is not None)[key] += by

    def edit(twin):
        twin.forge(twin.findings(), nudge)

    edit.__name__ = f"nudged_{table}_{key}"
    return edit


def flipped_rule(twin):
    twin.forge(twin.findings(), lambda found: found["rules"][0].update(held=False))


def changed_verdict(twin):
    """The findings, the result and its entry all agree on the false verdict."""
    for name in (twin.findings, lambda: twin.artifact("result")):
        if "verdicts" in twin.load(name()):
            twin.forge(name(), lambda found: found.update(verdicts={"new": "negative"}))
    forged_verdict_count(twin)


def twin_of(desks, bundle):
    project, name = bundle.split("/")
    return desks[project], Twin(desks[project].folder / "bundles" / f"{name}.zip")


def failed(answer):
    return [name for name, status in statuses(answer).items() if status == "failed"]


def assert_fails_its_check(desks, bundle, edit, check, folder):
    desk, twin = twin_of(desks, bundle)
    edit(twin)
    found = desk.audit(twin.write(folder / "twin.zip"), expect=1)
    # The forger did not draw the page again, which only the release itself can notice.
    assert [name for name in failed(found) if name != "Derived files"] == [check]
    assert (found["passed"], found["results"]) == (False, [])


def assert_noticed_and_mended(desk, pattern, named, study):
    """Cut a file short. It is `named` by `verify`, and comes back from the old state folder."""
    path = min(desk.folder.glob(pattern))
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    refusal = desk("verify", expect=1)
    assert not named or path.name in refusal.text
    desk(*(["recover"] if pattern.startswith("registry") else ["restore", study]))
    assert path.read_bytes() == whole
    assert desk("verify").json["passed"]
