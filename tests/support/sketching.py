"""Synthetic tables, and sketches of them by way of files."""

import hashlib
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from foreseal.tables.sketches import ValueSketcher, hashed_values, sketch_files

START = datetime(2024, 1, 10, tzinfo=UTC)


def hour(n):
    return START + timedelta(hours=n)


def prices(seed, rows=400):
    times = pl.datetime_range(START, hour(rows - 1), "1h", eager=True)
    values = np.random.default_rng(seed).normal(2000, 300, rows).round(2)
    return pl.DataFrame({"time": times, "value": values})


def labels(seed, rows=400, rate=0.5):
    drawn = np.random.default_rng(seed).random(rows) < rate
    return pl.DataFrame({"id": range(rows), "label": drawn.astype(int)})


def saved(folder, contents):
    """Write frames, text or bytes by name, and return them as `sketch_files` takes them."""
    folder, files = Path(tempfile.mkdtemp(dir=folder)), {}
    for name, content in contents.items():
        path = folder / name
        if isinstance(content, pl.DataFrame):
            (content.write_parquet if name.endswith(".parquet") else content.write_csv)(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        files[name] = path, hashlib.sha256(path.read_bytes()).hexdigest()
    return files


def sketch(folder, contents, encoding="utf-8"):
    named = contents if isinstance(contents, dict) else {"table.csv": contents}
    return sketch_files(saved(folder, named), encoding)


def sketch_values(values):
    sketcher = ValueSketcher()
    sketcher.add(hashed_values(values))
    return sketcher.sketch()


def grade(agreement):
    if agreement is None:
        return "nothing"
    return "same" if agreement.certain else "resembles"
