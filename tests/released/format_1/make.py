"""Make this folder's fixtures: `PYTHONPATH=tests python make.py`, with 0.1.0 installed.

The data is synthetic and seeded. Keys, nonces and times are new on each run, so never run it
over fixtures that were committed: what the release stored then is the point of them.
"""

import json
import random
import sys
from datetime import UTC, datetime
from pathlib import Path

from released.making import (
    ANALYSIS,
    BLIND,
    BUILD,
    CUSTODIAN,
    DAY,
    DETECTORS,
    EVENTS,
    KEY,
    LEVELS,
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
    write_walks,
)

import foreseal

HERE = Path(__file__).resolve().parent


def make_signed(server, fingerprint):
    """Every entry is signed. It has timestamps, seals, an amendment, notes and a merge."""
    here = Project("signed", "--key", KEY)
    here.write("analysis.py", ANALYSIS)
    here.write("protocol.md", "# Protocol\n\nA sign test on synthetic errors.\n")
    here.write("trial.csv", errors("trial"))
    more = f'document = "protocol.md"\naccess = {{ open = ["{fingerprint}"] }}'
    here.register("trial", command("trial", more=more))
    here("rehearse", "trial.toml", here.write("stand-in.csv", errors("stand-in")))
    amended = command("trial", version="1.1.0", alpha=0.01, more=more)
    here.register("trial", amended, "--reason", "A stricter alpha.")
    here("stamp", "--server", server, "--key", KEY)
    here("copy", BUILD / "laptop")
    here("note", "trial", "Written at the office.", "--key", KEY)
    deviation = ("note", "trial", "Written on the train.", "--deviation", "--date", "2020-05-01")
    here(*deviation, "--key", KEY, "--registry", BUILD / "laptop", state=BUILD / "laptop-state")
    here("reconcile", BUILD / "laptop", "--key", KEY)
    here("run", "trial")
    receipt = here("receipt").strip()
    here("run", "trial", "--exploratory", "--yes")
    here.bundle("trial", [], ["--data", "trial.csv", "--run-code"])
    here.bundle("trial", [*TRUST, "--receipt", receipt, "--run-code"], with_data=True)

    for study in ("sealed", "sealed-unrun"):
        function = 'function = "analysis:analyse"'
        here.write(f"{study}.csv", errors(study))
        here.write(f"{study}.toml", command(study, program=function))
        here("seal", f"{study}.toml", "--to", f"{CUSTODIAN}.pub", "-o", f"{study}.seal.json")
        (here.folder / f"{study}.csv").unlink()
        here.register(study, command(study, program=function, outcomes=f"{study}.seal.json"))
    here("run", "sealed", "--identity", CUSTODIAN, "--key", CUSTODIAN)
    here.bundle("sealed", [], ["--identity", CUSTODIAN, "--run-code"], with_data=True)

    here.write("command-unrun.csv", errors("command-unrun"))
    here.register("command-unrun", command("command-unrun"))
    here("stamp", "--server", server, "--key", KEY)
    here.bundle("command-unrun", TRUST)
    here.asked = [["verify", *TRUST, "--receipt", receipt], ["diff", "trial"]]
    here.onward = {
        "command-unrun": {"options": ["--key", KEY], "audit": [*TRUST, "--run-code"]},
        "sealed-unrun": {
            "options": ["--key", KEY, "--identity", CUSTODIAN],
            "audit": ["--identity", CUSTODIAN, "--run-code"],
        },
    }
    return here


def make_mishaps():
    """Each way in which a study loses its standing."""
    here = Project("mishaps")
    here.write("analysis.py", ANALYSIS)
    for study in ("superseded", "crashed", "looked", "lost"):
        here.write(f"{study}.csv", errors(study))
    here.register("superseded", command("superseded"))
    here("run", "superseded")
    looser = command("superseded", version="2.0.0", alpha=0.1)
    here.register("superseded", looser, "--reason", "A looser alpha.", "--yes")
    here("run", "superseded", "--exploratory", "--yes")

    absent = 'command = ["python", "analysis.py", "absent.csv"]'
    here.register("crashed", command("crashed", program=absent))
    here("run", "crashed", expect=4)

    here.register("looked", command("looked"))
    here("look", "The table was open in an editor.", "--study", "looked")
    here("run", "looked", "--exploratory", "--yes")

    # Both were seen in the other registry, which only the state folder knows.
    here.write("imported.csv", errors("trial"))
    here.write("rehearsed.csv", errors("stand-in"))
    for study in ("imported", "rehearsed"):
        here.register(study, command(study), "--yes")
    here("run", "imported", "--exploratory", "--yes")

    here.register("lost", command("lost"))
    here("run", "lost")
    here("note", "lost", "No copy of this is kept.", state=BUILD / "colleague-state")
    note = json.loads(here("log", "--json"))["entries"][-1]["note"]
    next(here.folder.glob(f"registry/objects/*/{note}.json")).unlink()
    here("recover", "--accept-loss", "A colleague's disk failed.")
    for study in ("superseded", "crashed", "looked", "imported", "lost"):
        here.bundle(study)
    here.asked = [["show", "superseded@1.0.0"]]
    return here


def make_forecasts():
    here = Project("forecasts")
    predictions = write_walks(here, "quantiles", ("a", "b"), (1, 2), quantiles=True)
    days = ((stamp(START + n * DAY), ("even", "odd")[n % 2]) for n in range(40, 80))
    here.write("days.csv", csv("origin_at,day", days))
    protocol = f"""{LEVELS}
scale = "log_return"
walk_forward = {{ train_from = 2020-01-01, fold = "20d", choices = ["ar1", "drift_7d"] }}
decision = {{ min_pairs = 10, max_horizon_regression = 0.1 }}"""
    family = """metrics = ["absolute_error"]
strata = { day = ["even", "odd"] }
membership = "days.csv"
"""
    candidates = 'comparators = ["persistence", "best_simple"]'
    here.register("quantiles", forecast("quantiles", protocol, candidates, family, '["1d", "2d"]'))
    here("training", "quantiles", "-o", BUILD / "training.csv")
    here("submit", "quantiles", predictions)

    # Each value is first released a day late and too low, and corrected a week later.
    predictions = write_walks(here, "revised")
    releases = [
        ("a", stamp(START + n * DAY), f"{value - gap:.5f}", stamp(START + (n + lag) * DAY))
        for n, value in enumerate(walk("revised a"))
        for gap, lag in ((0.3, 1), (0, 8))
    ]
    here.write("revised.csv", csv("series,time,value,available_at", releases))
    here.register("revised", forecast("revised", "cutoff_schedule = [2020-03-01, 2020-04-01]"))
    here("submit", "revised", predictions)

    write_walks(here, "blind")
    (here.folder / "blind-predictions.csv").unlink()
    here.write("model.py", BLIND)
    pinned = 'comparators = ["persistence"]\nfunctions = { new = "model:predict" }'
    here.register("blind", forecast("blind", LEVELS, f'{pinned}\ncode = ["model.py"]'))

    tasks = "".join(
        f'\n[[tasks]]\nstudy = "{study}"\ntier = "static"\ntrack = "{track}"\n'
        for study, track in (("quantiles", "final"), ("revised", "revised"), ("blind", "final"))
    )
    here("benchmark", here.write("manifest.toml", f'benchmark = "walks"\n{tasks}'))
    for study in ("quantiles", "revised", "blind"):
        here("run", study)
    here.bundle("quantiles", [], ["--data", "quantiles.csv", "--data", "days.csv"])
    here.bundle("quantiles", with_data=True)
    here.bundle("revised", with_data=True)
    here.bundle("blind", [], ["--run-code"], with_data=True)

    predictions = write_walks(here, "points")
    here.register("points", forecast("points"))
    here("submit", "points", predictions)
    here("run", "points")
    lines = (here.folder / predictions).read_text().splitlines()
    second = csv(lines[0], [(line.rpartition(",")[0], 150) for line in lines[1:6]])
    here("submit", "points", here.write("afterthought.csv", second), "--exploratory")
    here("run", "points", "--exploratory", "--yes")
    here.bundle("points", with_data=True)

    predictions = write_walks(here, "forecast-unrun")
    here.register("forecast-unrun", forecast("forecast-unrun"))
    here("submit", "forecast-unrun", predictions)
    here.bundle("forecast-unrun")
    here.asked = [["leaderboard", "walks"]]
    here.onward = {"forecast-unrun": {}}
    return here


SEASON = """\
study = "season"
version = "1.0.0"

[protocol]
title = "Does the team beat the baseline?"
evaluator = "forecast"
timing = "prospective"
origins = { first = 2021-01-02, last = 2021-04-17, every = "1w" }
horizons = ["1w"]
series = ["06"]
quantiles = [0.1, 0.5, 0.9]
primary = "wis"
provenance = "none"
deadline = "0d"
revisions = "first"
cutoff_schedule = [2021-02-05, 2021-03-05, 2021-04-02, 2021-05-07]
hub = { target = "admissions" }
bootstrap = { block = 2, replicates = 200, seed = 1 }
decision = { min_pairs = 10, min_blocks = 5 }

[candidates]
models = ["team"]
comparators = ["baseline"]

[family]
metrics = ["wis"]

[vintage]
source = "synthetic admissions"
outcomes = ["truth.csv"]
"""


def make_season():
    """A hub with two of four cutoffs run. Only the Python API can supply the clock it needs."""
    here, draw = Project("season"), random.Random("season")
    first = datetime(2021, 1, 2, tzinfo=UTC)
    now = first - WEEK
    project = foreseal.Project(
        here.folder / "registry", state=BUILD / "state", clock=lambda: now, notify=print
    )
    project.register(here.folder / here.write("season.toml", SEASON))
    values = [round(100 + 5 * week + draw.gauss(0, 2), 3) for week in range(18)]
    releases = [
        ("06", (first + week * WEEK).date(), round(value - gap, 3), first + week * WEEK + lag * DAY)
        for week, value in enumerate(values)
        for gap, lag in ((2, 4), (0, 11))
    ]

    def truth(by, rows=releases):
        known = [(*row[:3], stamp(row[3])) for row in rows if row[3] <= by]
        return csv("series,time,value,available_at", known)

    def forecasts(model, week):
        origin, ahead = first + week * WEEK, {"team": 3, "baseline": -6}[model]
        keys = origin.date(), "admissions", 1, (origin + WEEK).date(), "06", "quantile"
        levels = ((0.1, -4), (0.5, 0), (0.9, 4))
        rows = [(*keys, level, 100 + 5 * week + ahead + gap) for level, gap in levels]
        header = "reference_date,target,horizon,target_end_date,location,"
        name = f"model-output/{model}/{origin.date()}-{model}.csv"
        here.write(name, csv(f"{header}output_type,output_type_id,value", rows))

    for week in range(10):
        now = first + week * WEEK - DAY
        # The last call also logs the weeks to come, so that finishing needs no clock.
        for coming in range(week, 16 if week == 9 else week + 1):
            forecasts("baseline", coming)
            if coming != 1:
                forecasts("team", coming)
        if week == 3:
            # This one is late, and must stay so at every later cutoff.
            forecasts("team", 1)
        project.submit("season", here.folder / "model-output")
        if week in (5, 9):
            here.write("truth.csv", truth(now))
            project.run("season")
    here.bundle("season", with_data=True)
    end = datetime(2021, 5, 7, tzinfo=UTC)
    here.write("later/truth.csv", truth(end))
    here.write("later/revisions-alone.csv", truth(end, releases[1::2]))
    here.asked = [["revisions", "season"]]
    here.onward = {
        "season": {"arrives": {"truth.csv": "later/truth.csv"}},
        "season without first releases": {
            "study": "season",
            "arrives": {"truth.csv": "later/revisions-alone.csv"},
            "options": ["--yes"],
        },
    }
    return here


def make_events():
    here = Project("events")
    for study in ("alarms", "detector", "events-unrun"):
        (times, scores), candidates = write_alarms(here, study), ""
        if study == "detector":
            here.write("detectors.py", DETECTORS)
            here.write("signal.csv", csv("time,signal", zip(times, scores.pop("new"), strict=True)))
            candidates = """code = ["detectors.py"]
features = { files = ["signal.csv"] }
detectors.new = { function = "detectors:centred", features = ["signal"] }"""
        rows = [(m, *row) for m, own in scores.items() for row in zip(times, own, strict=True)]
        here.register(study, EVENTS.format(study=study, candidates=candidates))
        here("training", study, "-o", BUILD / f"{study}-training.csv")
        here("submit", study, here.write(f"{study}-scores.csv", csv("model,time,score", rows)))
    here("run", "alarms")
    here("run", "detector")
    here.bundle("alarms", [], ["--data", "alarms.csv"])
    here.bundle("alarms", with_data=True)
    here.bundle("detector", [], ["--run-code"], with_data=True)
    here.bundle("events-unrun")
    here.onward = {"events-unrun": {}}
    return here


def main():
    if any(HERE.glob("*.tar.xz")):
        sys.exit("This folder has its fixtures.")
    with building() as (server, fingerprint):
        signed = make_signed(server, fingerprint)
        projects = [signed, make_mishaps(), make_forecasts(), make_season(), make_events()]
        # No registry is told of this one, so only the state folder can remember it.
        signed("rehearse", "command-unrun.toml", signed.write("practice.csv", errors("practice")))
        save(HERE, projects)


if __name__ == "__main__":
    main()
