"""`submit --dry-run`, whose Markdown goes into a pull request."""

from itertools import product

from markdown_it import MarkdownIt
from support.cli import foreseal as cli
from support.lab import snapshot
from support.teams import HEADER, Teams, date, rows

from foreseal.gate.offer import Offer


def test_each_file_is_valid_or_not_in_time_or_late_and_whole_or_not(tmp_path):
    (tmp_path / "hub").mkdir()
    hub = Teams(tmp_path / "hub", key="maintainer")
    hub.submit(hub.write("a", 0), key="a")
    hub.week(1)
    hub.write("b", 0), hub.write("b", 1, "oops"), hub.write("b", -52)
    hub.write("a", 1, locations=["06"], horizons=[1], levels=[0.1, 0.5])
    project = hub.project("maintainer")
    project._key = None
    hub.key("maintainer").unlink()
    before = snapshot(tmp_path)
    found = project.dry_run("s", hub.output)
    assert snapshot(tmp_path) == before
    files = {file.file: file for file in found.files}
    assert {name: file.status for name, file in files.items()} == {
        f"a/{date(0)}-a.csv": "already_logged",
        f"a/{date(1)}-a.csv": "in_time",
        f"b/{date(-52)}-b.csv": "outside_the_plan",
        f"b/{date(0)}-b.csv": "late",
        f"b/{date(1)}-b.csv": "invalid",
    }
    partial = files[f"a/{date(1)}-a.csv"]
    assert [text.partition(": ")[2] for text in partial.missing] == [
        "series 25",
        "horizon 2w",
        "a finite value for quantile 0.9, in 1 forecast",
    ]
    assert files[f"b/{date(0)}-b.csv"].missing == []
    assert [text.split()[0] for text in found.missing] == ["base", "b", "base"]
    assert f"must be signed by `{partial.held_by[0]}`" in found.markdown()
    assert found.exit_status == 2
    assert project.dry_run("s", hub.write("b", 0)).exit_status == 3
    assert project.dry_run("s", hub.write("b", 1)).exit_status == 0
    assert project.dry_run("s", hub.write("b", -52)).exit_status == 2
    assert hub.project("b").dry_run("s", hub.write("a", 1)).exit_status == 2


def test_users_text_is_never_markup(tmp_path):
    hub = Teams(tmp_path, participants="open")
    odd = "`` @everyone #1 <img src=x> [a](b) www.example.org | `"
    hub.write(odd, 0)
    hub.write("b", 0, HEADER + rows(0).replace("100.6", '"\n# @you `x"'))
    hub.write("a", 0, HEADER.replace("\n", ",@column\n") + rows(0).replace("\n", ",1\n"))
    cli("submit", "s", "model-output", "--dry-run", "-o", "out.md", cwd=tmp_path, expect=2)
    tokens = MarkdownIt().parse((tmp_path / "out.md").read_text())
    inline = [child for token in tokens for child in token.children or ()]
    kinds = {"text", "code_inline", "softbreak", "strong_open", "strong_close"}
    assert {child.type for child in inline} <= kinds
    prose = "".join(child.content for child in inline if child.type == "text")
    assert not set(prose) & set("@#<[`|")
    quoted = [child.content for child in inline if child.type == "code_inline"]
    assert odd in quoted
    assert all(any(word in text for text in quoted) for word in ("@you", "@column"))


def test_a_file_of_another_target_alone_passes(tmp_path):
    hub = Teams(tmp_path)
    path = hub.write("a", 0)
    path.write_text(path.read_text().replace(",x,", ",deaths,"))
    found = hub.project().dry_run("s", path)
    assert (found.exit_status, found.files[0].status) == (0, "outside_the_plan")
    assert list(found.left_out) == ["other targets"]
    path.write_text(path.read_text().replace(",deaths,", ",,"))
    assert hub.project().dry_run("s", path).exit_status == 2


def test_many_files_are_judged_as_each_is_alone_without_being_read_alone(tmp_path, monkeypatch):
    hub = Teams(tmp_path, participants="open")
    hub.week(2)
    for team, week in product(range(7), (0, 1, 3)):
        hub.write(f"team{team}", week, horizons=(1, 2)[: 1 + team % 2])
    both = hub.write("a", 1, HEADER + rows(1) + rows(2, levels=(0.1, 0.5)))
    falling = hub.write("b", 3, HEADER + rows(3).replace("101.4", "1", 1))
    project, reads, read = hub.project(), [], Offer.read
    monkeypatch.setattr(Offer, "read", lambda *given: reads.append(1) or read(*given))
    files = {file.file: file for file in project.dry_run("s", hub.output).files}
    assert len(reads) < len(files)
    for path in (both, falling, *hub.output.glob("team[01]/*")):
        (alone,) = project.dry_run("s", path).files
        assert files[alone.file] == alone
    mixed = files[f"a/{both.name}"]
    assert (mixed.rows, *mixed.late.values()) == (8, 4)
    assert files[f"b/{falling.name}"].missing[0].endswith("in rising order, in 1 forecast")
