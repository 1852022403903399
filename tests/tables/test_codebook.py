"""Holding tables to a codebook, and making up tables that fit one."""

import csv
import gzip
import random
import re
from datetime import date

import msgspec
import pandas as pd
import polars as pl
import pytest
from support.saving import saved

from foreseal.codebook import Field, admits_more
from foreseal.errors import InvalidInput
from foreseal.tables.codebook import fit, require_sound
from foreseal.tables.declared import Declared
from foreseal.tables.made_up import made_up, write

DECLARED = Declared("vintage", private=True)


def column(kind="string", name="x", constraints=None, **others):
    return msgspec.convert(
        {"name": name, "type": kind, "constraints": constraints or {}, **others}, Field
    )


def fit_of(folder, text, *codebook, name="d.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return fit({name: folder / name}, codebook, DECLARED)


@pytest.mark.parametrize(("cell", "is_named"), [("1,5", True), ("one", False)])
def test_decimal_commas_point_to_their_declaration(tmp_path, cell, is_named):
    field = column("number")
    [problem] = fit_of(tmp_path, f"{field.name};other\n{cell};1\n2;1\n", field).problems
    assert ("decimalChar" in problem) == is_named


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        (column("number"), ["1", "-2.5e3", " 3 ", "NA", ""], ["abc", "1,5", "null", "NaN"]),
        (column("number", decimalChar=","), ["1,5", "2"], ["1.5"]),
        (column("number", missingValues=["-99"]), ["-99"], ["NA"]),
        (column("integer"), ["1", "1e+05", "2.0"], ["1.5", "inf", "TRUE"]),
        (column("boolean"), ["TRUE", "false", "1"], ["yes", "2"]),
        (column("boolean", trueValues=["yes"], falseValues=["no"]), ["yes", "no"], ["TRUE"]),
        (column("date"), ["2024-02-29"], ["2023-02-29", "1/2/2024", "2024-01-01T10:00"]),
        (column("date"), ["2024-01-01/2024-01-07"], ["2024-01-01/2024-01-31"]),
        (column("date", format="%d/%m/%Y"), ["31/01/2024"], ["2024-01-31"]),
        (column("yearmonth"), ["2024-02"], ["2024-13", "2024-02-01"]),
        (column("time", constraints={"maximum": "12:00:00"}), ["11:59:59"], ["12:00:01", "25:00"]),
        (
            column("datetime", constraints={"minimum": "2024-01-01T00:00:00Z"}),
            ["2024-01-01 00:00:00", "2023-12-31T23:30:00-01:00"],
            ["2024-01-01T00:30:00+01:00"],
        ),
        (column(constraints={"required": True}), ["a", "None"], ["", "NA"]),
        (column(constraints={"required": True}, missingValues=[""]), ["NA"], [""]),
        (column("number", constraints={"minimum": 0, "maximum": 1}), ["0", "1"], ["-1e-9", "Inf"]),
        (column("number", constraints={"exclusiveMinimum": 0}), ["1e-9"], ["0"]),
        (column("integer", constraints={"exclusiveMaximum": 5}), ["4"], ["5"]),
        (column("number", constraints={"enum": [0.5, 1]}), ["0.50", "1.0", "NA"], ["2"]),
        (column(constraints={"enum": ["OJ"]}), ["OJ"], ["oj", "OJ "]),
        (column(constraints={"minLength": 2, "maxLength": 3}), ["éé", "abc"], ["é", "abcd"]),
        (column(constraints={"pattern": "P[0-9]+|Q"}), ["P12", "Q"], ["xP1", "P1x", "QQ"]),
        (
            column("integer", constraints={"unique": True}),
            ["9007199254740992", "9007199254740993", "1", "NA", "NA"],
            ["1.0"],
        ),
    ],
)
def test_just_the_faulty_rows_are_named(tmp_path, field, good, bad):
    text = "id,x\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate([*good, *bad]))
    found = fit_of(tmp_path, text, field)
    named = {int(row) for line in found.problems for row in re.findall(r"\d+", line.split(":")[0])}
    assert named == set(range(len(good) + 2, len(good) + len(bad) + 2))
    assert (found.rows, found.unlisted) == (len(good) + len(bad), ["id"])


@pytest.mark.parametrize(
    "text",
    [
        '"","x","g"\n"1",1.5,"a"\n"2",NA,NA\n',
        '"x" "g"\n"1" 1.5 "a"\n"2" NA NA\n',
        '"x"\t"g"\n"first"\t1.5\t"a"\n"second"\tNA\tNA\n',
        "\ufeffx;g\r\n1.5;a\r\nNA;\r\n\r\n",
        ",x,g\n0,1.5,a\n1,,\n",
    ],
)
def test_tables_are_read_as_r_and_pandas_write_them(tmp_path, text):
    found = fit_of(tmp_path, text, column("number"), column(name="g"))
    assert (found.rows, found.problems, found.unlisted) == (2, [], [])
    assert fit_of(tmp_path, text).rows == 2


@pytest.mark.parametrize("form", ["csv", "parquet", "arrow"])
def test_a_weekly_period_is_the_date_on_which_it_ends(tmp_path, form):
    weeks = pd.DataFrame({"x": pd.period_range("2024-01-01", periods=3, freq="W-SAT")})
    files = {f"d.{form}": saved(weeks, form, tmp_path)}
    found = fit(files, [column("date", constraints={"maximum": "2024-01-19"})], DECLARED)
    row = 4 if form == "csv" else 3
    assert found.problems == [f"d.{form}, row {row}: 'x' is above the maximum"]


def test_a_header_must_be_exact_and_a_first_row_is_never_shown(tmp_path):
    codebook = column(name="len"), column(name="supp"), column(name="dose")
    assert fit_of(tmp_path, "Len,supp\n1,a\n", *codebook).problems == [
        "d.csv has no column 'len', only 'Len'",
        "d.csv has no column 'dose'",
    ]
    found = fit_of(tmp_path, "secret,hidden\nmore,words\n", *codebook)
    assert len(found.problems) == 3
    assert "secret" not in repr(found)


def test_rows_add_up_over_files_and_must_be_unique_across_them(tmp_path):
    (tmp_path / "a.csv").write_text("x,day,ok\n1,01/02/2024,yes\n2,02/02/2024,no\n")
    typed = {"x": [3.0, 2.0, None], "day": [date(2024, 2, 3)] * 3, "ok": [True] * 3}
    pl.DataFrame(typed).write_parquet(tmp_path / "b.parquet")
    (tmp_path / "README.md").write_text("About the data\n")
    codebook = (
        column("integer", constraints={"unique": True}),
        column("date", "day", format="%d/%m/%Y"),
        column("boolean", "ok", trueValues=["yes"], falseValues=["no"]),
    )
    found = fit({path.name: path for path in sorted(tmp_path.iterdir())}, codebook, DECLARED)
    assert found.rows == 5
    assert found.problems == ["b.parquet, row 2: 'x' repeats an earlier row's value"]


@pytest.mark.parametrize(
    ("codebook", "named"),
    [
        ([column(), column()], "twice"),
        ([column("number", constraints={"pattern": "1"})], "pattern cannot apply"),
        ([column(constraints={"minimum": 1})], "minimum cannot apply"),
        ([column("integer", constraints={"enum": ["a"]})], "enum must be"),
        ([column("date", constraints={"maximum": "soon"})], "maximum must be"),
        ([column("number", constraints={"minimum": 2, "maximum": 1})], "no value lies"),
        ([column(constraints={"pattern": "a)|(b"})], "no regular expression"),
    ],
)
def test_a_senseless_codebook_is_refused_by_name(codebook, named):
    with pytest.raises(InvalidInput, match=named):
        require_sound(codebook)


EVERY_KIND = (
    column(name="id", constraints={"unique": True, "pattern": "P[0-9]{4}"}),
    column(name="arm", constraints={"enum": ["a", "b"]}),
    column("number", "dose", {"enum": [0.5, 1, 2]}),
    column("boolean", "done"),
    column("number", "y", {"exclusiveMinimum": 0, "maximum": 1e-3}),
    column("integer", "n", {"unique": True, "maximum": -5}),
    column("date", "day", {"unique": True, "minimum": "2024-02-01"}, format="%d/%m/%Y"),
    column(name="words", constraints={"minLength": 70, "required": True}),
    *(column(kind, kind, {"required": True}) for kind in ("time", "datetime", "year", "yearmonth")),
)


@pytest.mark.parametrize("name", ["d.csv", "d.tsv.gz", "d.parquet", "d.jsonl"])
def test_a_made_up_table_fits_its_codebook(tmp_path, name):
    rows = random.Random(name).randrange(12, 400)
    write(made_up(EVERY_KIND, rows, {}), EVERY_KIND, name, tmp_path / name)
    found = fit({name: tmp_path / name}, EVERY_KIND, DECLARED)
    assert (found.rows, found.problems) == (rows, [])


def test_a_made_up_table_crosses_its_groups(tmp_path):
    write(made_up(EVERY_KIND, 60, {}), EVERY_KIND, "d.csv.gz", tmp_path / "d")
    rows = list(csv.DictReader(gzip.decompress((tmp_path / "d").read_bytes()).decode().split("\n")))
    groups = [(row["arm"], row["dose"], row["done"]) for row in rows]
    assert [groups.count(group) for group in set(groups)] == [5] * 12
    assert all(re.fullmatch("P[0-9]{4}", row["id"]) and 0 < float(row["y"]) <= 1e-3 for row in rows)


def test_too_few_values_to_make_up_is_said_plainly():
    with pytest.raises(InvalidInput, match="column 'x' could not be made up"):
        made_up(
            [column("integer", constraints={"unique": True, "minimum": 1, "maximum": 5})], 6, {}
        )


@pytest.mark.parametrize(
    ("rules", "weaker"),
    [
        ({"required": True, "maximum": 5, "enum": [1]}, False),
        ({"required": True, "maximum": 11, "enum": [1, 2]}, True),
        ({"required": False, "maximum": 10, "enum": [1, 2]}, True),
        ({"required": True, "maximum": 10, "enum": [1, 2, 3]}, True),
        ({"required": True, "enum": [1, 2]}, True),
    ],
)
def test_a_codebook_that_admits_more_is_weaker(rules, weaker):
    before = {"required": True, "maximum": 10, "enum": [1, 2]}
    old, new = ([{"name": "x", "type": "number", "constraints": one}] for one in (before, rules))
    assert admits_more(("codebook",), old, new) is weaker


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float64, pl.Decimal(3, 2)], ids=str)
@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
def test_ones_and_zeros_are_truth_values_with_any_decimals(tmp_path, dtype, name):
    frame, path = pl.DataFrame({"x": [1, 0, 2]}).cast(dtype), tmp_path / name
    frame.write_csv(path) if name == "d.csv" else frame.write_parquet(path)
    (problem,) = fit({name: path}, [column("boolean")], DECLARED).problems
    assert f"row {4 if name == 'd.csv' else 3}: 'x' is not of the type boolean" in problem
