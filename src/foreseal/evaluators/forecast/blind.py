"""Calling blind models at each origin. Later data is never sent to their process."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foreseal import progress
from foreseal.calendars import EARLIEST
from foreseal.evaluators.forecast.archive import Archive, Times
from foreseal.evaluators.shared.recorded import recorded_output
from foreseal.records import Json
from foreseal.sandbox.pinned import PinnedFunction
from foreseal.stats.inference import Floats
from foreseal.study.opened import Data, OpenedPlan
from foreseal.tables.positions import as_given, instants, instants_at

_ADAPTER = "foreseal.evaluators.forecast.blind_child:adapt"
_STATUSES = ("ok", "abstained", "failed", "exception")


class BlindModels:
    """Runs the plan's functions, and collects what they leave behind."""

    def __init__(self, opened: OpenedPlan) -> None:
        self._opened = opened
        self._frames: dict[str, pl.DataFrame] = {}
        self._logs: dict[str, Path] = {}
        self._calls: dict[str, list[PinnedFunction]] = {}
        self._answered: set[str] = set()
        self.records: Json = {}

    def predictions(self, archive: Archive, origins: Times, data: Data, run: int) -> pl.DataFrame:
        """Return rows like a submission's. `run` is the analysis's place in the schedule."""
        name = f"blind-{run}.parquet"
        if recorded := recorded_output(self._opened, name, "blind models' stored predictions"):
            return pl.read_parquet(recorded)
        frames = [
            self._call(archive, origins, model, f"logs/blind-{run}-{number}.log")
            for number, model in enumerate(sorted(archive.spec.functions), 1)
        ]
        self._frames[name] = pl.concat(frames).with_columns(
            selection_data_through="input_available_at",
            vintage_id=pl.lit(archive.spec.vintage.source),
            vintage_sha256=pl.lit(_digest(data)),
        )
        return self._frames[name]

    def report_raised(self) -> None:
        """Tell the gate which functions raised, over all the analyses of this evaluation."""
        for model, calls in self._calls.items():
            raised = (pinned.raised(always=model not in self._answered) for pinned in calls)
            self._opened.report(next(filter(None, raised), None))

    def outputs(self, folder: Path) -> dict[str, Path]:
        """Write the predictions. Call this last, since the functions can see the folder."""
        for name, frame in self._frames.items():
            frame.write_parquet(folder / name)
        return {name: folder / name for name in self._frames} | self._logs

    def _call(self, archive: Archive, origins: Times, model: str, log: str) -> pl.DataFrame:
        spec = archive.spec
        shape = (len(origins), len(archive.series), len(spec.horizons))
        values = np.full((*shape, 1 + len(spec.levels)), np.nan)
        statuses = np.full(shape, -1)
        seen = np.full(len(origins), EARLIEST)
        steps = [horizon // spec.step for horizon in spec.horizons]
        setup = {"steps": steps, "quantiles": spec.levels, "has_clock": spec.calendar.has_clock}
        function = PinnedFunction(
            self._opened, spec.functions[model], adapter=_ADAPTER, setup=setup
        )
        seconds = 0.0
        with function as pinned, progress.task(f"Calling {model}", len(origins)) as advance:
            for at, (request, asked, seen[at]) in enumerate(_requests(archive, origins)):
                reply = pinned.call(request)
                statuses[at, asked], values[at, asked] = _read(reply.value, values[at, asked])
                seconds += reply.seconds
                advance(1)
        self._logs[log] = pinned.log
        self._calls.setdefault(model, []).append(pinned)
        if (statuses[statuses >= 0] != _STATUSES.index("exception")).any():
            self._answered.add(model)
        self.records[model] = pinned.record.to_json() | {"seconds": seconds}

        cells = at_origin, in_series, at_horizon = np.nonzero(statuses >= 0)
        ends = archive.ends[in_series]
        times = {
            "origin_at": ends + origins[at_origin],
            "target_at": ends + origins[at_origin] + np.array(spec.horizons)[at_horizon],
            "input_available_at": ends + np.where(seen == EARLIEST, origins, seen)[at_origin],
        }
        return pl.DataFrame(
            {
                "series": pl.Series(archive.series).gather(in_series),
                **times,
                **dict(zip(spec.value_columns, values[cells].T, strict=True)),
                "status": pl.Series(_STATUSES).gather(statuses[cells]),
            }
        ).with_columns(instants(spec.calendar, pl.col(*times)), model=pl.lit(model))


def _requests(archive: Archive, origins: Times) -> Iterator[tuple[Json, list[int], int]]:
    """Yield each origin's request, the series asked for, and the latest publication sent yet."""
    frame = archive.frame.sort("visible_at", maintain_order=True)
    ends = np.searchsorted(frame["visible_at"].to_numpy(), origins, "right").tolist()
    calendar = archive.spec.calendar
    real = pl.col("time") + pl.lit(pl.Series(archive.ends)).gather(pl.col("position"))
    time = as_given(calendar, instants(calendar, real)).to_physical()
    names = pl.Series("series", archive.series, pl.String).gather(frame["position"])
    rows = frame.select(names, time, "value", "position", "visible_at")
    # Series that end together share their origin and targets, which are sent once.
    shifts, clock = np.unique(archive.ends, return_inverse=True)
    reached = origins[:, None, None] + shifts[:, None] + np.array([0, *archive.spec.horizons])
    times = pl.select(as_given(calendar, pl.lit(instants_at(calendar, reached.ravel()))))
    moments = times.to_series().to_physical().to_numpy().reshape(reached.shape)
    # Unless the plan names them, even a series' existence is unknown before its first value.
    asked = set(range(len(archive.spec.protocol.series or ())))
    pending, sent, latest = rows.iter_rows(), 0, EARLIEST
    for own, end in zip(moments, ends, strict=True):
        new = [next(pending) for _ in range(end - sent)]
        asked.update(row[3] for row in new)
        sent, latest = end, new[-1][4] if new else latest
        positions = sorted(asked)
        series = [archive.series[position] for position in positions]
        published = [row[:3] for row in new]
        request = {
            "clocks": own.tolist(),
            "clock": clock[positions].tolist(),
            "series": series,
            "published": published,
        }
        yield request, positions, latest


def _read(reply: Any, blank: Floats) -> tuple[Times | int, Floats]:
    """Return a reply's statuses and values. One of the wrong shape fails its attempts."""
    try:
        statuses = [[_STATUSES.index(status) for status in row] for row in reply["statuses"]]
        values = np.array(reply["values"], dtype=np.float64).reshape(blank.shape)
        return np.array(statuses, dtype=np.int64).reshape(blank.shape[:-1]), values
    except (ValueError, TypeError, KeyError, OverflowError):
        return _STATUSES.index("exception"), blank


def _digest(data: Data) -> str:
    """Return the one data file's SHA-256, or that of several files' digests, by name."""
    digests = []
    files = {"": data.extract} if data.extract else {**data.inputs, **data.outcomes}
    for _, path in sorted(files.items()):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )
