"""One table gives one answer, in every format and whatever its types and time zone.

The tables are synthetic. Each is drawn as plain Python values, which are the oracle.
"""

import random
from datetime import UTC, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from support import events
from support.saving import FILES, FRAMES, saved
from support.tables import contract, refusal, utc, written

from foreseal.calendars import calendar_of
from foreseal.evaluators.events.detectors import read_features
from foreseal.evaluators.events.spec import EventsSpec
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.evaluators.forecast.layouts import wide_layout
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.forecast.strata import read_membership
from foreseal.study.opened import Data
from foreseal.tables import Column, Declared
from foreseal.tables.fingerprints import cell_numbers
from foreseal.tables.headers import INDEX
from foreseal.tables.reader import has_noisy_cells, public_columns, read_table, read_undeclared

ROWS = 12
LAYOUT = [
    Column("time", "time"),
    Column("series", "text"),
    Column("value", "number", blank=True),
    Column("label", "flag", blank=True),
]
TIME_AND_VALUE = [LAYOUT[0], LAYOUT[2]]
IN_UTC = Declared("vintage", time_zone="UTC")
ZONES = ["UTC", "Europe/Paris", "America/St_Johns", "+05:30", "-03:00", "+01:17", None]
TIMES = ["s", "ms", "us", "ns", "date", "period[D]", "period[h]", "category", "arrow", "text"]
FRACTIONS = ["float64", "float32", "float16", "Float32", "float[pyarrow]", "decimal", "category"]
WHOLES = ["int8", "uint8", "int16", "uint32", "uint64", "Int16", "bool", "boolean"]
NAMES = ["str", "object", "category", "uint8", "Int64", "string[pyarrow]"]
FLAGS = ["bool", "boolean", "int8", "UInt8", "float32", "float16", "category", "bool[pyarrow]"]


def draw_times(draw, kind, zone):
    """Return a column, the instants that it means, and the zone of its wall clock."""
    start = utc(draw.randrange(1965, 2035), draw.choice([1, 7]), 1).replace(tzinfo=None)
    if kind in ("date", "period[D]"):
        days = [start + timedelta(days=row) for row in range(ROWS)]
        column = pd.Series([day.date() for day in days]) if kind == "date" else pd.Series(days)
        column = column if kind == "date" else column.dt.to_period("D")
        return column, [day.replace(tzinfo=UTC) for day in days], "UTC"
    times = [start.replace(year=2024) + timedelta(hours=5 * row) for row in range(ROWS)]
    if kind in ("ms", "us", "ns"):
        times = [time + timedelta(milliseconds=draw.randrange(1000)) for time in times]
    column, instants = pd.Series(times), [time.replace(tzinfo=UTC) for time in times]
    if kind == "period[h]":
        return column.dt.to_period("h"), instants, "UTC"
    column = column.dt.tz_localize("UTC").dt.tz_convert(zone)
    if kind == "arrow":
        column = column.astype(pd.ArrowDtype(pa.timestamp("us", zone)))
    elif kind == "text":
        column = column.map(pd.Timestamp.isoformat)
    else:
        column = column.astype(kind) if kind == "category" else column.dt.as_unit(kind)
    return column, instants, zone or "UTC"


def draw_numbers(draw, kind):
    if kind in WHOLES:
        values = [draw.randrange(2 if "bool" in kind else 128) for _ in range(ROWS)]
        return pd.Series(values).astype(kind), values
    digits = {"float64": 12, "decimal": 12, "float16": 2}.get(kind, 5)
    values = [round(draw.uniform(-1, 1), digits) for _ in range(ROWS)]
    values[draw.randrange(ROWS)] = None
    if kind == "decimal":
        exact = [None if v is None else Decimal(str(v)).quantize(Decimal("1e-25")) for v in values]
        return pd.Series(exact), values
    column = pd.Series(values, dtype="float32" if kind == "category" else float)
    return column.astype(kind), values


def draw_table(seed):
    """Draw a table. The lists' lengths differ, so consecutive seeds mix and cover every type."""
    draw = random.Random(seed)
    time_kind, number_kind, name_kind, flag_kind, zone = (
        kinds[seed % len(kinds)] for kinds in (TIMES, FRACTIONS + WHOLES, NAMES, FLAGS, ZONES)
    )
    times, instants, wall_zone = draw_times(draw, time_kind, zone)
    numbers, values = draw_numbers(draw, number_kind)
    pool = [6, 36, 200] if "int" in name_kind.lower() else ["06", "NA", "Köln"]
    names, labels = draw.choices(pool, k=ROWS), draw.choices([True, False], k=ROWS)
    frame = pd.DataFrame(
        {
            "time": times,
            "series": pd.Series(names, dtype=name_kind),
            "value": numbers,
            "label": pd.Series(labels).astype(flag_kind),
        }
    )
    index = draw.choice([None, ["time"], ["series", "time"]])
    rows = list(zip(instants, map(str, names), values, labels, strict=True))
    return frame.set_index(index) if index else frame, rows, wall_zone


@pytest.mark.parametrize("seed", range(45))
def test_every_format_gives_the_values_that_were_drawn(tmp_path, seed):
    frame, rows, zone = draw_table(seed)
    for form in (*FILES, *FRAMES):
        # A workbook cannot say that 0.7001953125 was a float16.
        if form == "xlsx" and frame["value"].dtype == "float16":
            continue
        source = saved(frame, form, tmp_path)
        table = read_table(source, f"t.{form}", Declared("vintage", time_zone=zone), LAYOUT)
        assert table.drop("row").rows() == rows, (form, frame.reset_index().dtypes)


@pytest.mark.parametrize("width", [np.float16, np.float32])
def test_a_narrow_float_is_the_decimal_that_prints_it(width):
    values = np.frombuffer(np.random.default_rng(0).bytes(8000), width)
    values = values[np.isfinite(values)]
    table = read_table(pl.DataFrame({"value": values}), "t", IN_UTC, TIME_AND_VALUE[1:])
    assert table["value"].to_list() == [float(str(value)) for value in values]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("unit", ["W", "W-SAT", "M", "Q", "Y", "D", "B"])
def test_a_period_is_what_it_prints(tmp_path, unit):
    periods = pd.Series([*pd.period_range("1969-11-03", periods=50, freq=unit), None])
    frame, layout = pd.DataFrame({"p": periods, "n": 1}), [Column("p", "text")]
    for form in ("parquet", "pandas"):
        table = read_table(saved(frame, form, tmp_path), "t", IN_UTC, layout)
        assert table["p"].to_list() == list(map(str, periods[:-1]))
    compared = next(read_undeclared(tmp_path / "t.parquet", "t.parquet", "utf-8"))
    printed = pl.Series([*map(str, periods[:-1]), None])
    np.testing.assert_array_equal(cell_numbers(compared["p"]), cell_numbers(printed))


@pytest.mark.parametrize("form", ["parquet", "pandas"])
@pytest.mark.parametrize(
    ("unit", "step"), [("W-SAT", "1w"), ("Q-MAR", "1q"), ("Q-JAN", "3mo"), ("Y-JUN", "12mo")]
)
def test_a_week_or_a_fiscal_period_stands_at_its_real_last_day(tmp_path, form, unit, step):
    periods = pd.period_range("1969-02-03", periods=9, freq=unit)
    source = saved(pd.DataFrame({"time": periods, "n": 1}), form, tmp_path)
    layout = [Column("time", "time", names_step=True)]

    def read(step):
        declared = Declared("vintage", calendar=calendar_of(step, "2024-01-01", "UTC", []))
        return read_table(source, "t", declared, layout)["time"].dt.date().to_list()

    assert read(step) == list(periods.end_time.date)
    if step.endswith("mo"):
        assert "lies in two of the plan's" in refusal(read, {"3mo": "1q", "12mo": "1y"}[step])


@pytest.mark.parametrize("form", ["csv", "parquet", "arrow", "xlsx", "pandas"])
@pytest.mark.parametrize("unit", ["W", "M", "Q"])
def test_a_long_period_is_refused_as_a_time(tmp_path, form, unit):
    frame = pd.DataFrame({"time": pd.period_range("2024", periods=3, freq=unit), "value": 1})
    message = refusal(read_table, saved(frame, form, tmp_path), "t", IN_UTC, TIME_AND_VALUE)
    assert "'time'" in message
    assert "is a week, month or quarter" in message


@pytest.mark.parametrize("form", [*FILES, "pandas", "pyarrow"])
def test_a_range_that_is_the_index_is_a_column(tmp_path, form):
    frame = pd.DataFrame({"value": [1.5, 2.5]}, index=pd.RangeIndex(60, 180, 60, name="time"))
    declared = Declared("vintage", epoch_unit="s")
    table = read_table(saved(frame, form, tmp_path), "t", declared, TIME_AND_VALUE)
    assert table["time"].to_list() == [utc(1970, 1, 1, 0, 1), utc(1970, 1, 1, 0, 2)]


@pytest.mark.parametrize("form", FILES)
def test_membership_is_the_same_in_every_format(tmp_path, form):
    frame = pd.DataFrame(
        {
            "origin_at": pd.date_range("2024-01-06", periods=3, freq="7D"),
            "holiday": [True, False, True],
            "wave": np.array([1, None, 2], np.float32),
        }
    )
    plan = contract()
    strata = {"holiday": ["true", "false"], "wave": ["1", "2"]}
    family = {"membership": saved(frame, form, tmp_path).name, "strata": strata}
    document = vars(plan) | {"family": family}
    plan = EVALUATOR.read(document, EVALUATOR.method, "s")
    table = read_membership(ForecastSpec(plan), tmp_path)
    assert table.drop("origin_at").rows() == [("true", "1"), ("false", None), ("true", "2")]


def in_workbook(folder, serials, values=None):
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["time", "value"])
        sheet.write_column(1, 0, serials, book.add_format({"num_format": 22}))
        sheet.write_column(1, 1, values or [1] * len(serials))
    return read_table(folder / "t.xlsx", "t.xlsx", IN_UTC, TIME_AND_VALUE)


@pytest.mark.parametrize("step", [1, 60, 3600, 86_400])
@pytest.mark.parametrize("drift", [-2e-4, 1e-5, 3e-4])
def test_filled_times_return_to_their_seconds(tmp_path, step, drift):
    serials = [44_927 + row * (step + drift) / 86_400 for row in range(200)]
    expected = [utc(2023, 1, 1) + timedelta(seconds=row * step) for row in range(200)]
    assert in_workbook(tmp_path, serials)["time"].to_list() == expected


@pytest.mark.parametrize(
    "milliseconds",
    [range(250, 90_000, 1000), range(0, 300, 2), range(0, 9000, 100), [0, 60_040, 120_007]],
)
def test_measured_fractions_of_a_second_stay(tmp_path, milliseconds):
    table = in_workbook(tmp_path, [44_927 + each / 86_400_000 for each in milliseconds])
    expected = [utc(2023, 1, 1) + timedelta(milliseconds=each) for each in milliseconds]
    assert table["time"].to_list() == expected


@pytest.mark.parametrize("values", [[0.699999988079071, 0.1], [1 / 1024, 1234.0009765625 - 1234]])
def test_doubles_in_a_workbook_stay(tmp_path, values):
    assert in_workbook(tmp_path, [44_927, 44_928], values)["value"].to_list() == values


R_TABLES = {
    "write.table": '"time" "value"\n"1" 2024-01-01 1.5\n"2" 2024-01-02 NA\n',
    "tabs": '"time"\t"value"\n"7"\t2024-01-01\t1.5\n"3"\t2024-01-02\tNA\n',
    "commas": '"time","value"\r\n"1",2024-01-01,1.5\r\n"2",2024-01-02,NA\r\n',
    "unquoted": "time\tvalue\n1\t2024-01-01\t1.5\n2\t2024-01-02\t\n",
    "named": '"time";"value"\n"a";2024-01-01;1,5\n"b";2024-01-02;NA\n',
    "write.csv": '"","time","value"\n"1",2024-01-01,1.5\n"2",2024-01-02,NA\n',
}


@pytest.mark.parametrize("kind", R_TABLES)
def test_row_names_of_r_are_passed_over(tmp_path, kind):
    path = written(tmp_path, {"t.txt": R_TABLES[kind]})["t.txt"]
    table = read_table(path, "t.txt", IN_UTC, TIME_AND_VALUE)
    assert table.drop("row").rows() == [(utc(2024, 1, 1), 1.5), (utc(2024, 1, 2), None)]
    if kind != "named":
        assert next(read_undeclared(path, "t.txt", "utf-8")).columns == [INDEX, "time", "value"]


def test_a_decimal_comma_is_not_taken_for_row_names(tmp_path):
    path = written(tmp_path, {"t": "id,value,time\n1,3,5,2024-01-01\n2,4,5,2024-01-02\n"})["t"]
    assert "4 fields" in refusal(read_table, path, "t", IN_UTC, TIME_AND_VALUE)


@pytest.mark.parametrize(
    "header",
    [
        lambda level: repr(float(level)),
        lambda level: f"q{float(level) * 100}",
        lambda level: f"quantile_{float(np.float32(level))}",
        lambda level: f"q{level:.2f}",
    ],
)
def test_quantile_headers_may_have_float_noise(header):
    levels = np.arange(0.05, 0.99, 0.05)
    spec = ForecastSpec(contract(quantiles=levels.round(2).tolist()))
    columns = {header(level): [float(place)] for place, level in enumerate(levels)}
    frame = pl.DataFrame({"origin_at": ["2024-01-06"], "target_at": ["2024-01-13"], **columns})
    table = read_table(frame, "t", IN_UTC, wide_layout(spec.protocol))
    assert table.select(f"q{percent}" for percent in range(5, 100, 5)).row(0) == tuple(range(19))


@pytest.mark.parametrize("form", FILES)
def test_features_are_the_same_in_every_format(tmp_path, form):
    times = pd.date_range(events.at(events.TEST_FROM), periods=2, freq="h", name="time")
    frame = pd.DataFrame({"flux": np.float32([0.7, 0.1]), "on": [True, False]}, times)
    path = saved(frame, form, tmp_path)
    candidates = {
        "code": ["d.py"],
        "features": {"files": [path.name], "read": {"time_zone": "UTC"}},
        "detectors": {"new": {"function": "d:new", "features": ["flux", "on"]}},
    }
    spec = EventsSpec(events.completed(candidates=candidates))
    table = read_features(spec, Data({}, {path.name: path}))
    assert table.rows() == [(times[0], 0.7, 1), (times[1], 0.1, 0)]


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("width", ["float32", "float64"])
def test_only_a_file_with_noisy_cells_excuses_an_old_result(tmp_path, form, width):
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=2), "value": [0.7, 0.1]})
    path = saved(frame.astype({"value": width}), form, tmp_path)
    assert has_noisy_cells(path, path.name) == (width == "float32" and form != "csv")


@pytest.mark.parametrize("form", ["arrow", "arrows"])
def test_a_cut_arrow_file_is_refused(tmp_path, form):
    path = saved(draw_table(0)[0], form, tmp_path)
    path.write_bytes(path.read_bytes()[:-99])
    assert "is not a whole Arrow file" in refusal(read_table, path, "t", IN_UTC, LAYOUT)


@pytest.mark.parametrize("form", ["parquet", "arrows"])
def test_a_whole_file_with_a_repeated_header_is_not_called_cut(tmp_path, form):
    table, path = pa.table([[1], [2]], ["value", "value"]), tmp_path / "t"
    open_writer = pq.ParquetWriter if form == "parquet" else pa.ipc.new_stream
    with open_writer(path, table.schema) as writer:
        writer.write_table(table)
    assert "or has a repeated header or" in refusal(read_table, path, "t", IN_UTC, LAYOUT)


def test_arrow_is_known_by_its_content_and_shows_its_headers(tmp_path):
    path = saved(pd.DataFrame({"time": [utc(2024, 1, 1)], "value": 1.5}), "arrow", tmp_path)
    assert read_table(path, "t.parquet", IN_UTC, TIME_AND_VALUE)["value"].to_list() == [1.5]
    assert public_columns(path, "t.feather") == ["time", "value"]
    path.write_bytes(b"FEA1" + bytes(40) + b"FEA1")
    assert "first Feather format" in refusal(read_table, path, "t.feather", IN_UTC, LAYOUT)


def test_full_width_digits_are_digits():
    frame = pl.DataFrame({"value": ["\uff0d\uff11\uff12\uff0e\uff15", "3"]})
    assert read_table(frame, "t", IN_UTC, TIME_AND_VALUE[1:])["value"].to_list() == [-12.5, 3]


def test_an_error_cell_in_text_gets_the_line_that_makes_it_empty():
    frame = pl.DataFrame({"value": ["#DIV/0!", "3"]})
    assert 'missing = ["#DIV/0!"]' in refusal(read_table, frame, "t", IN_UTC, TIME_AND_VALUE[1:])


@pytest.mark.parametrize("form", [*FILES, *FRAMES])
def test_a_date_and_a_clock_are_joined_in_every_format(tmp_path, form):
    moments = pd.Series(pd.date_range("2024-01-01 23:00", periods=3, freq="h"))
    frame = pd.DataFrame({"day": moments.dt.normalize(), "at": moments.dt.time, "value": 1})
    declared = Declared("vintage", columns={"time": "day", "time_of_day": "at"}, time_zone="UTC")
    table = read_table(saved(frame, form, tmp_path), "t", declared, TIME_AND_VALUE)
    assert table["time"].to_list() == moments.dt.tz_localize("UTC").to_list()


def test_an_arrow_dictionary_in_pandas_keeps_the_type_of_its_values():
    coded = pa.table({"value": pa.array(np.float32([0.7, 0.1])).dictionary_encode()})
    frame = coded.to_pandas(types_mapper=pd.ArrowDtype)
    assert read_table(frame, "t", IN_UTC, TIME_AND_VALUE[1:])["value"].to_list() == [0.7, 0.1]


@pytest.mark.parametrize("form", ["parquet", *FRAMES])
def test_lists_are_refused_by_their_column(tmp_path, form):
    source = saved(pd.DataFrame({"value": [[1], [2]]}), form, tmp_path)
    assert "'value' holds" in refusal(read_table, source, "t", IN_UTC, TIME_AND_VALUE[1:])
