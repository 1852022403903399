from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import refusal, utc

from foreseal.tables import Column, Declared
from foreseal.tables.reader import read_table

MOMENT = utc(2024, 3, 13, 15, 30)


def times(*cells, **declared):
    frame = pl.DataFrame({"time": cells[0] if isinstance(cells[0], pl.Series) else cells})
    table = read_table(frame, "t", Declared("vintage", **declared), [Column("time", "time")])
    return table["time"].to_list()


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-13T15:30:00Z",
        "2024-03-13t15:30z",
        "2024-03-13 15:30:00+00",
        "2024-03-13 15:30:00 UTC",
        "2024-03-13T15:30:00.000000000Z",
        "2024-03-13T21:00:00+0530",
        "2024-03-13 10:30:00,000 \u221205:00",
        "2024-03-13 16:30:00 +0100 CET",
        "2024-03-13T16:30:00+01:00[Europe/Paris]",
        "2024-03-13 03:30:00 PM GMT",
        "2024-03-14 12:30 a.m. UTC+9",
        "20240313T153000Z",
        " 2024/3/13 15:30 Z ",
        "13.03.2024 16:30 +01:00",
        "3/13/2024 3:30 PM Z",
        "Wed, 13 Mar 2024 15:30:00 GMT",
        "March 13, 2024, 15:30 UTC",
        "Wed Mar 13 2024 16:30:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_any_spelling_with_an_offset(text):
    assert times(text) == [MOMENT]
    assert times("2024-03-13T15:30:00Z", text) == [MOMENT, MOMENT]


@given(
    st.lists(
        st.tuples(
            st.datetimes(
                datetime.fromisoformat("1600-01-01"), datetime.fromisoformat("9000-01-01")
            ),
            st.integers(-14 * 60, 14 * 60),
            st.sampled_from(["auto", "minutes", "seconds", "milliseconds"]),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_iso_times_agree_with_the_standard_library(drawn):
    texts = [
        moment.replace(tzinfo=timezone(timedelta(minutes=offset))).isoformat(timespec=precision)
        for moment, offset, precision in drawn
    ]
    assert times(*texts) == [datetime.fromisoformat(text).astimezone(UTC) for text in texts]


def test_a_plain_date_is_its_utc_midnight_unless_a_zone_is_declared():
    assert times("2024-03-13") == times("13-Mar-2024") == times(20240313) == [utc(2024, 3, 13)]
    assert times("2024-03-13", time_zone="Asia/Tokyo") == [utc(2024, 3, 12, 15)]


@pytest.mark.parametrize(
    ("cell", "line", "declared"),
    [
        ("2024-03-13 15:30:00", 'time_zone = "UTC"', {"time_zone": "UTC"}),
        ("2024-03-13 11:30", "time_zone", {"time_zone": "America/New_York"}),
        ("2024-03-13 09-PM", "time_zone", {"time_zone": "+05:30"}),
        (MOMENT.replace(tzinfo=None), "time_zone", {"time_zone": "UTC"}),
        ("1710343800", 'epoch_unit = "s"', {"epoch_unit": "s"}),
        (1710343800000.0, 'epoch_unit = "ms"', {"epoch_unit": "ms"}),
        (1710343800 * 10**9, 'epoch_unit = "ns"', {"epoch_unit": "ns"}),
        ("45364,64583333", '"spreadsheet"', {"epoch_unit": "spreadsheet", "time_zone": "UTC"}),
        ("13/03/24 15h30 +00", "time_format", {"time_format": "%d/%m/%y %Hh%M %z"}),
        ("2024-13-03T15:30:00Z", "time_format", {"time_format": "%Y-%d-%mT%H:%M:%SZ"}),
    ],
)
def test_an_ambiguous_time_names_the_line_that_settles_it(cell, line, declared):
    assert line in refusal(times, cell)
    assert times(cell, **declared) == [MOMENT]


def test_day_or_month_first_is_never_guessed():
    assert 'time_format = "%d/%m/%Y" or time_format = "%m/%d/%Y"' in refusal(times, "01/02/2024")
    assert times("01/02/2024", time_format="%m/%d/%Y") == [utc(2024, 1, 2)]
    assert times("01/02/2024", "13/02/2024")[0] == utc(2024, 2, 1)
    assert "day or the month" in refusal(times, "13/02/2024", "02/13/2024")
    assert "not a time" in refusal(times, "02/13/2024", time_format="%d/%m/%Y")


@pytest.mark.parametrize(
    ("cell", "declared"),
    [
        ("2024-03-13T15:30:00.0000001Z", {}),
        ("13/03/2024 15:30:00.0000001Z", {"time_format": "%d/%m/%Y %H:%M:%S.%fZ"}),
        (1710343800 * 10**9 + 1, {"epoch_unit": "ns"}),
        ("1710343800.0000001", {"epoch_unit": "s"}),
        (pl.Series([1], dtype=pl.Datetime("ns", "UTC")), {}),
    ],
)
def test_digits_past_microseconds_are_refused(cell, declared):
    assert "past microseconds" in refusal(times, cell, **declared)


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-30",
        "24-03-13",
        "9999-12-31T23:59:59-14:00",
        "2024-03-13 15:30 EST",
        "2024-03-13T25:00:00Z",
        "2024-03-13T23:59:60Z",
        "2024-03-13 15:30:00 PM Z",
        "2024-03-13 09-05",
    ],
)
def test_what_is_no_certain_time_is_refused(text):
    assert "row 2" in refusal(times, "2024-03-13T00:00:00Z", text)
    assert "row 1" in refusal(times, text)


def test_a_date_and_a_clock_in_separate_columns():
    def read(**columns):
        frame = pl.DataFrame({"Day": [MOMENT.date()], "Time": ["15:30"]})
        declared = Declared("vintage", columns=columns, time_zone="UTC")
        return read_table(frame, "t", declared, [Column("time", "time")]).rows()

    assert "time_of_day" in refusal(read)
    assert read(time="Day", time_of_day="Time") == [(1, MOMENT)]


def test_only_the_cell_at_fault_is_named():
    for good, declared in [
        ("1710343800", {"epoch_unit": "s"}),
        ("13|03|24", {"time_format": "%d|%m|%y"}),
    ]:
        message = refusal(times, good, good, "Total", **declared)
        assert "row 3" in message and "row 1" not in message


def test_clock_changes():
    zone = {"time_zone": "Europe/Paris"}
    night = [f"2024-10-27 0{hour}:00" for hour in (1, 2, 2, 3)]
    hourly = [utc(2024, 10, 26, 23) + timedelta(hours=n) for n in range(4)]
    assert "repeated_hour" in refusal(times, *night, **zone)
    assert times(*night, **zone, repeated_hour="file_order") == hourly
    assert times(*night[::-1], **zone, repeated_hour="file_order") == hourly[::-1]
    assert times(night[1], **zone, repeated_hour="later") == [hourly[2]]
    assert "skipped by the clocks" in refusal(times, "2024-03-31 02:30", **zone)


def test_declarations_are_checked_before_any_file_is_read():
    declared = Declared("vintage", columns={"tiem": "date"}, time_zone="Mars/Base", encoding="hex")
    message = refusal(declared.check, {"time"})
    assert all(field in message for field in ("columns.tiem", "time_zone", "encoding"))
