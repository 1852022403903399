"""A large table is sketched in slices, which must not show in its sketch."""

import numpy as np
import polars as pl

from foreseal.tables import fingerprints, samples, structured
from foreseal.tables.sketches import sketch_files


def sketch(path):
    return sketch_files({path.name: (path, "0" * 64)})


def test_float32_in_slices_is_known_as_its_csv(tmp_path, monkeypatch):
    table = pl.from_numpy(np.random.default_rng(1).normal(size=(500, 3)).astype(np.float32))
    table[7, 1] = None
    table.write_csv(tmp_path / "y.csv")
    table.write_parquet(tmp_path / "y.parquet")
    whole = sketch(tmp_path / "y.csv")
    monkeypatch.setattr(samples, "_SLICE_CELLS", 1)
    monkeypatch.setattr(samples, "_SLICE_ROWS", 64)
    monkeypatch.setattr(fingerprints, "CACHED_CELLS", 50)
    sliced = sketch(tmp_path / "y.parquet")
    assert sliced.digest == whole.digest
    np.testing.assert_array_equal(sliced.tables[0].cells, whole.tables[0].cells)


def test_a_wide_table_of_any_integers_is_known_as_its_csv(tmp_path, monkeypatch):
    table = pl.from_numpy(np.random.default_rng(1).integers(1000, size=(700, 60)))
    table[7, 1] = None
    monkeypatch.setattr(samples, "KEPT_CELLS", 1000)
    monkeypatch.setattr(samples, "_SLICE_CELLS", 1)
    for own in (table, table.with_columns(name=pl.lit("a"))):
        own.write_csv(tmp_path / "y.csv")
        own.cast({"column_2": pl.Int128}).write_parquet(tmp_path / "y.parquet")
        whole, sliced = (sketch(tmp_path / name) for name in ("y.csv", "y.parquet"))
        assert sliced.digest == whole.digest
        assert sliced.tables[0].sampled
        np.testing.assert_array_equal(sliced.tables[0].cells, whole.tables[0].cells)


def test_images_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    random, path = np.random.default_rng(1), tmp_path / "y.parquet"
    images = [None, *(random.bytes(1000) for _ in range(99))]
    pl.DataFrame({"image": images, "y": random.integers(2, size=100)}).write_parquet(path)
    whole = sketch(path)
    monkeypatch.setattr(structured, "_BATCH_BYTES", 1 << 20)
    monkeypatch.setattr(structured, "_HEAVY_BATCH_BYTES", 10_000)
    monkeypatch.setattr(samples, "_COPIED_BYTES", 3000)
    with path.open("rb") as stream:
        lengths = [len(part) for part in structured.parquet_frames(stream, "y", bounded=True)]
    assert (sum(lengths), max(lengths) <= 11) == (100, True)
    assert sketch(path).digest == whole.digest
