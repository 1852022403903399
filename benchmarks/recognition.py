"""How often reused and fresh data are graded rightly: `python -m benchmarks.recognition`.

Each pair is synthetic, goes through files on disk and a state folder, and has a known truth.
`--second` draws other kinds and edits from other seeds, `--real` uses the demo's weather, and
`--seed N` draws everything anew.
"""

import argparse
import gzip
import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from importlib.resources import files as package_files
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from foreseal.tables.memory import Memory
from foreseal.tables.sketches import Sketch, ValueSketcher, hashed_values, sketch_files

Random = np.random.Generator
COPY, EDITED, FRESH = "whole rows reused", "reused with edits", "fresh"
SAME, RESEMBLES, NOTHING = "same", "resembles", "nothing"
SIZES = (300, 1000, 4000)


@dataclass(frozen=True)
class Data:
    """A table whose outcome is `y`, and how it is handed over."""

    frame: pl.DataFrame
    form: str = "csv"
    split: str | int = 1
    """A number of files, or the column that has a file for each of its values."""

    def edited(self, *columns: pl.Expr, **named: object) -> "Data":
        return replace(self, frame=self.frame.with_columns(*columns, **named))


@dataclass(frozen=True)
class Pair:
    name: str
    truth: str
    old: Data
    new: Data


# Kinds of data. `common` is the source of whatever two correlated measurements share.


def hours(n, step=timedelta(hours=1)):
    start = datetime(2022, 1, 3, tzinfo=UTC)
    return pl.datetime_range(start, start + (n - 1) * step, step, eager=True)


def panel(n, series, y):
    times = hours(n // series, timedelta(days=7))
    names = np.repeat([f"site {k}" for k in range(series)], len(times))
    return {"series": names, "time": pl.concat([times] * series), "y": y[: len(names)]}


def wander(random, n):
    return np.convolve(random.normal(size=n + 60), 0.93 ** np.arange(61), "valid")


def flipped(random, truth, rate):
    return (truth ^ (random.random(len(truth)) < rate)).astype(int)


def hex_ids(n):
    return [hashlib.sha256(b"%d" % i).hexdigest()[:12] for i in range(n)]


def measurements(own, common, n):
    y = 50 + 8 * common.normal(size=n) + 3 * own.normal(size=n)
    return {"id": range(n), "y": y.round(4), "old": own.uniform(2, 6, n).round(4)}


def predictions(own, common, n):
    label = own.random(n) < 0.5
    return {"id": range(1, n + 1), "y": label.astype(int), "guess": flipped(own, label, 0.1)}


def scores(own, common, n):
    return {"item": [f"q{i}" for i in range(n)], "y": flipped(own, common.random(n) < 0.6, 0.1)}


def classes(own, common, n):
    return {"item": hex_ids(n), "y": own.choice(["cat", "dog", "bird", "fish", "fox"], n)}


def temperatures(own, common, n):
    daily = 4 * np.sin(np.arange(n) * np.pi / 12)
    celsius = 12 + daily + wander(common, n) + 0.25 * wander(own, n)
    return {"time": hours(n), "y": (celsius.round() * 1.8 + 32).round(2)}


def prices(own, common, n):
    walk = 300 * np.exp(np.cumsum(0.004 * common.normal(size=n)) + 0.001 * own.normal(size=n))
    time = hours(n)
    volume = own.gamma(2, 50, n).round(2)
    return {"time": time, "hour": time.dt.hour(), "y": walk.round(2), "volume": volume}


def rare_events(own, common, n):
    n *= 10
    events = (common.random(n) < 0.008) & (own.random(n) < 0.7) | (own.random(n) < 0.004)
    return {"time": hours(n, timedelta(minutes=1)), "y": events.astype(int)}


def small_counts(own, common, n):
    return panel(n, 5, own.poisson(0.7 * np.exp(0.2 * wander(common, n))))


def admissions(own, common, n):
    level = np.repeat(np.geomspace(5, 2000, 20), n // 20)
    columns = panel(n, 20, own.poisson(level * np.exp(0.1 * wander(common, len(level)))))
    return columns | {"population": (level * 9137).astype(int)}


def experiment(own, common, n):
    dose, block = np.resize([0, 0.5, 2.5, 10], n), np.arange(n) // 20
    y = dose + common.normal(size=n) + own.normal(size=n)
    return {"id": range(n), "dose": dose, "block": block, "y": y.round(2)}


def bare_numbers(own, common, n):
    return {"y": own.normal(size=n).round(6), "x": own.normal(size=n).round(6)}


def survey(own, common, n):
    mood = own.normal(size=n)
    answers = np.clip(np.rint(3 + mood + own.normal(size=(8, n))), 1, 5).astype(int)
    return {"id": range(n), "y": answers[0]} | {f"q{k}": answers[k] for k in range(1, 8)}


def long_scores(own, common, n):
    easy, tag = common.random(n) < 0.7, own.integers(1000)
    models = np.repeat([f"model {tag}-{k}" for k in range(4)], n)
    return {"series": models, "item": hex_ids(n) * 4, "y": flipped(own, np.tile(easy, 4), 0.12)}


def rainfall(own, common, n):
    n *= 3
    wet = wander(common, n) + 0.4 * wander(own, n) - 2
    return {"time": hours(n), "y": (wet.clip(0) * own.gamma(2, 0.02, n)).round(2)}


def sales(own, common, n):
    columns = panel(n, 10, own.negative_binomial(3, 0.1, n))
    store = pl.Series(columns.pop("series")).str.slice(5).cast(int) + 101
    return {"series": store, **columns, "week": columns["time"].dt.week()}


def probabilities(own, common, n):
    chance = 1 / (1 + np.exp(-2 * own.normal(size=n)))
    ids = np.random.default_rng(0).permutation(10 * n)[:n] + 100_000
    return {"id": ids, "y": (own.random(n) < chance).astype(int), "p": chance}


def ratings(own, common, n):
    y = np.clip(np.rint(3.5 + common.normal(size=n) + 0.5 * own.normal(size=n)), 1, 5)
    topics = np.sort(np.random.default_rng(n).choice([f"topic {k}" for k in range(12)], n))
    return {"item": hex_ids(n), "topic": topics, "y": y}


def sensors(own, common, n):
    shared = wander(common, n)
    readings = {f"s{k}": (shared + wander(own, n)).round(1) for k in range(40)}
    return {"time": hours(n, timedelta(minutes=10)), "y": readings.pop("s0"), **readings}


def outages(own, common, n):
    n *= 10
    down = wander(common, n) + 0.7 * wander(own, n) > 5
    return {"time": hours(n, timedelta(minutes=5)), "y": down.astype(int)}


def accuracies(own, common, n):
    skill = common.beta(4, 2, n)
    return {"item": [f"task_{i}" for i in range(n)], "y": own.binomial(30, skill) / 30}


FIRST_KINDS = (measurements, predictions, scores, classes, temperatures, prices, rare_events)
FIRST_KINDS += (small_counts, admissions, experiment, bare_numbers, survey)
SECOND_KINDS = (long_scores, rainfall, sales, probabilities, ratings, sensors, outages, accuracies)


# Everyday edits. Each returns the old and the new data, or None where it does not apply.

Edit = Callable[[Data, Random], tuple[Data, Data] | None]


def has(data, *columns):
    return set(columns) <= set(data.frame.columns)


def is_numeric(data):
    return data.frame["y"].dtype.is_numeric()


def is_fine(data):
    return is_numeric(data) and data.frame["y"].n_unique() > 15


def part(data, start, end):
    """Return the rows between two shares of the data's times, or of its rows."""
    key = next((name for name in ("time", "item") if has(data, name, "series")), None)
    place = pl.int_range(pl.len()) / pl.len()
    place = place.over("series") if key else place
    return replace(data, frame=data.frame.filter(place.is_between(start, end, "left")))


def some(data, random, share):
    return replace(data, frame=data.frame.filter(random.random(len(data.frame)) < share))


def shuffled(data, random):
    frame = data.frame[random.permutation(len(data.frame))]
    return replace(data, frame=frame.select(random.permutation(frame.columns)))


def as_values(data):
    """Return what a built-in evaluator would read."""
    if not is_numeric(data):
        return None
    if has(data, "time"):
        series = pl.col("series").cast(str) if has(data, "series") else pl.lit("")
        return Data(data.frame.select(series=series, time="time", value="y"), "values")
    key = next((name for name in ("item", "id") if has(data, name)), None)
    if key is None or has(data, "series"):
        return None
    return Data(data.frame.select(item=pl.col(key).cast(str), value="y"), "values")


def saved_again(data, random):
    form = str(random.choice(["parquet", "jsonl", "tsv", "csv.gz", "german", "indexed"]))
    return data, replace(data, form=form)


def reordered(data, random):
    new = shuffled(data, random)
    return data, replace(new, frame=new.frame.rename({"y": "Outcome"}))


def subset(data, random):
    return data, some(data, random, 0.6)


def cumulative(data, random):
    return part(data, 0, 0.6), data


def window(data, random):
    return part(data, 0, 0.75), part(data, 0.25, 1)


def split_up(data, random):
    return data, replace(data, split=7)


def values_of_a_file(data, random):
    values = as_values(part(data, 0.3, 0.9))
    return values and (data, values)


def file_of_values(data, random):
    values = as_values(part(data, 0.3, 0.9))
    return values and (values, data)


def column_added(data, random):
    return data, data.edited(extra=random.normal(size=len(data.frame)))


def others_dropped(data, random):
    kept = [name for name in data.frame.columns if name in ("id", "item", "series", "time", "y")]
    if len(kept) == data.frame.width:
        return None
    return data, some(replace(data, frame=data.frame.select(kept)), random, 0.8)


def column_rewritten(data, random):
    old, new = (data.edited(model=random.random(len(data.frame)).round(3)) for _ in range(2))
    return old, shuffled(new, random)


def other_units(data, random):
    return (data, data.edited((pl.col("y") - 32) / 1.8)) if is_numeric(data) else None


def rounded(data, random):
    if not is_fine(data) or data.frame["y"].std() < 1:
        return None
    return data, part(data.edited((pl.col("y") * 2.54).round(1)), 0.2, 1)


def single_precision(data, random):
    if not is_fine(data):
        return None
    return data, replace(data.edited(pl.col("y").cast(pl.Float32).cast(float)), form="parquet")


def series_renamed(data, random):
    if not has(data, "series"):
        return None
    return data, data.edited(series="the " + pl.col("series").cast(str))


def other_zone(data, random):
    if not has(data, "time"):
        return None
    return data, data.edited(pl.col("time") + timedelta(hours=5))


def corrected(data, random):
    y = data.frame["y"]
    is_wrong = pl.Series(random.random(len(y)) < 0.03)
    return data, data.edited(y.shuffle(seed=1).zip_with(is_wrong, y))


def renumbered(data, random):
    return (data, data.edited(pl.col("id") + 70_000)) if has(data, "id") else None


def two_draws(data, random):
    return some(data, random, 0.75), some(data, random, 0.75)


def written_twice(data, random):
    return data, replace(data, frame=pl.concat([data.frame] * 2))


def in_a_workbook(data, random):
    return part(data, 0, 0.9), replace(part(data, 0, 0.7), form="xlsx")


def files_joined(data, random):
    return replace(part(data, 0, 0.7), split=20, form="parquet"), shuffled(data, random)


def values_extended(data, random):
    old = as_values(part(data, 0, 0.7))
    return old and (old, as_values(data))


def one_series(data, random):
    if not has(data, "series") or len(data.frame) < 1000:
        return None
    return data, replace(data, frame=data.frame.filter(series=data.frame["series"][-1]))


def file_for_each_series(data, random):
    return (data, replace(data, split="series")) if has(data, "series") else None


def pivoted(data, random):
    if not has(data, "series"):
        return None
    index = "time" if has(data, "time") else "item"
    return data, Data(data.frame.pivot("series", index=index, values="y"))


def percent_of_some(data, random):
    if not is_numeric(data) or not (has(data, "time") or has(data, "id") or has(data, "item")):
        return None
    return data, shuffled(some(data.edited(pl.col("y") * 100), random, 0.7), random)


def standardised(data, random):
    y = pl.col("y")
    values = is_numeric(data) and as_values(data.edited(((y - y.mean()) / y.std()).round(3)))
    return (data, values) if values else None


def items_renamed(data, random):
    return (data, data.edited(item="set/" + pl.col("item"))) if has(data, "item") else None


def local_time(data, random):
    if not has(data, "time"):
        return None
    local = pl.col("time").dt.convert_time_zone("Europe/Paris").dt.replace_time_zone(None)
    return part(data, 0, 0.8), part(data.edited(local), 0.2, 1)


def key_dropped(data, random):
    key = [name for name in ("id", "item", "time") if has(data, name)]
    return data, replace(data, frame=data.frame.drop(key))


def latest_revised(data, random):
    late = part(data, 0.9, 1)
    frames = [part(data, 0, 0.9).frame, late.edited(pl.col("y").shuffle(seed=2)).frame]
    return part(data, 0, 0.95), replace(data, frame=pl.concat(frames))


FIRST_EDITS: dict[str, tuple[Edit, ...]] = {
    COPY: (
        *(saved_again, reordered, subset, cumulative, window, split_up),
        *(values_of_a_file, file_of_values),
    ),
    EDITED: (
        *(column_added, others_dropped, column_rewritten, other_units, rounded),
        *(single_precision, series_renamed, other_zone, corrected, renumbered),
    ),
}
SECOND_EDITS: dict[str, tuple[Edit, ...]] = {
    COPY: (two_draws, written_twice, in_a_workbook, files_joined, values_extended, one_series),
    EDITED: (
        *(file_for_each_series, pivoted, percent_of_some, standardised, items_renamed),
        *(local_time, key_dropped, latest_revised),
    ),
}


def generated(kinds, edits, seed: int, sizes=SIZES) -> Iterator[Pair]:
    random = np.random.default_rng(seed)

    def draw(kind, n, common):
        own = np.random.default_rng(random.integers(2**62))
        return Data(pl.DataFrame(kind(own, np.random.default_rng(common), n)))

    for kind in kinds:
        for truth, changes in edits.items():
            for edit in changes:
                n = int(random.choice(sizes))
                if pair := edit(draw(kind, n, random.integers(2**62)), random):
                    yield Pair(f"{kind.__name__}, {n}, {edit.__name__}", truth, *pair)
        for n in (40, 100, *sizes):
            for relation in ("independent", "correlated"):
                first, second = random.integers(2**62, size=2)
                old = draw(kind, n, first)
                new = draw(kind, n, first if relation == "correlated" else second)
                name = f"{kind.__name__}, {n}, {relation}"
                yield Pair(name, FRESH, old, new)
                if n in sizes[:2]:
                    yield Pair(f"{name}, part", FRESH, old, as_values(new) or part(new, 0, 0.2))
            if n in sizes:
                yield Pair(
                    f"{kind.__name__}, {n}, next", FRESH, part(old, 0, 0.5), part(old, 0.5, 1)
                )
    for n in sizes:
        labels = (Data(pl.DataFrame({"y": random.permutation(n) % 2})) for _ in range(2))
        yield Pair(f"balanced labels, {n}", FRESH, *labels)


def real(seed: int) -> Iterator[Pair]:
    """Yield pairs from the hourly weather of three airports in one city."""
    content = (package_files("foreseal.demo") / "weather.csv.gz").read_bytes()
    weather = pl.read_csv(content, try_parse_dates=True, infer_schema_length=None)
    random = np.random.default_rng(seed)
    for column in weather.columns[2:]:
        by_airport = {
            airport: Data(rows.select("time", y=column).drop_nulls())
            for (airport,), rows in weather.group_by("airport", maintain_order=True)
        }
        for one, other in combinations(by_airport, 2):
            name, old, new = f"{column}, {one} and {other}", by_airport[one], by_airport[other]
            yield Pair(name, FRESH, old, new)
            yield Pair(f"{name}, a month", FRESH, old, as_values(part(new, 0.4, 0.48)))
        for edits in (FIRST_EDITS, SECOND_EDITS):
            for truth, changes in edits.items():
                for edit in changes:
                    if pair := edit(by_airport["JFK"], random):
                        yield Pair(f"{column}, {edit.__name__}", truth, *pair)
        month = as_values(part(by_airport["LGA"], 0.4, 0.48))
        yield Pair(f"{column}, in the whole file", COPY, Data(weather), month)


def written(frame: pl.DataFrame, form: str, stem: Path) -> Path:
    path = stem.with_suffix(".csv" if form in ("german", "indexed") else f".{form}")
    match form:
        case "parquet":
            frame.write_parquet(path)
        case "jsonl":
            frame.write_ndjson(path)
        case "xlsx":
            naive = pl.col(pl.Datetime(time_zone="*")).dt.replace_time_zone(None)
            frame.with_columns(naive).write_excel(path)
        case "csv.gz":
            path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))
        case "german":
            frame.write_csv(path, separator=";", decimal_comma=True, line_terminator="\r\n")
        case "indexed":
            path.write_text(frame.with_row_index("#").write_csv().removeprefix("#"))
        case _:
            frame.write_csv(path, separator="\t" if form == "tsv" else ",")
    return path


def sketched(data: Data, folder: Path) -> Sketch:
    if data.form == "values":
        sketcher = ValueSketcher()
        sketcher.add(hashed_values(data.frame))
        return sketcher.sketch()
    if isinstance(data.split, str):
        frames = data.frame.partition_by(data.split, include_key=False)
    else:
        frames = data.frame.iter_slices(-(-len(data.frame) // data.split))
    folder.mkdir()
    paths = [written(frame, data.form, folder / f"part-{n}") for n, frame in enumerate(frames)]
    return sketch_files({p.name: (p, hashlib.sha256(p.read_bytes()).hexdigest()) for p in paths})


def grade(pair: Pair) -> str:
    with tempfile.TemporaryDirectory() as folder:
        old, new = sketched(pair.old, Path(folder, "old")), sketched(pair.new, Path(folder, "new"))
        memory = Memory(Path(folder, "state"))
        memory.keep(old)
        found = memory.recall(new, [old.digest]).get(old.digest)
    if found is None:
        return NOTHING
    return SAME if found.certain else RESEMBLES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--second", action="store_true")
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.real:
        pairs = real(options.seed)
    elif options.second:
        both = {truth: FIRST_EDITS[truth] + SECOND_EDITS[truth] for truth in FIRST_EDITS}
        pairs = [
            *generated(SECOND_KINDS, both, 1000 + options.seed),
            *generated(FIRST_KINDS, SECOND_EDITS, 2000 + options.seed),
        ]
    else:
        pairs = generated(FIRST_KINDS, FIRST_EDITS, options.seed)

    counts: Counter[tuple[str, str]] = Counter()
    right = {COPY: {SAME}, EDITED: {SAME, RESEMBLES}, FRESH: {NOTHING}}
    for pair in pairs:
        found = grade(pair)
        counts[pair.truth, found] += 1
        if found not in right[pair.truth]:
            print(f"{pair.truth}, graded {found}: {pair.name}", flush=True)
    print(f"\n| {counts.total()} pairs | {SAME} | {RESEMBLES} | {NOTHING} |\n|---|---|---|---|")
    for truth in right:
        cells = " | ".join(str(counts[truth, found]) for found in (SAME, RESEMBLES, NOTHING))
        print(f"| {truth} | {cells} |")


if __name__ == "__main__":
    main()
