from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreseal.errors import InvalidInput
from foreseal.times import format_instant, parse_duration, parse_instant

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@given(st.integers(-5000, 5000), st.sampled_from(sorted(SECONDS)))
def test_a_duration_is_its_count_times_its_unit(count, unit):
    assert parse_duration(f"{count}{unit}") == timedelta(seconds=count * SECONDS[unit])


@given(st.text() | st.text("0123456789smhdw-.\n \u0663"))
def test_any_text_is_a_duration_or_is_refused(text):
    try:
        assert parse_duration(text).total_seconds() == int(text[:-1]) * SECONDS[text[-1]]
        assert text.isascii()
    except InvalidInput as error:
        assert repr(text) in error.message


@pytest.mark.parametrize("text", ["1.5h", "1h\n", "h", "1H", "999999999w", "\u0663h"])
def test_what_is_not_a_duration(text):
    with pytest.raises(InvalidInput):
        parse_duration(text)


@given(st.datetimes(timezones=st.just(UTC)))
def test_an_instant_survives_being_written(moment):
    assert parse_instant(format_instant(moment)) == moment


@pytest.mark.parametrize(
    "text", ["2025-02-01", "2025-02-01T01:00:00+01:00", "2025-02-01 00:00:00.000000000Z"]
)
def test_spellings_of_one_instant(text):
    assert parse_instant(text) == datetime(2025, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2025-02-01T00:00:00", "no time zone"),
        ("2025-02-01T00:00:00.0000001Z", "past microseconds"),
        ("01/02/2025", "not a time"),
        ("0001-01-01T00:00:00+05:00", "not a time"),
    ],
)
def test_an_ambiguous_instant_is_refused(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_instant(text)
