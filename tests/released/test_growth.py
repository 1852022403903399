"""Honest evidence outlives our edits. Each is really made, in a copy of the source."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from released.harness import RELEASES, lost_facts, statuses
from support.cli import foreseal
from support.edited import EditedCopy
from support.forecasts_lab import ForecastLab
from support.forgery import Twin
from support.lab import Lab

from foreseal.evaluators.forecast import EVALUATOR
from foreseal.store.log import FORMAT
from foreseal.study.history import version_order
from foreseal.version import VERSION

MAJOR, MINOR, PATCH, _ = version_order(VERSION.partition(".dev")[0])
NEXT_PATCH = f"{MAJOR}.{MINOR}.{PATCH + 1}"
NEXT_METHOD = f"forecast/{len(EVALUATOR.methods) + 1}"
FORECAST = "evaluators/forecast/__init__.py"
METHOD_LINE = f'    method = "{EVALUATOR.method}"\n'


# The edits


def reword_a_verdict(copy):
    old = '{subject} {_change(observed)}, {required}."'
    copy.replace("evaluators/shared/wording.py", old, f"In other words: {old}")


def add_a_key_to_score_rows(copy):
    last = '    """Why the value is undefined, where the evaluator can tell."""\n'
    copy.replace("study/findings.py", last, f"{last}    weight: float = 1.5\n")


def draw_fewer_points(copy):
    copy.replace("evaluators/forecast/scores.py", "_MOST_POINTS = 200", "_MOST_POINTS = 3")
    copy.replace("evaluators/events/scoreboard.py", "_POINTS = 200", "_POINTS = 3")


def supersede_the_method(copy):
    """Add a setting whose default changes every resampled number."""
    seed, shift = '"seed": {', '"shift": {"type": "integer", "default": 7},'
    copy.replace("evaluators/forecast/schema.json", seed, shift + seed)
    shift = 'self.spec.contract.protocol["bootstrap"]["shift"]'
    copy.replace("evaluators/forecast/window.py", "bootstrap.seed", f"bootstrap.seed + {shift}")
    implied = f'{{"{EVALUATOR.method}": {{"protocol.bootstrap": {{"shift": 0}}}}}}'
    last = "EVALUATOR = ForecastEvaluator()\n"
    copy.replace(FORECAST, METHOD_LINE, f'    method = "{NEXT_METHOD}"\n')
    copy.replace(FORECAST, last, f"{last}ForecastEvaluator.implied |= {implied}\n")


def rename_a_schema(copy):
    (copy.root / "schemas/reading.schema.json").rename(copy.root / "schemas/tables.schema.json")
    for path in [*copy.root.rglob("*.json"), *copy.root.rglob("*.py")]:
        if b"reading.schema" in (text := path.read_bytes()):
            path.write_bytes(text.replace(b"reading.schema", b"tables.schema"))


def raise_the_format(copy):
    copy.replace("store/log.py", f"FORMAT = {FORMAT}\n", f"FORMAT = {FORMAT + 1}\n")


def release_a_patch(copy):
    copy.replace("version.py", f'"{VERSION}"', f'"{NEXT_PATCH}"')
    copy.replace("report/templates/report.html", "</title>", " (patched)</title>")


def correct_a_fault(copy):
    mean = "comparator_mean=found.comparator_mean"
    copy.replace("evaluators/shared/family.py", mean, f"{mean} and 2 * found.comparator_mean")
    facts = frozenset({("tests", "comparator_mean")})
    correction = f'Correction("{NEXT_PATCH}", "a mean was halved", {facts})'
    last = "EVALUATOR = ForecastEvaluator()\n"
    imported = "from foreseal.evaluators.interface import Correction\n"
    copy.replace(
        FORECAST, last, f"{last}{imported}ForecastEvaluator.corrections += ({correction},)"
    )


# The builds, and what they wrote


@dataclass
class Build:
    """One build of foreseal, with a forecast study that it ran and bundled."""

    command: object
    folder: Path

    def __post_init__(self):
        ForecastLab(self.folder)
        for line in ("register study.toml", "submit trial predictions.csv"):
            self(*line.split())
        self.result = self("run", "trial").json
        self.bundle = self.folder / "trial.zip"
        self("bundle", "trial", "-o", self.bundle, "--with-data")

    def __call__(self, *words, cwd=None, expect=0):
        cwd = cwd or self.folder
        env = {"FORESEAL_STATE": cwd / "state"}
        return self.command(*words, "--json", cwd=cwd, env=env, expect=expect)

    def audit(self, bundle, expect=0):
        return self("audit", bundle, expect=expect).json


def edited_build(tmp_path_factory, *edits):
    copy = EditedCopy(tmp_path_factory.mktemp("source"))
    for edit in edits:
        edit(copy)
    with copy.running() as command:
        yield Build(command, tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return Build(foreseal, tmp_path_factory.mktemp("today"))


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    edits = (reword_a_verdict, add_a_key_to_score_rows, draw_fewer_points)
    edits += (supersede_the_method, rename_a_schema, raise_the_format)
    yield from edited_build(tmp_path_factory, *edits)


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    edits = (release_a_patch, add_a_key_to_score_rows, correct_a_fault)
    yield from edited_build(tmp_path_factory, *edits)


def check(answer, name):
    return next(check for check in answer["checks"] if check["name"] == name)


def failed(answer):
    return [name for name, status in statuses(answer).items() if status == "failed"]


def forged(bundle, path, change):
    """Return a copy of a bundle in which the result's tables are changed."""
    twin = Twin(bundle)
    twin.forge(twin.findings(), change)
    return twin.write(path)


def nudged(column):
    return lambda found: found["tests"][0].update({column: found["tests"][0][column] + 0.001})


# Old evidence under later code


def test_every_edit_took_effect(today, later):
    def marks(build):
        result, twin = build.result, Twin(build.bundle)
        tables = twin.load(twin.findings())
        return [
            any("In other words" in rule["sentence"] for rule in result["rules"]),
            "weight" in tables["scores"][0],
            len(result["details"]["loss_over_time"]["origins"]) <= 3,
            result["tests"][0]["se"] != today.result["tests"][0]["se"],
            f"data/schemas/{NEXT_METHOD.replace('/', '-')}.schema.json" in twin.files,
            "data/schemas/reading.schema.json" not in twin.files,
            twin.load(twin.entry("result"))["format"] > FORMAT,
            tables["format"] > FORMAT,
        ]

    assert (marks(today), marks(later)) == ([False] * 8, [True] * 8)
    assert statuses(later.audit(later.bundle)) == statuses(today.audit(today.bundle))


def test_todays_bundle_passes_and_replays_after_every_edit(today, later):
    before, after = today.audit(today.bundle), later.audit(today.bundle)
    assert statuses(before)["Derived files"] == statuses(before)["Replay"] == "passed"
    assert statuses(after) == statuses(before) | {"Derived files": "not checked"}
    assert after["results"] == before["results"]


@pytest.mark.parametrize(
    ("release", "project"),
    [
        pytest.param(release, project, id=f"{release.folder.name}-{project}")
        for release in RELEASES
        for project in release.projects
        # These have no bundle with data, or only the evaluators and formats of another project.
        if project not in ("mishaps", "upgraded")
    ],
)
def test_released_bundles_pass_and_replay_after_every_edit(later, release, project, tmp_path):
    desk, replays = release.unpack(project, tmp_path), set()
    for asked in release.answers(project)["audits"]:
        now = later(*asked["command"], cwd=desk.folder).json
        assert lost_facts(asked["answer"], now) == [], asked["command"]
        replays.add(statuses(now)["Replay"])
    assert "passed" in replays


def test_a_study_registered_today_is_finished_after_every_edit(today, later, tmp_path):
    folder = ForecastLab(tmp_path).folder
    today("register", "study.toml", cwd=folder)
    today("submit", "trial", "predictions.csv", cwd=folder)
    result = later("run", "trial", cwd=folder).json
    assert (result["standing"], result["tests"]) == ("confirmatory", today.result["tests"])
    later("bundle", "trial", "-o", "mixed.zip", "--with-data", cwd=folder)
    assert statuses(later.audit(folder / "mixed.zip"))["Replay"] == "passed"


def test_a_forged_number_still_fails_after_every_edit(today, later, tmp_path):
    twin = forged(today.bundle, tmp_path / "twin.zip", nudged("se"))
    assert failed(later.audit(twin, expect=1)) == ["Replay"]


# Later evidence under today's code


def test_a_bundle_of_a_newer_patch_release_passes_but_for_its_page(today, patched, tmp_path):
    folder = Lab(tmp_path).folder
    for line in ("register study.toml", "run trial", "bundle trial -o trial.zip --with-data"):
        patched(*line.split(), cwd=folder)
    found = today("audit", folder / "trial.zip", "--run-code").json
    page = check(found, "Derived files")
    assert (page["status"], statuses(found)["Replay"]) == ("not checked", "passed")
    assert NEXT_PATCH in page["summary"]


@pytest.mark.parametrize("line", ["audit trial.zip", "verify", "status", "show trial", "run trial"])
def test_a_later_format_asks_for_an_upgrade(today, later, line):
    assert "upgrade" in today(*line.split(), cwd=later.folder, expect=2).err


def test_an_unknown_method_asks_for_an_upgrade(today, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(type(EVALUATOR), "method", NEXT_METHOD)
        newer = Build(foreseal, tmp_path)
    for line in ("audit trial.zip", "verify", "show trial", "run trial"):
        refusal = today(*line.split(), cwd=newer.folder, expect=2).err
        assert NEXT_METHOD in refusal
        assert "upgrade" in refusal


@pytest.mark.parametrize("number", range(4))
def test_a_damaged_format_digit_is_no_later_format(today, number, tmp_path):
    def damaged(raw):
        return raw.replace(b'"format":%d' % FORMAT, b'"format":%d' % (FORMAT + 1))

    folder = shutil.copytree(today.folder, tmp_path / "copy")
    path = sorted(folder.glob("registry/log/*/*.json"))[number]
    path.write_bytes(damaged(path.read_bytes()))
    assert "upgrade" not in today("verify", cwd=folder, expect=1).text
    twin = Twin(today.bundle)
    name = twin.under("log/")[number]
    twin.files[name] = damaged(twin.files[name])
    assert failed(today.audit(twin.write(tmp_path / "twin.zip"), expect=1)) == ["Log"]


# Faults of our own


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("report/result_summary.py", "artifact.verdicts if", 'vars(str)["verdcts"] if'),
        ("report/templates/report.html", "dossier.receipt", "dossier.reciept"),
    ],
)
def test_a_typo_in_our_report_is_not_blamed_on_the_author(today, file, right, wrong, tmp_path):
    copy = EditedCopy(tmp_path)
    copy.replace(file, right, wrong)
    with copy.running() as command:
        done = command("audit", today.bundle, cwd=tmp_path, env={}, expect=4)
    assert "bug report" in done.err
    assert "malformed" not in done.text


def test_the_audit_names_a_correction(today, patched):
    replay = check(patched.audit(today.bundle), "Replay")
    assert replay["status"] == "not checked"
    assert f"in {NEXT_PATCH}, a mean was halved" in replay["summary"]


def test_a_correction_excuses_no_other_fact(today, patched, tmp_path):
    twin = forged(today.bundle, tmp_path / "twin.zip", nudged("estimate"))
    (problem,) = check(patched.audit(twin, expect=1), "Replay")["problems"]
    assert "tests[0].estimate" in problem


def test_a_correction_excuses_no_result_recorded_after_it(patched, tmp_path):
    assert statuses(patched.audit(patched.bundle))["Replay"] == "passed"
    twin = forged(patched.bundle, tmp_path / "twin.zip", nudged("comparator_mean"))
    (problem,) = check(patched.audit(twin, expect=1), "Replay")["problems"]
    assert "tests[0].comparator_mean" in problem


# What only the writer's own build can check


def test_this_very_build_fails_a_forged_page(today, tmp_path):
    twin = Twin(today.bundle)
    twin.files["data/report.html"] += b"<p>Forged.</p>"
    assert failed(today.audit(twin.write(tmp_path / "twin.zip"), expect=1)) == ["Derived files"]


def test_this_very_build_fails_forged_plot_points(today, tmp_path):
    def flatter(found):
        found["details"]["loss_over_time"]["models"]["new"][0] /= 2

    twin = forged(today.bundle, tmp_path / "twin.zip", flatter)
    (problem,) = check(today.audit(twin, expect=1), "Replay")["problems"]
    assert "loss_over_time" in problem
