"""Nothing but the door reads pinned data: shown from the source, and by watching every verb."""

import ast
import inspect
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from unittest import mock

import pytest
from support import events, items
from support.forecasts_lab import day, outcomes
from support.lab import table

import foreseal
from foreseal.cli.app import GROUPS
from foreseal.evaluators import EVALUATORS
from foreseal.gate import release
from foreseal.registered.pinned_bytes import PinnedBytes

SOURCE = Path(foreseal.__file__).parent

# From the source

MAY_REACH = {
    "gate/release.py": "It is the door.",
    "registered/pinned_bytes.py": "It defines the readers.",
    "store/state.py:keep_data": "It keeps a private copy.",
    "store/state.py:take_data": "It keeps a file that a run left.",
    "gate/full_disk.py:_moved": "It only notes where such a file now lies.",
    "gate/full_disk.py:_keep_or_report": "It only asks whether such a file was kept.",
    "gate/pinning.py:recognisable": "It sketches what a teammate pinned.",
    "gate/pinning.py:keys_of": "It tells which outcomes a teammate pinned, without values.",
    "gate/pinning.py:_learn_copies": "It sketches what a teammate shared.",
    "gate/pinning.py:refuse_private_keys": "It only refuses, by a file's name.",
    "gate/handover.py:holdouts_here": "It lists the paths that unconfined code must not open.",
    "gate/steps/run.py:_prepare": "It pins what a seal holds, and is given no value.",
    "gate/steps/export.py:_released": "It only asks whether a file is here.",
    "gate/steps/export.py:_outputs": "It names the files for which the door is then asked.",
    "gate/steps/share.py:share": "It names the files for which the door is then asked.",
    "gate/steps/bundle.py:_add": "It names the files for which the door is then asked.",
    "gate/steps/bundle.py:_add_outputs": "It only asks whether a file is here.",
    "auditing/replay.py": "A reviewer holds the data already, and has no log.",
    "repair/restore.py:restore": "It puts back the user's own file.",
}
READERS = {
    name: sum(p.default is p.empty for p in inspect.signature(method).parameters.values()) - 1
    for name, method in inspect.getmembers(PinnedBytes, inspect.isfunction)
    if not name.startswith("__")
}
"""With their numbers of arguments, which tell them from others' `copy` and `path`."""
SIDE_DOORS = {"data_path", "for_reviewer", "put_back", "pin_sealed"}


def reaching(node, function=""):
    """Yield the outermost function around each call that leads to pinned bytes."""
    if isinstance(node, ast.FunctionDef):
        function = function or node.name
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        starred = any(isinstance(argument, ast.Starred) for argument in node.args)
        enough = starred or len(node.args) + len(node.keywords) >= READERS.get(name, 0)
        is_reader = isinstance(node.func, ast.Attribute) and name in READERS and enough
        if is_reader or name in SIDE_DOORS:
            yield function
    for child in ast.iter_child_nodes(node):
        yield from reaching(child, function)


def test_only_the_listed_functions_reach_for_pinned_bytes():
    found = set()
    for path in SOURCE.rglob("*.py"):
        module = path.relative_to(SOURCE).as_posix()
        for function in reaching(ast.parse(path.read_bytes())):
            found.add(module if module in MAY_REACH else f"{module}:{function}")
    assert found == MAY_REACH.keys()


@pytest.mark.parametrize(
    "call", ["a.b.at_hand(c)", "a.copy(b, c, target=d)", "a.path(*b)", "put_back(a)"]
)
def test_a_new_caller_would_be_found(call):
    assert list(reaching(ast.parse(f"def peek():\n    log.copy()\n    {call}"))) == ["peek"]


# By watching

BLIND = {
    "store/hashing.py:hash_file": "It returns a digest.",
    "store/hashing.py:hash_files": "It returns digests.",
    "store/state.py:keep_data": "It keeps a private copy.",
    "gate/release.py:_copy": "It stages a private copy, before the record is made.",
    "gate/pinning.py:pin_vintage": "It returns digests, spans and sketches.",
    "gate/pinning.py:keys_of": "It returns keys without values.",
    "gate/pinning.py:identify_files": "It returns digests and sketches.",
    "tables/folders.py:pointer_at": "It only says whether a file is a pointer.",
    "gate/pinning.py:headers_of": "It returns the names of columns.",
    "gate/pinning.py:refuse_private_keys": "It only refuses.",
    "gate/steps/seal.py:seal": "The custodian holds the plain outcomes anyway.",
    "repair/restore.py:restore": "It puts back the user's own file.",
}
AFTER_A_RUN = {"audit", "bundle", "export", "revisions", "share"}
"""They may hand over again what a run's opening records."""


class Watch:
    """Judges each opening or move of a file with the bytes of some outcomes, wherever it lies."""

    def __init__(self, lab, state):
        self.lab, self.state, self.secrets = lab, state, set()
        self.verb, self.recorded, self.unrecorded = None, set(), []
        self._thread = threading.local()

    def __call__(self, verb, *arguments, **options):
        self.verb = verb
        try:
            return self.lab(verb, *arguments, **options)
        finally:
            self.verb = None

    def guard(self, *names):
        self.secrets |= {(self.lab.folder / name).read_bytes() for name in names}

    def opened(self, path):
        if not self.verb or isinstance(path, int) or getattr(self._thread, "busy", False):
            return
        self._thread.busy = True
        try:
            if self._is_secret(Path(os.fsdecode(path))):
                self._judge()
        finally:
            self._thread.busy = False

    def _is_secret(self, path):
        sizes = {len(secret) for secret in self.secrets}
        return path.is_file() and path.stat().st_size in sizes and path.read_bytes() in self.secrets

    def _judge(self):
        frames = ((Path(f.f_code.co_filename), f.f_code) for f, _ in traceback.walk_stack(None))
        stack = [
            f"{file.relative_to(SOURCE).as_posix()}:{code.co_name}"
            for file, code in frames
            if file.is_relative_to(SOURCE)
        ]
        if not BLIND.keys().isdisjoint(stack):
            return
        unlogged = [json.loads(path.read_bytes()) for path in self.state.glob("*/rehearsals/*")]
        records = [*self.lab.entries("opening"), *unlogged]
        on_file = {record["verb"] for record in records if record["releases"]}
        if self.verb in on_file or (self.verb in AFTER_A_RUN and "run" in on_file):
            self.recorded.add(self.verb)
        else:
            self.unrecorded.append((self.verb, stack))


@pytest.fixture(scope="module")
def watches():
    """An audit hook cannot be removed, so one serves every test, and then lies idle."""
    active = []

    def hook(event, arguments):
        # A command is handed its files by a move, and opens them in a process of its own.
        if active and event in ("open", "os.rename", "os.link", "os.symlink"):
            active[0].opened(arguments[0])

    sys.addaudithook(hook)
    return active


@pytest.fixture
def watching(watches, own_state_folder):
    def start(lab, *names):
        watches.append(Watch(lab, own_state_folder))
        watches[0].guard(*names)
        return watches[0]

    yield start
    watches.clear()


def every_harmless_verb(watch, study, file):
    """Run what must work alike before and after the opening."""
    lab = watch.lab
    watch("verify")
    watch("status")
    watch("log")
    watch("receipt")
    watch("recover")
    watch("check", file)
    watch("note", study, "A note")
    watch("look", "Other data", "--source", "elsewhere")
    watch("digest", lab.write("other.json", "{}"))
    watch("report", study)
    watch("bundle", study, "-o", "b.zip", "--with-data")
    watch("audit", "b.zip", "--run-code")
    watch("copy", lab.folder.with_name("copy"))
    watch("reconcile", lab.folder.with_name("copy"))


def from_plan_to_audit(watch, study, file, holdout, before=()):
    """Take a study through its life, and return the verbs that read its file before the run."""
    lab = watch.lab
    watch("check", file)
    watch("rehearse", file, "stand-in.csv")
    watch("register", file)
    for step in before:
        watch(*step)
    every_harmless_verb(watch, study, file)
    lab.write(holdout, "changed")
    watch("restore", study)
    for verb, *options in (["share"], ["show"], ["export", "-o", "out"], ["revisions"]):
        assert watch(verb, study, *options, expect=None).status
    unopened = set(watch.recorded)
    assert watch("run", study, "--json").json["standing"] == "confirmatory"
    every_harmless_verb(watch, study, file)
    watch("show", study)
    watch("export", study, "-o", "out")
    watch("share", study, "--yes")
    assert watch.unrecorded == []
    assert watch.recorded >= {"run", "bundle", "share"}
    return unopened


def test_a_commands_outcomes(lab, watching):
    lab.write("stand-in.csv", table(9))
    assert not from_plan_to_audit(
        watching(lab, "holdout.csv"), "trial", "study.toml", "holdout.csv"
    )


def test_forecast_outcomes(forecast, watching):
    forecast.write("stand-in.csv", outcomes(9))
    before = [("submit", "trial", "predictions.csv")]
    watch = watching(forecast, "holdout.csv")
    assert not from_plan_to_audit(watch, "trial", "study.toml", "holdout.csv", before)


def test_items_outcomes(lab, watching):
    labels, predictions = items.binary()
    training = items.binary(2)[0].with_columns(item="t" + labels["item"])
    plan = items.document("binary", ["roc_auc"], vintage={"inputs": ["train.csv"]})
    study = items.Study(lab.folder, plan, outcomes=labels, train=training, scores=predictions)
    study.write("stand-in.csv", items.binary(9)[0])
    (lab.folder / "study.toml").unlink()
    before = [("submit", "trial", "scores.csv"), ("training", "trial", "-o", "early.csv")]
    watch = watching(lab, "outcomes.csv")
    assert from_plan_to_audit(watch, "trial", study.file, "outcomes.csv", before) == {"training"}


def test_events_outcomes(lab, watching):
    events.write_study(lab.folder, *events.synthetic())
    events.label_frame(events.synthetic(9)[0]).write_csv(lab.folder / "stand-in.csv")
    before = [("submit", "alarms", "scores.csv"), ("training", "alarms", "-o", "early.csv")]
    watch = watching(lab, "labels.csv")
    unopened = from_plan_to_audit(watch, "alarms", "study.json", "labels.csv", before)
    assert unopened == {"check", "register", "training"}


def test_sealed_outcomes(lab, owner, watching):
    watch = watching(lab, "holdout.csv")
    watch("seal", "study.toml", "--to", owner.public, "-o", "holdout.seal.json")
    lab.edit(outcomes=["holdout.seal.json"])
    watch("register", "study.toml")
    watch("share", "trial", "--yes")
    watch("run", "trial", "--identity", owner.path)
    assert (watch.recorded, watch.unrecorded) == ({"run"}, [])


def test_arriving_outcomes_amendments_and_benchmarks(forecast, watching):
    watch = watching(forecast, "holdout.csv")
    forecast.edit(protocol=f'timing = "prospective"\ncutoff_schedule = [{day(50)}]')
    watch("register", "study.toml")
    forecast.write(
        "b.toml", 'benchmark = "b"\ntasks = [{ study = "trial", tier = "a", track = "b" }]\n'
    )
    watch("benchmark", "b.toml")
    watch("vintage", "trial")
    watch("leaderboard", "b")
    assert not watch.recorded
    watch("run", "trial", "--yes")
    forecast.write("holdout.csv", outcomes(2))
    watch.guard("holdout.csv")
    forecast.edit(version="2")
    watch("register", "study.toml", "--reason", "Revised", "--yes")
    watch("diff", "trial")
    watch("run", "trial", "--exploratory", "--yes")
    watch("revisions", "trial")
    assert (watch.recorded, watch.unrecorded) == ({"run", "revisions"}, [])


def test_every_verb_and_evaluator_is_watched():
    calls = (n for n in ast.walk(ast.parse(Path(__file__).read_bytes())) if isinstance(n, ast.Call))
    named = {c.args[0].value for c in calls if is_watched_verb(c)}
    before_the_run = {"submit", "training"}
    without_data = {"demo", "init", "keygen", "hook", "stamp", "round"}
    assert named | before_the_run | without_data == {
        verb for verbs in GROUPS.values() for verb in verbs
    }
    assert set(EVALUATORS) == {"command", "events", "forecast", "items"}


def is_watched_verb(call):
    return getattr(call.func, "id", "") == "watch" and isinstance(call.args[0], ast.Constant)


def test_the_watch_notices_a_verb_that_peeks(registered, watching):
    watch = watching(registered, "holdout.csv")
    status = foreseal.Project.status

    def peeking(*arguments):
        registered.read("holdout.csv")
        return status(*arguments)

    with mock.patch.object(foreseal.Project, "status", peeking):
        watch("status")
    assert [verb for verb, _ in watch.unrecorded] == ["status"]


def test_the_watch_notices_a_door_that_keeps_no_record(lab, watching):
    lab.write("stand-in.csv", table(9))
    watch = watching(lab, "stand-in.csv")
    with mock.patch.object(release, "_remember"):
        watch("rehearse", "study.toml", "stand-in.csv")
    assert {verb for verb, _ in watch.unrecorded} == {"rehearse"}
    watch.unrecorded.clear()
    watch("rehearse", "study.toml", "stand-in.csv")
    assert (watch.recorded, watch.unrecorded) == ({"rehearse"}, [])


def test_no_sketch_of_sealed_outcomes_is_kept_before_their_opening(lab, owner, own_state_folder):
    def sketches():
        return {path.name for path in own_state_folder.glob("sketches/*")}

    lab("seal", "study.toml", "--to", owner.public, "-o", "holdout.seal.json")
    lab.register(outcomes=["holdout.seal.json"], inputs=[])
    lab("look", "Peeked", "--study", "trial", "--yes")
    before, run = sketches(), ("run", "trial", "--identity", owner.path)
    # Both refusals come after the outcomes were decrypted and sketched.
    assert "would not be confirmatory" in lab.refused(*run)
    with mock.patch("foreseal.gate.session.Session.append", side_effect=foreseal.Refused("No.")):
        lab.refused(*run, "--exploratory", "--yes")
    assert sketches() == before
    lab(*run, "--exploratory", "--yes")
    assert sketches() > before
