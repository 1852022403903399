import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.needs import shared

from foreseal.errors import InvalidInput
from foreseal.store.canonical import canonical_bytes, parse_json

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@pytest.mark.parametrize("case", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_the_published_vectors(case):
    folder = shared("data/vectors/rfc8785")
    loaded = parse_json((folder / "input" / f"{case}.json").read_bytes(), case)
    assert canonical_bytes(loaded) == (folder / "output" / f"{case}.json").read_bytes()
    assert canonical_bytes(loaded) == bytes.fromhex((folder / "outhex" / f"{case}.txt").read_text())


def test_the_published_numbers():
    lines = shared("data/vectors/rfc8785/es6-numbers-10k.txt").read_text().split()
    assert len(lines) == 10_000
    for bits, text in (line.split(",") for line in lines):
        assert (
            canonical_bytes(struct.unpack(">d", bytes.fromhex(bits.zfill(16)))[0]) == text.encode()
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "a": 1}', "'a' is a duplicate"),
        ('{"a": [NaN]}', r"a\[0\]: the number is not finite"),
        ("[-Infinity]", "not finite"),
        ("[1e400]", "not finite"),
        ("[9007199254740992]", "unsafe"),
        ("[1e16]", "unsafe"),
        ("[-1e20]", "unsafe"),
        ("[" + "9" * 5000 + "]", "not valid JSON"),
        ('["\\ud800"]', "not valid Unicode"),
        ('{"\\udfff": 0}', "not valid Unicode"),
        ("[" * 40 + "]" * 40, "nested deeper"),
        ("[" * 100_000, "nested deeper"),
        ("{", "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_stored_exactly_is_refused(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_json(text.encode(), "doc.json")


@given(VALUES)
def test_whatever_is_accepted_survives_store_load_store(value):
    try:
        loaded = parse_json(json.dumps(value).encode(), "doc")
    except InvalidInput:
        return
    stored = canonical_bytes(loaded)
    assert parse_json(stored, "doc") == loaded
    assert canonical_bytes(parse_json(stored, "doc")) == stored


@given(st.binary() | st.text('[]{}",:0123456789eE.-\\utrueNaI ').map(str.encode))
def test_any_bytes_are_loaded_as_json_does_or_refused(content):
    try:
        assert parse_json(content, "doc") == json.loads(content)
    except InvalidInput as error:
        assert "doc" in error.message
