"""Make this folder's fixtures with the checked-out code, as ../README.md describes.

The data is synthetic and seeded. Keys, nonces and times are new on each run, so once the
release is out, never run it again: what that stored is the point of the fixtures.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from released.harness import RELEASES
from released.making import (
    ANALYSIS,
    BUILD,
    CUSTODIAN,
    DAY,
    DETECTORS,
    EVENTS,
    KEY,
    START,
    TRUST,
    WEEK,
    Project,
    building,
    command,
    csv,
    errors,
    forecast,
    save,
    stamp,
    walk,
    write_alarms,
)

import foreseal

HERE = Path(__file__).resolve().parent
VERSION = "0.2.0"


def clocked(here, now, key=None):
    """Return the project at another time. Only the Python API takes a clock."""
    return foreseal.Project(
        here.folder / "registry",
        state=BUILD / "state",
        key=key and here.folder / key,
        clock=lambda: now,
        notify=lambda message: None,
    )


# Users' own code

CODEBOOK = """\
rows = { min = 50, max = 55 }
codebook = [{ name = "new", type = "number" }, { name = "old", type = "number" }]
"""


def make_signed(server, fingerprint):
    """Every entry is signed. It has a pinned folder, seals, later data, timestamps and a merge."""
    here = Project("signed", "--key", KEY)
    here.write("analysis.py", ANALYSIS)
    here.write("protocol.md", "# Protocol\n\nA sign test on synthetic errors.\n")
    for site in ("north", "south"):
        here.write(f"sites/site={site}/errors.csv", errors(site))
    here.write("sites.py", SITES)
    folder = {
        "outcomes": "sites",
        "program": 'command = ["python", "sites.py"]',
        "more": f'document = "protocol.md"\naccess = {{ open = ["{fingerprint}"] }}',
    }

    def trial(**changes):
        return command("trial", **folder, **changes).replace("code = [", 'code = ["sites.py", ')

    here.register("trial", trial())
    here.register("trial", trial(version="1.1.0", alpha=0.01), "--reason", "A stricter alpha.")
    here("stamp", "--server", server, "--key", KEY)
    here("copy", BUILD / "laptop")
    here("note", "trial", "Written at the office.", "--key", KEY)
    deviation = ("note", "trial", "Run on a train.", "--deviation", "--date", "2020-05-01")
    deviation += ("--planned", "At the office.", "--why", "It was shut.", "--key", KEY)
    here(*deviation, "--registry", BUILD / "laptop", state=BUILD / "laptop-state")
    here("reconcile", BUILD / "laptop", "--key", KEY)
    here("run", "trial")
    receipt = here("receipt").strip()

    function = 'function = "analysis:analyse"'
    for study in ("sealed", "sealed-unrun"):
        here.write(f"{study}.csv", errors(study))
        here.write(f"{study}.toml", command(study, program=function))
        here("seal", f"{study}.toml", "--to", f"{CUSTODIAN}.pub", "-o", f"{study}.seal.json")
        (here.folder / f"{study}.csv").unlink()
        here.register(study, command(study, program=function, outcomes=f"{study}.seal.json"))
    here("run", "sealed", "--identity", CUSTODIAN, "--key", CUSTODIAN)

    # Its sample comes after the plan, and is larger than planned.
    here.register("later", command("later", more='timing = "prospective"') + CODEBOOK)
    here.write("later.csv", errors("later"))
    here("note", "later", "Five more came than were invited.", "--deviation")
    here("vintage", "later")
    here("stamp", "--server", server, "--key", KEY)

    here.bundle("trial", ["--data", "sites", "--run-code"])
    here.bundle("trial", [*TRUST, "--receipt", receipt, "--run-code"], with_data=True)
    here.bundle("sealed", ["--identity", CUSTODIAN, "--run-code"], with_data=True)
    here.bundle("later", TRUST)
    here.asked = [["verify", *TRUST, "--receipt", receipt], ["diff", "trial"]]
    here.onward = {
        "later": {"options": ["--key", KEY], "audit": [*TRUST, "--run-code"]},
        "sealed-unrun": {
            "options": ["--key", KEY, "--identity", CUSTODIAN],
            "audit": ["--identity", CUSTODIAN, "--run-code"],
        },
    }
    return here


SITES = """\
import json

from analysis import sign_test

with open("result.json", "w") as result:
    json.dump(sign_test("sites/site=north/errors.csv"), result)
"""


def make_mishaps():
    """Each way in which a study fails, loses its standing, or has a caution."""
    here = Project("mishaps")
    here.write("analysis.py", ANALYSIS)
    for study in ("mended", "crashed", "looked", "lost"):
        here.write(f"{study}.csv", errors(study))

    # Its first opening cannot be pushed, its second fails blind, and its third has a result.
    absent = 'command = ["python", "analysis.py", "absent.csv"]'
    here.register("mended", command("mended", program=absent))
    fail_to_push(here, "mended")
    here("run", "mended", expect=4)
    here.register("mended", command("mended", version="1.0.1"), "--reason", "The right file.")
    here("run", "mended")
    follow_up = command("follow-up", outcomes="mended.csv").replace(
        'follow-up"\noutc', 'mended"\noutc'
    )
    here.register("follow-up", f'follows = "mended"\n{follow_up}')
    here("run", "follow-up", "--yes")

    here.register("crashed", command("crashed", program=absent))
    here("run", "crashed", expect=4)
    here("export", "crashed", "-o", BUILD / "logs", "--yes")
    here("run", "crashed", "--exploratory", "--yes", expect=4)

    here.register("looked", command("looked"))
    here("look", "The table was open in an editor.", "--study", "looked", "--yes")
    here("run", "looked", "--exploratory", "--yes")

    # Only the state folder knows that the other registry opened this.
    here.write("imported.csv", errors("sealed"))
    here.register("imported", command("imported"), "--yes", "--exploratory")

    # One column is that of a study that was run.
    rows = zip(errors("mended").split()[1:], errors("alike").split()[1:], strict=True)
    here.write("alike.csv", csv("new,old", ((a.split(",")[0], b.split(",")[1]) for a, b in rows)))
    here.register("alike", command("alike"), "--distinct", "Another laboratory measured it.")

    clocked(here, datetime(2200, 1, 1, tzinfo=UTC)).note("alike", "From a laptop that is fast.")
    here("recover", "--clock", "The laptop's clock was wrong.")

    here.register("lost", command("lost"))
    here("share", "lost", "--yes")
    here("note", "lost", "No copy of this is kept.", state=BUILD / "colleague-state")
    note = json.loads(here("log", "--json"))["entries"][-1]["note"]
    next(here.folder.glob(f"registry/objects/*/{note}.json")).unlink()
    here("recover", "--accept-loss", "A colleague's disk failed.")
    for study in ("mended", "crashed", "looked"):
        here.bundle(study)
    here.onward = {"alike": {"audit": ["--run-code"]}}
    return here


def fail_to_push(here, study):
    """Run with a git remote that takes no commit, and then drop git again."""
    remote = BUILD / "remote.git"
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    for line in (
        "init -b main",
        "config user.name nobody",
        "config user.email nobody@example.org",
        "add --all",
        "commit -m plan",
        f"init --bare {remote}",
        f"remote add origin {remote}",
        "push -u origin main",
        f"-C {remote} config receive.maxInputSize 1",
    ):
        subprocess.run(["git", *line.split()], cwd=here.folder, check=True, capture_output=True)
    here("run", study, "--push", expect=3)
    shutil.rmtree(here.folder / ".git")


# A hub

HUB = """\
study = "hub"
version = "{version}"

[protocol]
title = "Does the ensemble beat the baseline?"
evaluator = "forecast"
timing = "prospective"
origins = {{ first = 2021-01-02, last = 2021-04-17, every = "1w" }}
horizons = ["1w"]
series = ["06", "25"]
quantiles = {levels}
primary = "wis"
provenance = "none"
deadline = "0d"
max_cancelled_rounds = 1
cutoff_schedule = [2021-02-19, 2021-03-19, 2021-05-07]
hub = {{ target = "admissions" }}
bootstrap = {{ block = 2, replicates = 200, seed = 1 }}
decision = {{ min_pairs = 10, min_blocks = 5, multiplicity = "gatekeeping" }}

[candidates]
models = ["ensemble"]
comparators = ["baseline"]
participants = "open"
grace = {{ ensemble = "1d", baseline = "1d" }}
keys = {{ ensemble = ["{fingerprint}"] }}

[family]
metrics = ["wis"]

[vintage]
source = "synthetic admissions in two states"
outcomes = ["truth.csv"]
"""


def make_hub(fingerprint):
    """An open hub with two of three cutoffs run, teams' keys, changed rounds and an amendment."""
    here, draw = Project("hub"), random.Random("hub")
    first, places = datetime(2021, 1, 2, tzinfo=UTC), {"06": 300, "25": 100}
    levels, team = [0.1, 0.25, 0.5, 0.75, 0.9], CUSTODIAN
    published = [
        (place, first + week * WEEK, round(level + 5 * week + draw.gauss(0, 2), 3))
        for week in range(17)
        for place, level in places.items()
    ]

    def at(week, key=KEY):
        return clocked(here, first + week * WEEK - DAY, key)

    def register(version, levels, **options):
        text = HUB.format(version=version, levels=levels, fingerprint=fingerprint)
        at(0).register(here.folder / here.write("hub.toml", text), **options)

    def truth(week):
        known = [(s, time.date(), y) for s, time, y in published if time < first + week * WEEK]
        return csv("series,time,value", known)

    def forecasts(model, weeks):
        """Write a model's folder with just these weeks."""
        shutil.rmtree(here.folder / "model-output" / model, ignore_errors=True)
        miss = {"ensemble": 4, "baseline": -6, "team": 9}[model]
        for week in weeks:
            origin = (first + week * WEEK).date()
            rows = [
                (origin, "admissions", 1, place, "quantile", q, level + 5 * week + miss + 10 * q)
                for place, level in places.items()
                for q in levels
            ]
            header = "reference_date,target,horizon,location,output_type,output_type_id,value"
            here.write(f"model-output/{model}/{origin}-{model}.csv", csv(header, rows))
        return here.folder / "model-output" / model

    register("1.0.0", levels)
    at(0).submit("hub", *(forecasts(model, range(8)) for model in ("ensemble", "baseline")))
    at(0, team).submit("hub", forecasts("team", range(4)))
    register("1.1.0", levels[::2], reason="Three quantiles are enough.", yes=True)
    at(2).round("hub", "2021-01-23", deadline="2021-01-24", reason="A holiday.")
    at(2).round("hub", "2021-01-30", cancel=True, reason="No data that week.", yes=True)
    # The forecast for week 5 is late, and must stay so at every later cutoff.
    at(6).submit("hub", forecasts("team", range(5, 16)), take_over="The team lost its key.")
    for week in (7, 11):
        here.write("truth.csv", truth(week))
        at(week).run("hub", yes=True)
        if week == 7:
            later = (forecasts(model, range(8, 16)) for model in ("ensemble", "baseline"))
            at(week).submit("hub", *later)
    shutil.rmtree(here.folder / "model-output")
    here.bundle("hub", ["--signers", "../keys/allowed_signers"], with_data=True)
    here.write("later/truth.csv", truth(17))
    here.asked = [["revisions", "hub"]]
    here.onward = {"hub": {"arrives": {"truth.csv": "later/truth.csv"}, "options": ["--key", KEY]}}
    return here


# Holdouts for the built-in evaluators

ITEMS = """\
study = "{study}"
version = "1.0.0"

[protocol]
title = "Is the new model right more often?"
evaluator = "items"
{protocol}
bootstrap = {{ replicates = 200, seed = 1 }}

[candidates]
models = ["new"]
comparators = ["old"]

[family]
{family}

[vintage]
source = "synthetic {study}"
outcomes = ["{study}.csv"]
{vintage}
"""


def write_items(here):
    """Register labels with a training side, and per-item scores in clusters and subgroups."""
    draw = random.Random("items")
    labels = [(f"q{n}", draw.randrange(2), "train" if n < 60 else "test") for n in range(180)]
    here.write("labels.csv", csv("item,label,split", labels))
    rows = [
        (model, item, f"{0.5 + skill * (label - 0.5) + draw.uniform(-0.3, 0.3):.3f}")
        for model, skill in (("new", 0.38), ("old", 0.1))
        for item, label, _ in labels[60:]
    ]
    labelled = ITEMS.format(
        study="labels",
        protocol='task = "binary"\nprimary = "accuracy"',
        family='metrics = ["accuracy", "roc_auc"]',
        vintage='split = { train = ["train"], test = ["test"] }',
    )
    here.register("labels", labelled)
    here("training", "labels", "-o", BUILD / "training.csv")
    here("submit", "labels", here.write("labels-predictions.csv", csv("model,item,score", rows)))

    rows = [
        (model, f"e{n}", ("law", "art")[n % 2], f"{draw.gauss(mean, 1):.4f}")
        for model, mean in (("new", 0.6), ("old", 0))
        for n in range(80)
    ]
    here.write("scores.csv", csv("model,item,subject,score", rows))
    scored = ITEMS.format(
        study="scores",
        protocol='task = "scores"\nprimary = "score"\nbetter = "higher"\n'
        'decision = { claim = "no_worse", margin = 0.1 }',
        family='metrics = ["score"]\nsubgroups = ["subject"]',
        vintage="",
    )
    here.register("scores", scored)


def write_panel(here):
    """Register series that end on different days, each forecast from one day before its end."""
    draw, walks = (
        random.Random("panel"),
        {f"s{n}": walk(f"panel {n}", 12 + n % 5) for n in range(30)},
    )
    rows = [(s, stamp(START + n * DAY), y) for s, ys in walks.items() for n, y in enumerate(ys)]
    here.write("panel.csv", csv("series,time,value", rows))
    dated = 'origins = { first = 2020-02-10, last = 2020-03-20, every = "1d" }'
    text = forecast("panel", 'step = "1d"').replace(dated, "origins = { from_end = 1 }")
    here.register("panel", text.replace("block = 2", 'over = "series"'))
    rows = [
        (s, stamp(START + (len(ys) - 1) * DAY), f"{ys[-1] + draw.gauss(0, 0.3):.4f}")
        for s, ys in walks.items()
    ]
    here("submit", "panel", here.write("panel-predictions.csv", csv("unique_id,ds,new", rows)))


def write_events(here):
    """Register a pinned detector against submitted scores."""
    times, scores = write_alarms(here, "alarms")
    here.write("detectors.py", DETECTORS)
    here.write("signal.csv", csv("time,signal", zip(times, scores["new"], strict=True)))
    candidates = """code = ["detectors.py"]
features = { files = ["signal.csv"] }
detectors.new = { function = "detectors:centred", features = ["signal"] }"""
    here.register("alarms", EVENTS.format(study="alarms", candidates=candidates))
    rows = [("old", *row) for row in zip(times, scores["old"], strict=True)]
    here("submit", "alarms", here.write("alarms-scores.csv", csv("model,time,score", rows)))


def make_holdouts():
    here = Project("holdouts")
    write_items(here)
    write_panel(here)
    write_events(here)
    task = '[[tasks]]\nstudy = "panel"\ntier = "static"\ntrack = "final"\n'
    here("benchmark", here.write("manifest.toml", f'benchmark = "walks"\n{task}'))
    for study in ("labels", "panel", "alarms"):
        here("run", study)
    here.bundle("labels", with_data=True)
    here.bundle("panel", [], ["--data", "panel.csv"])
    here.bundle("panel", with_data=True)
    here.bundle("alarms", ["--run-code"], with_data=True)
    here.asked = [["leaderboard", "walks"]]
    here.onward = {"scores": {}}
    return here


def make_upgraded():
    """The season of format 1, whose third cutoff is run with this release."""
    here = Project("upgraded")
    old = RELEASES[0].unpack("season", BUILD / "old")
    shutil.copytree(
        old.folder, here.folder, ignore=lambda *_: ["bundles", "tables"], dirs_exist_ok=True
    )
    # Of the old state folder, a bundle needs only the copies of the earlier vintages.
    named = "".join(path.read_text() for path in old.folder.glob("registry/objects/*/*"))
    for copy in (path for path in old.state.glob("data/*/*") if path.name in named):
        (folder := BUILD / "state/data" / copy.parent.name).mkdir(exist_ok=True)
        shutil.copy(copy, folder)
    now = datetime(2021, 4, 2, tzinfo=UTC)
    header, *rows = (here.folder / "later/truth.csv").read_text().splitlines()
    here.write("truth.csv", csv(header, ([r] for r in rows if r.split(",")[-1] <= stamp(now))))
    clocked(here, now).run("season", yes=True)
    here.bundle("season", with_data=True)
    here.onward = {"season": {"arrives": {"truth.csv": "later/truth.csv"}}}
    return here


def main():
    if foreseal.__version__.partition(".dev")[0] != VERSION:
        sys.exit(f"These are the fixtures of {VERSION}, which no other version may make.")
    with building() as (server, fingerprint):
        signed = make_signed(server, fingerprint)
        projects = [signed, make_mishaps(), make_hub(fingerprint), make_holdouts(), make_upgraded()]
        # No registry is told of this one, so only the state folder can remember it.
        signed("rehearse", "later.toml", signed.write("practice.csv", errors("practice")))
        save(HERE, projects, "--result", "latest")


if __name__ == "__main__":
    main()
