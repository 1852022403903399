"""A result's tables as frames and as files."""

from pathlib import Path

import polars as pl

from foreseal.study.contract import Json


def frame_of(result: Json, table: str) -> pl.DataFrame:
    return pl.DataFrame(result[table], infer_schema_length=None, strict=False)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        frame.write_parquet(path)
    else:
        frame.select(pl.exclude(pl.List, pl.Struct)).write_csv(path)


def write_tables(result: Json, folder: Path, table_format: str) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.{table_format}" for name in ("attempts", "scores", "tests", "rules")]
    for path in paths:
        write_frame(frame_of(result, path.stem), path)
    return paths
