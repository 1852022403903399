"""Every command and snippet in the manual runs, and every link leads somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.needs import ROOT, program

BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PACKAGE = ROOT / "src" / "foreseal"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
TUTORIALS = ROOT / "docs" / "tutorials"
PAGES = [*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("examples/*/README.md")]


@pytest.mark.parametrize(
    "page", [p for p in MANUAL if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_a_pages_blocks_run_in_order(page, tmp_path):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    script = "".join(
        text if kind == "sh" else f"python - <<'SNIPPET'\n{text}SNIPPET\n" for kind, text in blocks
    )
    if "Rscript" in script:
        program("Rscript")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [program("bash"), "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "CHECKOUT": str(ROOT)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


def test_the_readmes_study_prints_what_the_readme_shows(tmp_path):
    """A line of three dots stands for any lines that the README leaves out."""
    readme = (ROOT / "README.md").read_text("utf-8")
    blocks = dict(re.findall(r"^```(toml|console)\n(.*?)^```$", readme, re.MULTILINE | re.DOTALL))
    (tmp_path / "study.toml").write_text(blocks["toml"], "utf-8")
    for name in ("model.py", "weather.csv.gz"):
        shutil.copy(PACKAGE / "demo" / name, tmp_path)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", blocks["console"], re.MULTILINE)
    statuses = []
    for command, shown in steps:
        done = subprocess.run(
            [sys.executable, "-m", *shlex.split(command)],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        lines = shown.splitlines(keepends=True)
        pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
        assert re.fullmatch(pattern, done.stdout + done.stderr), done.stdout + done.stderr
        statuses.append(done.returncode)
    assert statuses == [0, 0, 3]


@pytest.mark.parametrize(
    ("page", "example", "script"),
    [("r-trial.md", "tooth-growth", "analysis.R"), ("test-set.md", "tumours", "prepare.py")],
)
def test_a_tutorial_holds_its_examples_files(page, example, script):
    for name in ("study.toml", script):
        text = (ROOT / "examples" / example / name).read_text("utf-8")
        assert f"cat > {name} <<'END'\n{text}END" in (TUTORIALS / page).read_text("utf-8")


def test_the_paths_on_the_contributors_page_exist():
    text = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    paths = re.findall(r"`(\w[\w/]*(?:/|\.py))`", text)
    assert "gate/steps/run.py" in paths
    assert [p for p in paths if not any((home / p).exists() for home in (ROOT, PACKAGE))] == []


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
            name, _, anchor = target.partition("#")
            path = page.parent / name if name else page
            text = path.read_text("utf-8") if anchor and path.is_file() else ""
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", text, re.M)
            ]
            if not path.exists() or (anchor and anchor not in headings):
                broken.append((page.name, target))
    assert broken == []


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_an_index_lists_every_page(index):
    path = ROOT / index
    links = [f"({page.relative_to(path.parent).as_posix()})" for page in MANUAL if page != path]
    assert [link for link in links if link not in path.read_text("utf-8")] == []


def test_no_page_repeats_a_heading():
    """A link could reach only the first."""
    for page in MANUAL:
        headings = re.findall(r"^##+ (.*)", page.read_text("utf-8"), re.M)
        assert len(headings) == len(set(headings)), page


def test_the_pages_that_the_source_names_exist():
    sources = [path for suffix in ("py", "toml", "yml") for path in PACKAGE.rglob(f"*.{suffix}")]
    text = "".join(path.read_text("utf-8") for path in sources)
    pages = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert pages
    assert [page for page in pages if not (ROOT / page).exists()] == []


def test_the_study_file_reference_is_current():
    generator = runpy.run_path(ROOT / "docs" / "study_file.py")
    assert generator["PAGE"].read_text("utf-8") == generator["render"]()


def test_the_statsforecast_tutorial_holds_the_examples_plan():
    plan = (ROOT / "examples" / "fertility" / "study.toml").read_text("utf-8")
    assert f"```toml\n{plan}```" in (TUTORIALS / "statsforecast.md").read_text("utf-8")
