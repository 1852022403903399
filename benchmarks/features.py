"""Each feature that no other timing covers, at a moderate size and at ten times that.

The data is synthetic. A feature writes its files and returns its steps, which are timed as commands
and, at the moderate size, as calls too. `python -m benchmarks.features [NAME ...]` times only some.
"""

import contextlib
import json
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import foreseal
from benchmarks import hub, items
from benchmarks.harness import FORESEAL, QUICK, report, scratch, time_call, time_process

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

MODELS = [f"model{number}" for number in range(5)]
CHECK, REGISTER = "check study.json", "register study.json"
SUBMIT, RUN, REPORT = "submit models predictions", "run models", "report models -o page.html"
CALLS = {
    "init draft.toml --from logs": lambda p: foreseal.draft("draft.toml", "logs"),
    "init season.toml --hub .": lambda p: foreseal.draft_hub("season.toml", "."),
    "submit hub model-output --dry-run": lambda p: p.dry_run("hub", "model-output"),
}
"""The steps whose call is not the command's words as arguments."""


def write_study(protocol, family, vintage, models=MODELS, name="models", file="study.json"):
    study = {
        "study": name,
        "version": "1",
        "protocol": {"title": "Benchmark"} | protocol,
        "candidates": {"models": models[1:], "comparators": models[:1]},
        "family": family,
        "vintage": {"source": name, "outcomes": ["outcomes.csv"]} | vintage,
    }
    Path(file).write_text(json.dumps(study, default=str))


def write_tables(outcomes, predictions):
    outcomes.write_csv("outcomes.csv")
    Path("predictions").mkdir()
    predictions.write_csv("predictions/all.csv")


def inspect_logs(rng, size, suffix):
    """Write two models' logs, whose samples take about 10 kB, as with one call to a model."""
    Path("logs").mkdir()
    events = [{"event": "model", "input": [{"role": "user", "content": 'A "word".\n' * 20}]}] * 25
    for model in MODELS[:2]:
        header = {"version": 2, "status": "success", "eval": {"task": "quiz", "model": model}}
        samples = [
            {"id": number, "epoch": 1, "input": f"Question {number}", "target": "A"}
            | {"scores": {"match": {"value": grade}}, "events": "EVENTS"}
            for number, grade in enumerate(rng.choice(["C", "I"], size).tolist())
        ]
        if suffix == "json":
            text = json.dumps(header | {"samples": samples}, indent=2)
            nested = json.dumps(events, indent=2).replace("\n", "\n      ")
            Path(f"logs/{model}.json").write_text(text.replace('"EVENTS"', nested))
            continue
        with zipfile.ZipFile(f"logs/{model}.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
            archive.writestr("header.json", json.dumps(header))
            nested = json.dumps(events)
            for sample in samples:
                text = json.dumps(sample).replace('"EVENTS"', nested)
                archive.writestr(f"samples/{sample['id']}_epoch_1.json", text)
    protocol = {"task": "scores", "better": "higher"}
    items.write_study(Path(), MODELS[:2], protocol, {"metrics": ["score"]}, "logs")
    return ["init draft.toml --from logs", REGISTER, RUN]


def inspect_json(rng, size):
    return inspect_logs(rng, size, "json")


def inspect_eval(rng, size):
    return inspect_logs(rng, size, "eval")


def clustered_scores(rng, size):
    """Write three repeats of items in clusters of ten, in 57 subjects."""
    cluster = np.arange(size) // 10
    shared = {"cluster": cluster, "subject": cluster % 57}
    pl.concat(
        items.long("score", rng.integers(0, 2, (5, size)), repeat=repeat, **shared)
        for repeat in range(3)
    ).write_csv("outcomes.csv")
    family = {"metrics": ["score", "pass@2"], "subgroups": ["subject"]}
    items.write_study(Path(), MODELS, {"task": "scores", "better": "higher"}, family)
    return [REGISTER, RUN, REPORT]


def clustered_rankings(rng, size):
    """Write a binary task in clusters of ten, with both areas tested in ten subjects."""
    labels, cluster = rng.integers(0, 2, size), np.arange(size) // 10
    write_tables(
        items.labelled(labels).with_columns(cluster=cluster, subject=cluster % 10),
        items.long("score", expit(2 * labels - 1 + rng.normal(size=(5, size)))),
    )
    family = {"metrics": ["roc_auc", "pr_auc"], "subgroups": ["subject"]}
    items.write_study(Path(), MODELS, {"task": "binary"}, family)
    return [REGISTER, SUBMIT, RUN]


def classes(rng, size):
    """Write probabilities of 20 classes, with metrics that are no means tested in ten subjects."""
    labels, names = rng.integers(0, 20, size), [f"p_{number}" for number in range(20)]
    chances = softmax(rng.normal(size=(5, size, 20)) + 2 * np.eye(20)[labels], axis=2)
    keys = items.long("label", np.tile(labels, (5, 1))).drop("label")
    write_tables(
        items.labelled(labels).with_columns(subject=np.arange(size) % 10),
        keys.hstack(pl.DataFrame(chances.reshape(-1, 20), names, orient="row")),
    )
    metrics = ["macro_f1", "mcc", "balanced_accuracy", "top_5_accuracy", "log_loss"]
    family = {"metrics": metrics, "subgroups": ["subject"]}
    items.write_study(Path(), MODELS, {"task": "multiclass", "classes": 20}, family)
    return [REGISTER, SUBMIT, RUN]


def event_series(rng, size):
    """Write series of 1,000 hours, each with its own training period and files of scores."""
    series, hour = np.indices((size, 1000)).reshape(2, -1)
    labels = (rng.random(size * 200) < 0.03).repeat(5)
    keys = pl.DataFrame({"series": series, "time": hour}).with_columns(
        series=pl.format("pump-{}", "series"),
        time=datetime(2020, 1, 1, tzinfo=UTC) + pl.duration(hours="time"),
    )
    keys.with_columns(label=labels.astype(np.int8)).write_csv("outcomes.csv")
    Path("predictions").mkdir()
    for model in MODELS[:3]:
        for (name,), rows in keys.with_columns(score=rng.normal(2 * labels)).group_by("series"):
            rows.write_csv(f"predictions/{model}_{name}.csv", float_precision=4)
    protocol = {
        "evaluator": "events",
        "step": "1h",
        "split": {"leading_share": 0.3},
        "bootstrap": {"over": "series", "seed": 1},
    }
    write_study(protocol, {"metrics": ["event_recall", "roc_auc"]}, {}, MODELS[:3])
    return [CHECK, REGISTER, SUBMIT, RUN]


def leaderboard(rng, size):
    """Register and run studies of five models on 200 items."""
    project, tasks = foreseal.Project("registry", notify=lambda message: None), []
    protocol = {"evaluator": "items", "task": "scores", "primary": "score", "better": "higher"}
    for name in (f"task{number}" for number in range(size)):
        scores = items.long("score", rng.random((5, 200)))
        scores.with_columns(item=name + pl.col("item").cast(str)).write_csv(f"{name}.csv")
        drawn = protocol | {"bootstrap": {"seed": 1}}
        write_study(drawn, {"metrics": ["score"]}, {"outcomes": [f"{name}.csv"]}, name=name)
        project.register("study.json")
        project.run(name)
        tasks.append({"study": name, "tier": "one", "track": name[-1]})
    Path("manifest.json").write_text(json.dumps({"benchmark": "all", "tasks": tasks}))
    project.benchmark("manifest.json", yes=True)
    return ["leaderboard all"]


def write_analysis(tests, vintage, **protocol):
    rows = {
        name: {"estimate": 3 + at % 7 / 7, "se": 1.01, "df": 99} for at, name in enumerate(tests)
    }
    Path("tests.json").write_text(json.dumps({"tests": rows}))
    Path("analysis.sh").write_text("cp tests.json result.json\n")
    protocol |= {
        "evaluator": "command",
        "command": ["sh", "analysis.sh"],
        "code": ["analysis.sh", "tests.json"],
        "decision": {"primary": tests[0], "better": "higher", "multiplicity": "gatekeeping"},
    }
    own = {name: {"claim": "no_worse", "margin": 1} for name in tests[1::2]}
    write_study(protocol, {"tests": tests, "hypotheses": own}, vintage, MODELS[:2])


def later_data(rng, size):
    """Write rows of ten columns that a codebook constrains."""
    columns = {f"x{number}": rng.random(size).round(4) for number in range(8)}
    codebook = [
        {"name": "id", "type": "string", "constraints": {"unique": True, "pattern": "P[0-9]{8}"}},
        {"name": "arm", "type": "string", "constraints": {"enum": ["a", "b"]}},
        *({"name": name, "type": "number", "constraints": {"maximum": 1}} for name in columns),
    ]
    write_analysis(["gain"], {"codebook": codebook, "rows": {"min": size}}, timing="prospective")
    yield from ("rehearse study.json", REGISTER)
    ids = "P" + pl.int_range(size).cast(str).str.zfill(8)
    pl.select(id=ids, arm=rng.choice(["a", "b"], size), **columns).write_csv("outcomes.csv")
    yield from ("vintage models", RUN)


def claims(rng, size):
    """Write an analysis of many tests, every second one with a margin."""
    write_analysis([f"test{number}" for number in range(size)], {})
    pl.DataFrame({"x": rng.random(100)}).write_csv("outcomes.csv")
    documents = [f"report models -o plan.{suffix}" for suffix in ("md", "docx", "pdf")]
    return [REGISTER, *documents, RUN, REPORT]


def hub_set_up(rng, size):
    """Write a past season of 50 models, and then a coming one."""

    def configure(first):
        rounds = [first + week * hub.WEEK for week in range(hub.WEEKS)]
        ids = {"reference_date": rounds, "target": ["admissions"], "horizon": [0, 1, 2, 3]}
        ids["location"] = [f"{number:03}" for number in range(size)]
        task = {
            "task_ids": {name: {"optional": values} for name, values in ids.items()},
            "output_type": {"quantile": {"output_type_id": {"required": hub.LEVELS}}},
        }
        due = {"relative_to": "reference_date", "start": -6, "end": -3}
        block = {"round_id": "reference_date", "model_tasks": [task], "submissions_due": due}
        Path("hub-config/tasks.json").write_text(json.dumps({"rounds": [block]}, default=str))

    hub.write_hub(Path(), size)
    for folder in ("hub-config", "target-data"):
        Path(folder).mkdir()
    truth = pl.read_csv("truth.csv", infer_schema=False)
    truth.columns = ["location", "date", "as_of", "observation"]
    truth.write_csv("target-data/time-series.csv")
    configure(hub.FIRST)
    yield from ("init season.toml --hub .", REGISTER, "submit hub model-output --dry-run")
    first = datetime.now(UTC).date() + 2 * hub.WEEK
    configure(first)
    foreseal.Project("registry").register(foreseal.draft_hub("next.toml", ".").path)
    yield f"round next {first} --reason Holiday --cancel"


def distribution(rng, size, kind, ids, values, primary, **settings):
    """Write 30 weeks of four horizons. `values` makes a prediction's, from draws for each id."""
    weeks = pl.Series([hub.FIRST + week * hub.WEEK for week in range(34)])
    week, place = np.indices((34, size)).reshape(2, -1)
    outcomes = {"time": weeks[week], "series": place, "value": rng.random(len(week))}
    if kind == "pmf":
        outcomes["value"] = rng.choice(ids, len(week))
    pl.DataFrame(outcomes).write_csv("outcomes.csv")
    week, place, horizon, at = np.indices((30, size, 4, len(ids))).reshape(4, -1)
    keys = {"reference_date": weeks[week], "location": place, "horizon": horizon}
    keys |= {"target": "cases", "output_type": kind, "output_type_id": pl.Series(ids)[at]}
    for model in MODELS:
        Path("predictions", model).mkdir(parents=True)
        drawn = values(rng.random((len(at) // len(ids), len(ids)))).ravel()
        for (origin,), rows in pl.DataFrame(keys | {"value": drawn}).group_by("reference_date"):
            rows.write_csv(f"predictions/{model}/{origin}-{model}.csv")
    protocol = {
        "evaluator": "forecast",
        "origins": {"first": weeks[0], "last": weeks[29], "every": "1w"},
        "horizons": ["0w", "1w", "2w", "3w"],
        "primary": primary,
        "provenance": "none",
        "hub": {"target": "cases"},
        "distribution": {"type": kind, **settings},
        "bootstrap": {"block": 4, "seed": 1},
    }
    write_study(protocol, {}, {})
    return [REGISTER, SUBMIT, RUN]


def pmf(rng, size):
    ids, chances = list("abcde"), lambda draws: softmax(draws, axis=1)
    return distribution(rng, size, "pmf", ids, chances, "rps", categories=ids, ordered=True)


def cdf(rng, size):
    ids = [step / 20 for step in range(1, 20)]
    return distribution(rng, size, "cdf", ids, np.sort, "rps", thresholds=ids)


def samples(rng, size):
    return distribution(rng, size, "sample", range(100), np.array, "crps", samples=100)


def calendar(rng, size, step, times, horizons, **settings):
    """Write forecasts of many series from the last 60 of `times` that have every horizon."""
    at, series = np.indices((len(times), size)).reshape(2, -1)
    outcomes = {"series": series, "time": times[at], "value": rng.normal(100, 5, len(at))}
    first = len(times) - 60 - horizons
    model, series, at, ahead = np.indices((2, size, 60, horizons)).reshape(4, -1)
    predictions = {"model": pl.Series(MODELS)[model], "series": series}
    predictions |= {"origin_at": times[first + at], "target_at": times[first + at + ahead + 1]}
    predictions["point"] = rng.normal(100, 1, len(at)).round(2)
    write_tables(pl.DataFrame(outcomes), pl.DataFrame(predictions))
    protocol = {
        "evaluator": "forecast",
        "step": step,
        "origins": {"first": times[first], "last": times[first + 59]},
        "selection": {"first": times[20], "last": times[first - horizons - 1]},
        "horizons": {"through": horizons},
        "provenance": "none",
        "bootstrap": {"block": horizons, "seed": 1},
    }
    write_study(protocol | settings, {}, {}, ["persistence", *MODELS[:2]])
    return [CHECK, REGISTER, SUBMIT, RUN]


def months(rng, size):
    times = pl.date_range(date(2000, 1, 1), date(2019, 12, 1), "1mo", eager=True)
    return calendar(rng, size, "1mo", times.dt.strftime("%Y-%m"), 6)


def business_days(rng, size):
    days = pl.date_range(date(2022, 1, 3), date(2023, 12, 1), eager=True)
    holidays = [date(2023, 7, 4), date(2023, 11, 23)]
    times = days.filter(days.dt.is_business_day(holidays=holidays))
    return calendar(rng, size, "1bd", times, 5, holidays=holidays, time_zone="America/New_York")


FEATURES = {
    inspect_json: (1000, "samples"),
    inspect_eval: (1000, "samples"),
    clustered_scores: (10_000, "items"),
    clustered_rankings: (5000, "items"),
    classes: (5000, "items"),
    event_series: (100, "series"),
    leaderboard: (5, "studies"),
    later_data: (20_000, "rows"),
    claims: (500, "tests"),
    hub_set_up: (2, "locations"),
    pmf: (50, "locations"),
    cdf: (20, "locations"),
    samples: (5, "locations"),
    months: (100, "series"),
    business_days: (100, "series"),
}


def call(project, line):
    """Take a step through the API."""
    if line in CALLS:
        return CALLS[line](project)
    verb, *words = (word for word in line.split() if word != "-o")
    if verb == "round":
        return project.round(*words[:2], reason="Holiday", cancel=True)
    return getattr(project, verb)(*words)


def time_steps(feature, size, timer):
    with scratch() as folder, contextlib.chdir(folder):
        return {line: timer(line) for line in feature(np.random.default_rng(size), size)}


def as_command(line):
    return time_process(FORESEAL, *line.split())


def as_call(line):
    project = foreseal.Project("registry", notify=lambda message: None)
    return time_call(lambda: call(project, line))


def main():
    named = [word for word in sys.argv[1:] if word != "--quick"]
    for feature, (size, unit) in FEATURES.items():
        if named and feature.__name__ not in named:
            continue
        calls = time_steps(feature, size, as_call)
        for count in [size] if QUICK else [size, 10 * size]:
            for line, ours in time_steps(feature, count, as_command).items():
                work = f"{feature.__name__.replace('_', ' ')}, {count:,} {unit}: {line}"
                report(work, ours, "in the API", calls[line] if count == size else None)


if __name__ == "__main__":
    main()
