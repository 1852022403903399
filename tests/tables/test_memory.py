import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from support.format_1 import row_set_of_frame, stored_bytes
from support.sketching import grade, hour, labels, prices, saved, sketch, sketch_values

from foreseal.errors import Failed
from foreseal.tables import samples
from foreseal.tables.agreement import compare
from foreseal.tables.fingerprints import row_set_of_file
from foreseal.tables.memory import Memory


def test_reading_creates_nothing(tmp_path):
    memory, new = Memory(tmp_path / "state"), sketch_values(prices(1))
    names = [new.digest, "rows1:" + "0" * 64]
    assert (memory.held(names), memory.load(new.digest)) == (set(), None)
    assert memory.recall(new, names) == {}
    assert not (tmp_path / "state").exists()


def test_only_those_asked_about_are_recalled(tmp_path):
    memory, new = Memory(tmp_path / "state"), sketch(tmp_path, prices(1).head(99))
    kept = [sketch(tmp_path, prices(1)), sketch(tmp_path, prices(2)), sketch_values(prices(1))]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(memory.keep, kept * 16))
    digests = [each.digest for each in kept]
    assert memory.held([*digests, new.digest]) == set(digests)
    assert memory.recall(new, digests[:2]) == {digests[0]: compare(new, kept[0])}
    assert compare(memory.load(digests[0]), kept[2]) == compare(kept[0], kept[2])
    assert compare(memory.load(digests[0]), new).file == "table.csv"


def test_a_damaged_sketch_is_named_and_can_be_kept_again(tmp_path):
    memory, kept = Memory(tmp_path), sketch_values(prices(1))
    memory.keep(kept)
    path = tmp_path / "sketches" / kept.digest
    for content in (path.read_bytes()[:999], b""):
        path.write_bytes(content)
        with pytest.raises(Failed, match=kept.digest):
            memory.recall(kept, [kept.digest])
        memory.keep(kept)
        assert memory.recall(kept, [kept.digest])[kept.digest].certain


def test_asking_what_is_held_is_light(tmp_path):
    code = (
        "import sys, pathlib; from foreseal.tables.memory import Memory;"
        "Memory(pathlib.Path()).held(['a']); print({'numpy', 'polars'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


# What was spent under format 1


@pytest.fixture
def recalled(tmp_path):
    def recalled(new, old, *, kept=True):
        rows = row_set_of_frame(old) if isinstance(old, pl.DataFrame) else old
        path = tmp_path / "rows" / rows.fingerprint.removeprefix("rows1:")
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        if kept:
            path.write_bytes(stored_bytes(rows))
        new = sketch(tmp_path, new) if isinstance(new, pl.DataFrame | dict) else new
        memory = Memory(tmp_path)
        memory.keep(new)
        return memory.recall(memory.load(new.digest), [rows.fingerprint]).get(rows.fingerprint)

    return recalled


TABLES = {
    "prices": prices,
    "bare prices": lambda seed: prices(seed).drop("time"),
    "binary": labels,
    "rare": lambda seed: labels(seed, 2000, 0.01),
    "panel": lambda seed: labels(seed).with_columns(
        id=pl.col("id") // 4, at=pl.col("id") % 4 + 0.5
    ),
    "predictions": lambda seed: labels(seed).with_columns(
        guess=pl.col("label") ^ labels(seed + 99, rate=0.1)["label"]
    ),
    "scores": lambda seed: labels(0).with_columns(
        pl.col("label") ^ labels(seed + 99, rate=0.1)["label"]
    ),
    "counts": lambda seed: labels(0).with_columns(
        label=np.random.default_rng(seed).poisson(0.4, 400)
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_of_format_1_stays_spent(recalled, kind):
    table = TABLES[kind](1)
    third = len(table) // 3
    for kept in (True, False):
        found = recalled({"a.parquet": table.reverse()}, table, kept=kept)
        assert (found.certain, found.covers) == (True, True)
    cut, extended = recalled(table.head(third), table), recalled(table, table.head(third))
    assert (cut.certain, cut.covers, extended.certain, extended.covers) == (True, True, True, False)
    assert grade(recalled(pl.concat([table, table]), table)) == "same"
    assert recalled(table.head(2 * third), table.tail(2 * third))
    assert recalled(table.sample(fraction=0.6, seed=1), table.sample(fraction=0.6, seed=2))


@pytest.mark.parametrize("kind", [kind for kind in TABLES if kind != "rare"])
def test_a_table_of_format_1_with_its_last_third_replaced_resembles(recalled, kind):
    table = TABLES[kind](1)
    assert grade(recalled(pl.concat([table[:270], TABLES[kind](2)[270:]]), table)) == "resembles"


@pytest.mark.parametrize("kind", TABLES)
def test_format_1_raises_no_false_alarm(recalled, kind):
    assert not any(recalled(TABLES[kind](seed), TABLES[kind](1)) for seed in range(2, 9))


def test_equal_class_counts_are_no_table_of_format_1(recalled):
    table = labels(1).select("label")
    assert recalled(table.sample(fraction=1, shuffle=True, seed=1), table) is None


def test_one_file_of_several_has_its_fingerprint(recalled):
    found = recalled({f"{n}.csv": labels(n) for n in range(5)}, labels(3), kept=False)
    assert (found.certain, found.covers, found.file) == (True, False, "3.csv")
    assert recalled({f"{n}.csv": labels(n) for n in range(12)}, labels(99)) is None


def test_values_had_no_series_and_rare_events_no_zeros(recalled):
    values = pl.concat(prices(n).with_columns(series=pl.lit(f"s{n}")) for n in range(3))
    events = prices(1, 5000).with_columns(value=labels(1, 5000, 0.01)["label"].cast(float))
    for new, old in ((values, values.drop("series")), (events, events.filter(value=1))):
        assert grade(recalled(sketch_values(new), old, kept=False)) == "same"
        found = recalled(sketch_values(new.filter(pl.col("time") >= hour(200))), old)
        assert (found.certain, found.covers, found.ours[0]) == (True, True, hour(200))
    others = events.with_columns(pl.col("value").shuffle(1))
    assert recalled(sketch_values(others), events.filter(value=1)) is None


def test_tables_that_format_1_hashed_otherwise_are_read_again(tmp_path, recalled, monkeypatch):
    embedded = pl.DataFrame({"id": range(50), "e": np.random.default_rng(1).random((50, 4))})
    assert grade(recalled({"a.parquet": embedded.head(30)}, embedded)) == "same"

    text = prices(1).with_columns(place=pl.lit("Köln")).write_csv().encode("cp1252")
    old = row_set_of_file(saved(tmp_path, {"a.csv": text})["a.csv"][0], "a.csv")
    assert grade(recalled(sketch(tmp_path, text, "cp1252"), old, kept=False)) == "same"

    codes = prices(1).with_columns(place=pl.Series(["US"] * 9 + ["06"] * 391))
    old = row_set_of_file(saved(tmp_path, {"a.csv": codes})["a.csv"][0], "a.csv")
    assert old.fingerprint == row_set_of_frame(codes[9:]).fingerprint
    assert grade(recalled(codes, old, kept=False)) == "same"

    monkeypatch.setattr(samples, "KEPT_CELLS", 1000)
    huge = prices(1, 30_000)
    assert grade(recalled({"a.parquet": huge}, huge, kept=False)) == "same"
