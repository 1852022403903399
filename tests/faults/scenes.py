"""Each command that writes, on a study that is ready for it, and what must hold if it is cut short.

A scene is played once unbroken. After any fault the command is typed again, and all must then be
as it was after that unbroken play.
"""

import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partialmethod
from pathlib import Path
from unittest import mock

from released.harness import OF_ONE_RUN
from support import events, items
from support.authority import Authority, ssh_key
from support.forecasts_lab import ForecastLab, outcomes
from support.hub import DAY, END, ORIGINS, Hub
from support.lab import ANALYSIS, Lab, snapshot, table

from foreseal import Project
from foreseal.evaluators import evaluator_named

# Studies of forecasts


def registered(lab):
    ssh_key(lab.folder / "key")
    lab.register("--key", "key")


def submitted(lab):
    registered(lab)
    lab.submit()


def amended(lab):
    registered(lab)
    lab.edit(version="2")


def prospective(lab):
    lab.register(protocol='timing = "prospective"')


def finished(lab):
    submitted(lab)
    lab.run()


def edited(lab):
    registered(lab)
    lab.write("holdout.csv", "overwritten")


def rewound(lab):
    submitted(lab)
    shutil.copytree(lab.registry, lab.folder / "earlier")
    lab.run()
    shutil.rmtree(lab.registry)
    (lab.folder / "earlier").rename(lab.registry)


def forked(lab):
    registered(lab)
    shutil.copytree(lab.registry, lab.folder / "other")
    lab("note", "trial", "theirs", "--registry", "other", env={"FORESEAL_STATE": lab.folder / "s"})
    lab("note", "trial", "ours")


def manifested(lab):
    registered(lab)
    lab.write("m.toml", 'benchmark = "b"\ntasks = [{ study = "trial", tier = "t", track = "t" }]')


def with_other_data(lab):
    registered(lab)
    lab.write("other.csv", outcomes(2))


def dated_ahead(lab):
    registered(lab)
    Project(lab.registry, clock=lambda: datetime(2200, 1, 1, tzinfo=UTC)).note("trial", "Fast")


# A hub

EVE, FIRST_CUTOFF, SECOND_CUTOFF = ORIGINS[0] - DAY, ORIGINS[4], ORIGINS[8]
WEEKS = range(len(ORIGINS))


def hub_open(lab):
    """Three teams have files for two rounds, and the roster does not name one of them."""
    cutoffs = [at.isoformat() for at in (FIRST_CUTOFF, SECOND_CUTOFF, END)]
    protocol = {"cutoff_schedule": cutoffs, "max_cancelled_rounds": 1}
    hub = Hub(lab.folder, protocol=protocol, candidates={"participants": "open"})
    header = "reference_date,target,horizon,location,output_type,output_type_id,value\n"
    for model, error in (("a", 1), ("base", 9), ("new", 4)):
        for origin in ORIGINS[:2]:
            rows = (
                f"{origin.date()},x,1,06,quantile,{q},{100 + error + q}\n" for q in (0.1, 0.5, 0.9)
            )
            lab.write(f"model-output/{model}/{origin.date()}-{model}.csv", header + "".join(rows))
    ssh_key(lab.folder / "key")
    return hub


def hub_submitted(lab):
    hub = hub_open(lab)
    hub.submit(WEEKS, {"a": 1, "base": 9})
    return hub


def hub_amended(lab):
    hub = hub_submitted(lab)
    changes = {"version": "2", "protocol": {"origins": {"last": ORIGINS[-2].date().isoformat()}}}
    hub.write(items.merged(hub.plan, changes))


def hub_under_way(lab):
    hub = hub_submitted(lab)
    hub.run(FIRST_CUTOFF)
    hub.now = SECOND_CUTOFF
    hub.publish()


# Test items and events


def items_written(lab):
    labels, predictions = items.binary(items=80)
    plan = items.document("binary", ["accuracy"])
    items.Study(lab.folder, plan, outcomes=labels, predictions=predictions)


def items_registered(lab):
    items_written(lab)
    lab("register", "trial.json")


def items_submitted(lab):
    items_registered(lab)
    lab("submit", "trial", "predictions.csv")


def events_submitted(lab):
    events.write_study(lab.folder, *events.synthetic())
    lab("register", "study.json")
    lab("submit", "alarms", "scores.csv")


# Users' own code


def own_code(lab, protocol="", **settings):
    """A kill after the opening uses up a try, so the plan has two."""
    return Lab(lab.folder, protocol=f"max_attempts = 2\n{protocol}", **settings)


def code_registered(lab):
    own_code(lab).register()


def code_finished(lab):
    code_registered(lab)
    lab.run()


def code_to_rehearse(lab):
    own_code(lab).write("stand-in.csv", table(3))


def code_failing(lab):
    study = own_code(lab)
    study.write("analysis.sh", f"{ANALYSIS}exit 1\n")
    study.register()


def code_failed(lab):
    code_failing(lab)
    lab("run", "trial", expect=4)


def data_arrived(lab):
    study = own_code(lab, 'timing = "prospective"')
    (lab.folder / "holdout.csv").unlink()
    study.register()
    study.write("holdout.csv", table(1))


def to_seal(lab):
    own_code(lab)
    ssh_key(lab.folder / "key")


def sealed(lab):
    to_seal(lab)
    lab("seal", "study.toml", "--to", "key.pub", "-o", "h.seal.json")
    own_code(lab, outcomes=["h.seal.json"]).register()
    (lab.folder / "holdout.csv").unlink()


def resembling(lab):
    """The second study's table has a column of the first's, which was opened."""
    code_finished(lab)
    header, *rows = table(1).splitlines()
    changed = (f"{row.rpartition(',')[0]},{n * n % 101}\n" for n, row in enumerate(rows))
    lab.write("second.csv", f"{header}\n{''.join(changed)}")
    own_code(lab).edit("second.toml", study="second", source="new", outcomes=["second.csv"])
    own_code(lab)


@dataclass(frozen=True)
class Scene:
    line: str
    prepare: Callable
    then: tuple[str, ...] = ()
    """Later commands, whose answers rest on what this one wrote."""
    shows: str | None = None
    """A pattern of the files in which it hands outcomes over."""
    now: datetime | None = None
    status: int = 0
    """Its exit status when unbroken."""

    @property
    def verb(self):
        return self.line.split()[0]


STATUS, SHOW, RUN = ("status",), ("status", "show trial"), ("run trial --yes",)
HUB = ("status hub",)
SCENES = {
    "register": Scene("register study.toml", lambda lab: None),
    "amend": Scene("register study.toml --reason why", amended),
    "submit": Scene("submit trial predictions.csv", registered, RUN),
    "note": Scene("note trial text", registered),
    "look": Scene("look text --study trial --yes", registered),
    "vintage": Scene("vintage trial", prospective),
    "run": Scene("run trial", submitted, SHOW),
    "bundle": Scene(
        "bundle trial -o trial.zip --with-data", finished, ("status", "audit trial.zip")
    ),
    "stamp": Scene("stamp trial --server {server}", registered),
    "benchmark": Scene("benchmark m.toml", manifested),
    "share": Scene("share trial --yes", registered, shows="registry/data/*/*"),
    "copy": Scene("copy other", registered, ("verify --registry other --registry-only",)),
    "restore": Scene("restore trial", edited),
    "recover": Scene("recover", rewound, STATUS),
    "reconcile": Scene("reconcile other", forked),
    "correct the clock": Scene("recover --clock why", dated_ahead),
    "look at a file": Scene("look text --file other.csv --yes", with_other_data),
    "pilot": Scene("check study.toml --pilot other.csv", with_other_data),
    "training": Scene("training alarms -o out/training.csv", events_submitted, shows="out/*"),
    "export": Scene("export trial -o out", finished),
    "report": Scene("report trial -o out/page.html", finished),
    "hub submit": Scene("submit hub model-output", hub_open, HUB, now=EVE),
    "hub signed": Scene("submit hub model-output/a --key key", hub_open, HUB, now=EVE),
    "hub round": Scene(
        "round hub 2026-01-17 --cancel --reason why --yes", hub_submitted, HUB, now=EVE
    ),
    "hub amend": Scene(
        "register hub.json --reason why --yes", hub_amended, (*HUB, "diff hub"), now=EVE
    ),
    "hub vintage": Scene(
        "vintage hub", hub_under_way, ("run hub --unattended",), now=SECOND_CUTOFF
    ),
    "hub run": Scene("run hub --unattended", hub_under_way, (*HUB, "show hub"), now=SECOND_CUTOFF),
    "items register": Scene("register trial.json", items_written, ("status trial",)),
    "items submit": Scene("submit trial predictions.csv", items_registered, RUN),
    "items run": Scene("run trial", items_submitted, SHOW),
    "events run": Scene("run alarms", events_submitted, ("show alarms",)),
    "code run": Scene("run trial", code_registered, SHOW),
    "code fails": Scene("run trial", code_failing, status=4),
    "code export": Scene("export trial -o out", code_finished),
    "failure export": Scene("export trial -o out --yes", code_failed, shows="out/outputs/**/*"),
    "rehearse": Scene("rehearse study.toml stand-in.csv -o out", code_to_rehearse, shows="out/*"),
    "later data": Scene("run trial", data_arrived, SHOW),
    "seal": Scene("seal study.toml --to key.pub -o out/h.seal.json", to_seal),
    "sealed run": Scene("run trial --identity key", sealed, SHOW),
    "distinction": Scene("register second.toml --distinct why", resembling, ("status second",)),
}

# These mend a registry, which need not verify until they end.
REPAIRS = ("restore", "recover")
# Typed again, a command may log one more of these.
REPEATABLE = {"opening", "unsealing", "failure", "note", "look", "stamp"}
# By a word of the command, the entry after which typing it again is refused.
FINAL = {"run": "result", "round": "round", "--clock": "correction"}
# What the state folder must not lack, since later standings and restores rest on it.
MEMORY = ("openings", "sketches", "data")
EVALUATED = "evaluated"


@contextmanager
def staged(root, now):
    """Give commands the scene's state folder and clock, and mark when an evaluator gets data."""

    def marking(real):
        def evaluate(self, opened):
            (root / EVALUATED).touch()
            return real(self, opened)

        return evaluate

    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict("os.environ", FORESEAL_STATE=str(root / "lab-state")))
        for kind in (type(evaluator_named(n)) for n in ("command", "events", "forecast", "items")):
            stack.enter_context(mock.patch.object(kind, "evaluate", marking(kind.evaluate)))
        if now:
            clocked = partialmethod(Project.__init__, clock=lambda: now)
            stack.enter_context(mock.patch.object(Project, "__init__", clocked))
        yield


@contextmanager
def playing(scene, folder):
    """Prepare a scene in a folder, and yield its `Play`."""
    with ExitStack() as stack:
        server = None
        if "{server}" in scene.line:
            server = stack.enter_context(Authority(folder / "authority").serve())
        root = folder / "stage"
        with staged(root, None):
            lab = ForecastLab(root / "lab")
            scene.prepare(lab)
        with staged(root, scene.now):
            yield Play(scene, lab, scene.line.format(server=server).split())


class Play:
    """A prepared scene, which can be put back as it was."""

    def __init__(self, scene, lab, words):
        self.scene, self.lab, self.words = scene, lab, words
        self.root, self.state = lab.folder.parent, lab.folder.with_name("lab-state")
        (self.root / EVALUATED).unlink(missing_ok=True)
        self.saved = shutil.copytree(self.root, self.root.with_name("saved"))
        self.acknowledged, self.remembered_before = self._evidence(), self._memory()["openings"]
        self.entries_before, self.records_before = len(lab.entries()), self._records()

    def reset(self):
        shutil.rmtree(self.root)
        shutil.copytree(self.saved, self.root)

    def ended_unbroken(self):
        """Note how things stand after a play with no fault."""
        self.logged, self.memory = self.new_entries(), self._memory()
        self.outputs = self._outputs()
        assert self._released() == bool(self.scene.shows or self.scene.verb == "run")
        self.answers = self._answers()
        standings = {value for path, value in self.answers.items() if path.endswith("/standing")}
        assert standings <= {"confirmatory"}

    def new_entries(self):
        return Counter(entry["kind"] for entry in self.lab.entries()[self.entries_before :])

    def assert_sound(self):
        """Check what a fault left, type the command again, and compare with the unbroken play."""
        lab, scene = self.lab, self.scene
        assert self.acknowledged.items() <= self._evidence().items()
        if lab.entries() and scene.verb not in REPAIRS:
            lab("verify", "--registry-only")
        if self._released():
            assert self._records() > self.records_before
            assert self._memory()["openings"] > self.remembered_before
        lab(*self.words, expect=3 if self._is_done() else scene.status)

        logged = self.new_entries()
        assert logged >= self.logged
        assert logged.keys() == self.logged.keys()
        assert (logged - self.logged).keys() <= REPEATABLE
        assert self._memory() >= self.memory
        assert self._outputs() == self.outputs
        assert not list(self.state.glob("work/*"))
        assert self._answers() == self.answers

    def _is_done(self):
        """Whether the command did what it refuses to do twice."""
        if self.scene.verb == "seal":
            return (self.lab.folder / self.words[-1]).exists()
        final = next((FINAL[word] for word in self.words if word in FINAL), None)
        return bool(self.new_entries()[final]) and "--unattended" not in self.words

    def _evidence(self):
        return {k: v for k, v in snapshot(self.lab.registry).items() if "/" in k}

    def _released(self):
        shown = self.lab.folder.glob(self.scene.shows) if self.scene.shows else ()
        return (self.root / EVALUATED).exists() or any(path.is_file() for path in shown)

    def _records(self):
        """Count the openings in the log, and the releases that only the state folder holds."""
        return len(self.lab.entries("opening")) + len([*self.state.glob("openings/rehearsals/*")])

    def _memory(self):
        files = (path for top in MEMORY for path in (self.state / top).rglob("*") if path.is_file())
        return Counter(path.relative_to(self.state).parts[0] for path in files)

    def _outputs(self):
        """Return the files that the command wrote for the user. Only tables have equal bytes."""
        files = snapshot(self.lab.folder / "out").items()
        return {n: n.endswith(".csv") and c for n, c in files if not Path(n).name.startswith(".")}

    def _answers(self):
        if not self.lab.entries():
            return {}
        self.lab("verify")
        return dict(leaves([self.lab(*line.split(), "--json").json for line in self.scene.then]))


def leaves(value, path=""):
    """Yield each value inside a JSON document with its path, so that a failure names it."""
    if value and isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in OF_ONE_RUN:
                yield from leaves(inner, f"{path}/{key}")
    else:
        yield path, value
