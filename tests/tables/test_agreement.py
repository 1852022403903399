from collections import Counter
from datetime import timedelta
from importlib.util import module_from_spec, spec_from_file_location
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sketching import grade, hour, labels, prices, sketch, sketch_values

from foreseal.tables import samples
from foreseal.tables.agreement import Likeness, compare

README = "A data set of the usual kind, with the usual licence and the usual thanks.\n"


@pytest.fixture
def agreement(tmp_path):
    return lambda new, old: compare(sketch(tmp_path, new), sketch(tmp_path, old))


def images(numbers):
    return {f"{n}.jpg": np.random.default_rng(n).bytes(200) for n in numbers}


def panel(seed, names="abc", rows=60):
    parts = [prices([seed, ord(name)], rows).with_columns(series=pl.lit(name)) for name in names]
    return pl.concat(parts)


def test_a_slice_of_the_benchmark_has_no_wrong_grade():
    spec = spec_from_file_location("_", Path(__file__).parents[2] / "benchmarks/recognition.py")
    bench = module_from_spec(spec)
    spec.loader.exec_module(bench)
    pairs = [
        *islice(bench.generated(bench.FIRST_KINDS, bench.FIRST_EDITS, 7, (400,)), 0, None, 3),
        *islice(bench.generated(bench.SECOND_KINDS, bench.SECOND_EDITS, 8, (400,)), 0, None, 3),
    ]
    counts = Counter((pair.truth, bench.grade(pair)) for pair in pairs)
    fresh = sum(pair.truth == bench.FRESH for pair in pairs)
    assert 40 < fresh < len(pairs) - 40
    assert not counts[bench.COPY, "nothing"] + counts[bench.EDITED, "nothing"]
    assert not counts[bench.FRESH, "same"]
    assert counts[bench.FRESH, "resembles"] <= 0.05 * fresh


def test_the_digest_follows_content_alone(tmp_path):
    table = prices(1)
    copies = [
        {"a.csv": table},
        {"b.parquet": table.reverse().select(close="value", at="time"), "README.md": README},
        {"1.csv": table.head(150), "2.csv": table.tail(250), "empty.csv": ""},
    ]
    assert len({sketch(tmp_path, files).digest for files in copies}) == 1
    edited = table.clone()
    edited[200, "value"] += 0.01
    assert sketch(tmp_path, edited).digest != sketch(tmp_path, table).digest


def test_nothing_has_no_sketch(tmp_path):
    assert sketch(tmp_path, {"empty.csv": ""}) is None
    assert sketch_values(prices(1).with_columns(value=None)) is None


def test_little_information_is_never_certain(tmp_path, agreement):
    balanced = [
        pl.DataFrame({"label": np.random.default_rng(n).permutation(500) % 2}) for n in (1, 2)
    ]
    ones = pl.DataFrame({"id": range(9), "score": 1})
    ordered = pl.DataFrame({"id": range(500), "label": np.arange(500) // 250})
    for table in (balanced[0], ones, ordered):
        assert not sketch(tmp_path, table).informative
        assert grade(agreement(table, table)) == "resembles"
    assert agreement(*balanced) is None
    assert sketch(tmp_path, prices(1, 12)).informative
    assert sketch(tmp_path, labels(1, 100)).informative


def test_only_a_part_is_covered(agreement):
    part, whole = agreement(prices(1).head(50), prices(1)), agreement(prices(1), prices(1).head(50))
    assert (part.likeness, part.certain, part.covers) == (Likeness.ROWS, True, True)
    assert (whole.likeness, whole.certain, whole.covers) == (Likeness.ROWS, True, False)


def test_one_revised_row_makes_a_resemblance(agreement):
    revised = prices(1)
    revised[7, "value"] = 1
    found = agreement(revised, prices(1))
    assert (found.likeness, found.certain, found.covers) == (Likeness.MOST_ROWS, False, False)


def test_counts_of_which_half_were_revised_resemble(agreement):
    random = np.random.default_rng(1)
    old = prices(1, 60).with_columns(value=random.integers(0, 600, 60))
    new = old.with_columns(pl.col("value") + random.integers(1, 9, 60) * (np.arange(60) % 2))
    assert grade(agreement(new, old)) == "resembles"


def test_the_matching_file_and_column_are_named(agreement):
    new = {"other.csv": prices(5), "wave.csv": labels(1).with_columns(risk=prices(2)["value"])}
    found = agreement(new, labels(1))
    assert (found.likeness, found.file, found.column) == (Likeness.COLUMN, "wave.csv", "label")


def test_values_are_found_in_a_raw_table_and_the_other_way_round(tmp_path):
    values = panel(1).filter(pl.col("time") >= hour(20))
    raw = panel(1, "abcd").with_columns(note=pl.col("value").shuffle(1))
    for table in (raw, raw.pivot("series", index="time", values="value")):
        found = compare(sketch_values(values), sketch(tmp_path, table))
        assert (found.certain, found.covers) == (True, True)
        assert (found.ours, found.theirs) == ((hour(20), hour(59)), None)
        found = compare(sketch(tmp_path, table), sketch_values(values))
        assert (found.certain, found.covers) == (True, False)
        assert (found.ours, found.theirs) == (None, (hour(20), hour(59)))
        found = compare(sketch_values(panel(1, "abz")), sketch(tmp_path, table))
        assert (found.certain, found.covers) == (False, False)


def test_the_times_that_agree_are_given_for_each_side():
    old = prices(1).head(300).with_columns(series=pl.lit("JFK"))
    new = prices(1).tail(200).with_columns(series=pl.lit("JFK"))
    found = compare(sketch_values(new), sketch_values(old))
    assert (found.certain, found.ours, found.theirs) == (True, *[(hour(200), hour(299))] * 2)
    moved = new.with_columns(pl.col("time") + timedelta(hours=5), series=pl.lit("New York"))
    found = compare(sketch_values(moved), sketch_values(old))
    assert not found.certain
    assert (found.ours, found.theirs) == ((hour(205), hour(304)), (hour(200), hour(299)))


def test_the_times_of_every_renamed_series_are_given():
    old = panel(1, [chr(65 + n) for n in range(40)], 100)
    old = old.filter((pl.col("time") < hour(80)) | (pl.col("series") == "Q"))
    found = compare(sketch_values(old.with_columns(pl.col("series") + "!")), sketch_values(old))
    assert (found.certain, found.ours) == (False, (hour(0), hour(99)))


def test_many_short_series_are_known_under_other_names():
    def counts(seed, prefix, mean):
        table = panel(0, [chr(65 + n) for n in range(50)], 4)
        drawn = np.random.default_rng(seed).poisson(mean, 200)
        return sketch_values(table.with_columns(series=prefix + pl.col("series"), value=drawn))

    assert grade(compare(counts(1, "a", 300), counts(1, "b", 300))) == "resembles"
    for mean in (0.5, 3, 300):
        assert compare(counts(1, "a", mean), counts(2, "b", mean)) is None


def test_numbered_series_are_told_apart_in_a_panel_with_gaps(agreement):
    old = panel(1, "0123456789", 200).with_columns(pl.col("value") // 100)
    new = old.sample(fraction=0.6, shuffle=True, seed=1).with_columns(pl.col("value") * 100)
    assert grade(agreement(new, old)) == "resembles"


def test_a_column_is_followed_beside_a_sorted_one(agreement):
    for seed in range(8):
        topics = np.sort(np.random.default_rng(seed).choice(list("abcdefghijklmnopqrst"), 300))
        old = labels(seed, 300).select("id", topic=topics, label="label")
        assert agreement(old.drop("id"), old).column == "label"


def test_shuffled_rows_under_new_ids_resemble(agreement):
    old = pl.DataFrame({"id": range(300), "y": np.random.default_rng(1).normal(size=300).round(5)})
    assert grade(agreement(old.with_columns(pl.col("y").shuffle(1)), old)) == "resembles"


def test_a_file_for_each_model(agreement):
    old = {f"{n}.csv": labels(n) for n in range(12)}
    assert agreement(labels(99), old) is None
    assert agreement(old, labels(99)) is None
    assert grade(agreement(labels(3), old)) == grade(agreement(old, labels(3))) == "same"
    assert grade(agreement({"a.csv": labels(3), "b.csv": labels(99)}, old)) == "resembles"


def test_shared_files_resemble_unless_they_are_documents(agreement):
    beside = {"README.md": README, "LICENSE": README * 2, "empty.txt": ""}
    beside |= {
        "codebook.csv": prices(9),
        "kinds.csv": "id,name\n1,cat\n2,dog\n3,owl\n4,fox\n5,eel\n",
    }
    assert agreement(images(range(9)) | beside, images(range(9, 20)) | beside) is None
    assert agreement({"a.csv": labels(1)} | beside, {"a.csv": labels(2)} | beside) is None
    found = agreement(images(range(9)), images(range(8, 20)))
    assert (found.likeness, found.certain, found.file) == (Likeness.SOME_FILES, False, "8.jpg")


def test_a_shared_table_beside_fresh_ones_is_not_the_same_data(agreement):
    new, old = ({"outcomes.csv": labels(seed), "weather.csv": prices(9)} for seed in (1, 2))
    found = agreement(new, old)
    assert (found.likeness, found.certain) == (Likeness.SOME_FILES, False)
    assert found.file == "weather.csv"


def test_one_spent_table_among_very_many_is_found(agreement):
    def wave(n):
        return prices(n, 20).with_columns(pl.col("time") + timedelta(days=n))

    new = {f"{n}.csv": wave(n) for n in range(300)}
    old = {"a.parquet": pl.concat([wave(290), *map(wave, range(400, 700))])}
    found = agreement(new, old)
    assert (found.certain, found.file) == (True, "290.csv")


def test_images_and_embeddings_in_a_table_are_compared(agreement):
    def table(seed):
        random = np.random.default_rng(seed)
        pictures = [{"bytes": random.bytes(99), "path": f"{n}.jpg"} for n in range(50)]
        return pl.DataFrame({"id": range(50), "image": pictures, "e": random.random((50, 8))})

    old = {"a.parquet": table(1)}
    assert grade(agreement({"b.parquet": table(1).tail(20)}, old)) == "same"
    assert agreement({"b.parquet": table(1).drop("image")}, old).column == "e"
    assert agreement({"b.parquet": table(2)}, old) is None


@pytest.mark.parametrize("kind", [prices, labels])
def test_a_small_table_and_a_sampled_one_find_each_other(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(samples, "KEPT_CELLS", 30_000)
    monkeypatch.setattr(samples, "KEPT_HASHES", 40_000)
    table = kind(1, 100_000)
    huge, other = (sketch(tmp_path, {"a.parquet": each}) for each in (table, kind(2, 100_000)))
    assert len(huge.tables[0]) < 20_000 and len(huge.rows) == 40_000
    small = sketch(tmp_path, table[70_000:70_600])
    assert grade(compare(small, huge)) == grade(compare(huge, small)) == "same"
    wider = sketch(tmp_path, table[70_000:71_000].with_columns(more=prices(3, 1000)["value"]))
    assert grade(compare(wider, huge)) == grade(compare(huge, wider)) == "resembles"
    assert grade(compare(sketch(tmp_path, {"a.parquet": table[9:].reverse()}), huge)) == "same"
    assert compare(small, other) is compare(other, huge) is None


def test_a_declared_encoding_gives_the_sketch_of_the_utf8_twin(tmp_path):
    text = prices(1).with_columns(place=pl.lit("Köln")).write_csv()
    twin = sketch(tmp_path, text)
    assert sketch(tmp_path, text.encode("cp1252"), "cp1252").digest == twin.digest
    assert sketch(tmp_path, text.encode("utf-16")).digest == twin.digest
    assert grade(compare(sketch(tmp_path, text.encode("cp1252")), twin)) == "resembles"


def test_a_leading_series_with_a_name_among_codes_is_no_header(tmp_path):
    table = pl.concat([panel(1, "a", 30), panel(1, "12345")]).with_columns(
        pl.col("series").replace("a", "US")
    )
    found = compare(sketch(tmp_path, table), sketch_values(table.filter(series="US")))
    assert found.certain
    assert sketch(tmp_path, table).digest == sketch(tmp_path, table.reverse()).digest


@pytest.mark.parametrize("header", ["reaction_time", "time", "sales"])
def test_an_outcome_is_not_taken_for_a_key(agreement, header):
    outcome = np.random.default_rng(1).integers(200, 90_000, 200)
    old = pl.DataFrame({header: outcome, "arm": labels(1, 200)["label"]})
    assert agreement(old.with_columns(arm=labels(2, 200)["label"]), old).column == header


def test_values_are_found_among_their_vintages(tmp_path):
    values = prices(1, 30)
    published = [hour(30 + n * n) for n in range(40)]
    raw = pl.concat(
        values.with_columns(pl.col("value") + n, seen=moment) for n, moment in enumerate(published)
    )
    assert grade(compare(sketch_values(values), sketch(tmp_path, raw))) == "same"


CELLS = st.sampled_from(["0", "1", "2", "3.5", "-1e300", "inf", "", "a", "b", "2024-01-02"])
TABLES = st.integers(1, 4).flatmap(
    lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width).map(",".join))
)


@pytest.mark.filterwarnings("error")
@given(
    rows=TABLES,
    junk=st.binary(max_size=80) | st.text('01-,;."\n\r {}[]:aT', max_size=80),
    name=st.sampled_from(["a.csv", "a.txt", "a.json", "a.jsonl", "a.xlsx", "a.parquet"]),
)
def test_any_content_is_sketched_and_compared(tmp_path_factory, rows, junk, name):
    folder = tmp_path_factory.mktemp("fuzz")
    whole = sketch(folder, {"t.csv": "\n".join(["x", *rows]), name: junk})
    part = sketch(folder, {"t.csv": "\n".join(["x", *rows[1:]]), "u.csv": "\n".join(rows[:9])})
    assert compare(whole, whole).covers
    if len(set(rows)) < 3:
        assert grade(compare(whole, part)) != "same"
    compare(part, whole)
