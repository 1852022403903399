import gzip
import io
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from support.tables import refusal, utc, written

from foreseal.errors import InvalidInput
from foreseal.tables import Column, Declared, sources
from foreseal.tables.reader import public_columns, read_batches, read_table, read_tables
from foreseal.tables.repeats import drop_repeats
from foreseal.tables.sources import table_files

LAYOUT = [Column("time", "time"), Column("site_id", "text"), Column("value", "number", blank=True)]
CLEAN = (
    "time,site_id,value\n"
    "2024-01-13T00:00:00Z,06,1234.5\n"
    "2024-01-14T06:30:00Z,NA,\n"
    "2024-01-15T00:00:00Z,Köln,-0.25\n"
)
ROWS = [
    (utc(2024, 1, 13), "06", 1234.5),
    (utc(2024, 1, 14, 6, 30), "NA", None),
    (utc(2024, 1, 15), "Köln", -0.25),
]
FRAME = pl.DataFrame(ROWS, schema=["time", "site_id", "value"], orient="row")


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", private=False, **declared):
        path = written(tmp_path, {name: content})[name]
        return read_table(path, name, Declared("vintage", private, **declared), LAYOUT)

    return read


def each_line(change):
    return "".join(f"{change(line)}\n" for line in CLEAN.splitlines())


def binary(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def workbook(**sheets):
    def write(stream):
        with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)

    return binary(write)


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "unfinished.csv": CLEAN.rstrip(),
    "german.csv": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "excel-hint.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "tabs-misnamed.CSV": CLEAN.replace(",", "\t"),
    "aligned.txt": CLEAN.replace("NA,", "NA,NA").replace(",", "   "),
    "headers.csv": CLEAN.replace("time,site_id,value", " Time ,Site ID,VALUE"),
    "title.csv": 'The time and value by site_id\n"Source: us, 2024",,\n\n' + CLEAN,
    "comments.csv": "# time,site_id,value\n" + CLEAN.replace(",\n", ",\n# checked, twice, today\n"),
    "numpy.csv": "# " + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n", "\n,,\n\n  \n"),
    "quoted.csv": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "padded.csv": each_line(lambda line: " , ".join(f'"{cell}"' for cell in line.split(","))),
    "spaced.csv": CLEAN.replace(",", ", "),
    "reordered.csv": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "notes.csv": each_line(lambda line: f'{line},"a, ""b""\nc"').replace('"a, ""b""\nc"', "n", 1),
    "inches.csv": each_line(lambda line: f'5" disk,{line}'),
    "trailing.csv": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "accountant.csv": CLEAN.replace("1234.5", '"1,234.50"').replace("-0.25", "(0.25)"),
    "typeset.csv": CLEAN.replace("1234.5", "1\u202f234.5").replace("-0.25", "\u22122.5E-1"),
    "decomposed.csv": CLEAN.replace("ö", "o\u0308"),
    "r.csv": CLEAN.replace("NA,", "NA,NA"),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "table.parquet": binary(FRAME.write_parquet),
    "lines.jsonl": FRAME.write_ndjson(),
    "python.jsonl": FRAME.write_ndjson().replace("null", "NaN").replace("\n", "\n\n"),
    "array.json": FRAME.write_json(),
    "book.xlsx": workbook(
        notes=[["Read me"]],
        data=[["Title"], [], FRAME.columns, *((t.isoformat(), *rest) for t, *rest in ROWS)],
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_saved_reads_like_the_clean_one(read, name):
    assert read(SAVED[name], name).drop("row").rows() == ROWS


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("title.csv", [5, 6, 7]),
        ("empty-rows.csv", [5, 9, 13]),
        ("notes.csv", [2, 4, 6]),
        ("python.jsonl", [1, 3, 5]),
        ("book.xlsx", [4, 5, 6]),
    ],
)
def test_rows_are_numbered_as_an_editor_shows_them(read, name, rows):
    assert read(SAVED[name], name)["row"].to_list() == rows


@pytest.mark.parametrize("name", ["clean.csv", "notes.csv", "zipped.csv.gz", "python.jsonl"])
def test_the_block_size_changes_nothing(read, name, monkeypatch):
    whole = read(SAVED[name], name)
    for size in range(70, 110, 3):
        monkeypatch.setattr(sources, "BLOCK_BYTES", size)
        assert read(SAVED[name], name).equals(whole)


def valued(*cells, separator=","):
    lines = [("time", "site_id", "value"), *(("2024-01-01", "x", cell) for cell in cells)]
    return "".join(separator.join(line) + "\n" for line in lines)


@pytest.mark.parametrize(
    ("content", "line", "declared", "values"),
    [
        (valued('"1,234"', "7"), 'decimal = ","', {"decimal": ","}, [1.234, 7]),
        (valued('"1,234"', "7"), 'decimal = "."', {"decimal": "."}, [1234, 7]),
        (valued("1.234", separator=";"), 'decimal = ","', {"decimal": ","}, [1234]),
        (valued("?", "7"), 'missing = ["?"]', {"missing": ["?"]}, [None, 7]),
        (valued("-9999.0", "7"), 'missing = ["-9999"]', {"missing": ["-9999"]}, [None, 7]),
        (valued("-9999", "7"), "missing = []", {"missing": []}, [-9999, 7]),
        (CLEAN.encode("cp1252"), '"cp1252"', {"encoding": "cp1252"}, [1234.5, None, -0.25]),
        (CLEAN.encode("utf-16"), '"utf-16"', {"encoding": "utf-16"}, [1234.5, None, -0.25]),
        ("2024-01-01,x,7\n", "header = [", {"header": FRAME.columns}, [7]),
        (valued("7").replace("value", "close"), '"close"', {"columns": {"value": "close"}}, [7]),
    ],
)
def test_an_ambiguous_file_names_the_line_that_settles_it(read, content, line, declared, values):
    assert line in refusal(read, content, private=True)
    assert read(content, private=True, **declared)["value"].to_list() == values


def test_a_price_of_9999_is_no_marker(read):
    assert read(valued("9999", "9800", "9950"), private=True)["value"].max() == 9999


def test_only_text_in_a_workbook_can_have_thousands_points(read):
    def values(*cells, **declared):
        book = workbook(data=[FRAME.columns, *(["2024-01-01", "x", cell] for cell in cells)])
        return read(book, "t.xlsx", **declared)["value"].to_list()

    assert values(1.234, 7) == values("1.234", "7.0") == [1.234, 7]
    assert "decimal" in refusal(values, "1.234", 7)
    assert values("1.234", 1.234, decimal=",") == [1234, 1.234]


def test_two_sheets_with_the_columns_need_a_choice(read):
    first, second = ([FRAME.columns, ["2024-01-01", "x", value]] for value in (1, 1 / 3e12))
    book = workbook(old=first, new=second)
    assert 'sheet = "old"' in refusal(read, book, "t.xlsx")
    assert read(book, "t.xlsx", sheet="new")["value"][0] == pytest.approx(
        1 / 3e12, rel=1e-15, abs=0
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (valued("1", "1,5"), "row 3: 4 fields"),
        (valued("1") + "2024-01-02,5\n", "row 3: 2 fields"),
        (valued("1,5") + "2024-01-02,5\n", "row 2: 4 fields"),
        (valued("1", '"2'), "row 3: a quoted cell"),
        (valued("1", "2 kg"), "row 3: 'value' ('2 kg') is not a number"),
        (valued("1.5", "2.5", '"3,5"'), "row 4: 'value' ('3,5') is not a number"),
        (valued("1") + "Total,,1\n", "row 3: 'time' ('Total') is not a time"),
        (valued("1") + ",x,1\n", "row 3: 'time' is empty"),
        ("time,site_id,value,Value\n2024-01-01,x,1,2\n", "more than one column for 'value'"),
        ("", "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (SAVED["table.parquet"][:-9], "not a whole Parquet file"),
        (SAVED["book.xlsx"][:-99], "not a workbook"),
        ('{"time": "2024-01-01"}\n{"time": \n', "row 2: not JSON"),
        ('{"time": "2024-01-01", "site_id": "x", "value": 1, "value": 2}', "a key twice"),
        ('{"time": "2024-01-01", "site_id": "x", "value": [1]}', "holds List cells"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, cause):
    assert cause in refusal(read, content)


@pytest.mark.parametrize(
    "content",
    [
        valued("1", "8675 kg"),
        valued("8,675"),
        "2024-01-01,x,8675\n2024-01-02,y,8675\n",
        "value,site_id,time\n2024-01-01,x,8675\n",
        "Mean 8675,total\nwhen,site_id,value\n2024-01-01,x,1\n",
    ],
)
def test_messages_about_outcomes_show_no_value(read, content):
    assert "675" not in refusal(read, content, private=True)


def test_words_are_not_shown_where_they_may_be_the_outcomes(read):
    assert "fraud" not in refusal(read, valued("fraud", "fine"), private=True)


def test_flags(tmp_path):
    def flags(*cells):
        path = written(tmp_path, {"t.csv": "n,label\n" + "".join(f"1,{c}\n" for c in cells)})
        layout = [Column("n", "number"), Column("label", "flag", blank=True)]
        table = read_table(path["t.csv"], "t.csv", Declared("vintage", missing=[-9]), layout)
        return table["label"].to_list()

    assert flags("1", "0.0", "TRUE", " no", "", "-9.0") == [True, False, True, False, None, None]
    assert "row 3" in refusal(flags, "1", "2")


def test_small_files_are_read_together_but_judged_apart(tmp_path):
    def values(files):
        batches = list(read_batches(written(tmp_path, files), Declared("vintage"), LAYOUT))
        assert len(batches) == 1
        return batches[0].typed().select("file", "row", "value").rows()

    comma, point = valued('"1,500"', '"2,5"'), valued('"1,500"', "2.5")
    assert values({"a.csv": comma, "b.csv": point}) == [
        ("a.csv", 2, 1.5),
        ("a.csv", 3, 2.5),
        ("b.csv", 2, 1500),
        ("b.csv", 3, 2.5),
    ]
    assert "b.csv, row 2" in refusal(values, {"a.csv": comma, "b.csv": valued('"1,500"')})


def test_frames_read_like_files():
    plain = pd.DataFrame(ROWS, columns=FRAME.columns)
    local = plain.assign(time=plain["time"].dt.tz_convert("Asia/Tokyo").dt.as_unit("s"))
    frames = [FRAME, FRAME.lazy(), plain, plain.convert_dtypes(), plain.astype(object)]
    frames += [local.set_index(["time", "site_id"]), plain.astype({"site_id": "category"})]
    for frame in frames:
        assert read_table(frame, "frame", Declared("candidates"), LAYOUT).drop("row").rows() == ROWS


def test_pandas_frames_need_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from foreseal.tables import Column, Declared
from foreseal.tables.reader import read_table
frame = pd.DataFrame({"t": pd.to_datetime(["2024-01-01T01:00+01:00"]), "s": ["06"]})
table = read_table(frame, "f", Declared("x"), [Column("t", "time"), Column("s", "text")])
print(table["t"][0].isoformat(), table["s"][0])
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["2024-01-01T00:00:00+00:00", "06"]


def test_repeated_rows_collapse_or_follow_the_policy(read):
    def kept(*cells, **declared):
        table = read(valued(*cells))
        return drop_repeats(table, ["time"], "t.csv", Declared("vintage", **declared))["value"]

    assert kept("1", "1.0").to_list() == [1]
    assert "time 2024-01-01T00:00:00Z: row 2 and row 3" in refusal(kept, "1", "2")
    assert kept("1", "2", repeated_times="last").to_list() == [2]


def test_notes_beside_tables_are_passed_over(tmp_path):
    notes = {"m/README": "hi", "m/meta.yml": "a: 1", "m/tasks.json": '{\n "a": 1}', "~$t.xlsx": ""}
    tables = {"m/readme-model.csv": "", "m/t.json": "[{}]", "m/t.feather": ""}
    assert list(table_files(written(tmp_path, notes | tables))) == list(tables)


@given(place=st.integers(0, len(CLEAN)), junk=st.text('\n\r",; #\0-.9é', max_size=4))
def test_damage_never_raises_anything_but_a_refusal(tmp_path_factory, place, junk):
    content = CLEAN[:place] + junk + CLEAN[place:]
    path = written(tmp_path_factory.mktemp("fuzz"), {"t.csv": content})["t.csv"]
    try:
        assert len(read_table(path, "t.csv", Declared("vintage"), LAYOUT)) in (2, 3)
    except InvalidInput as error:
        assert "t.csv" in str(error)


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        *((name, SAVED[name], FRAME.columns) for name in ("bom.csv", "german.csv", "tabs.tsv")),
        ("table.parquet", SAVED["table.parquet"], FRAME.columns),
        ("western.csv", CLEAN.encode("cp1252"), FRAME.columns),
        ("unreadable.csv", "Größe,n\n1,2\n".encode("cp1252"), []),
        ("headerless.csv", CLEAN.partition("\n")[2], []),
        ("two-separators.csv", "abc,0.5;x\n1bc,0.3;x\n2bc,0.1;x\n", []),
        ("lines.jsonl", SAVED["lines.jsonl"], []),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_only_what_is_surely_a_header_is_public(tmp_path, name, content, columns):
    assert public_columns(written(tmp_path, {name: content})[name], name) == columns


def test_files_that_are_read_together_are_read_as_each_is_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 200)
    header, _, body = CLEAN.partition("\n")
    texts = {"empty.csv": f"{header}\n", "long.csv": f"{header}\n{body * 9}", "a.csv": CLEAN}
    texts |= {"b.csv": CLEAN.replace("06,", "07,"), "c.tsv": CLEAN.replace(",", "\t")}
    files, declared = written(tmp_path, texts), Declared("vintage")
    together = {name: table.rows() for name, table, _ in read_tables(files, declared, LAYOUT)}
    assert [*map(len, together.values())] == [27, 3, 3, 3, 0]
    for name, path in files.items():
        assert together[name] == read_table(path, name, declared, LAYOUT).rows()
