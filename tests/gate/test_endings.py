"""A failure that shows nothing costs nothing, three times; any other keeps the strict rule."""

import sys

import pytest
from support.authority import Key
from support.forecasts_lab import period, walk
from support.lab import ANALYSIS, Lab, assert_only_exploratory, snapshot, table, unzip
from support.own_code import activate, install
from support.reporting import Page, report_of

SECRET = table(1).splitlines()[7]
FAILING = 'cat holdout.csv; cat holdout.csv >&2; cp holdout.csv "$(sed -n 8p holdout.csv)"; exit 7'
RESULT = """open("result.json", "w").write(
    '{"tests": {"accuracy": {"estimate": 1, "p": 0.01}, "latency": {"estimate": 1, "p": 0.5}}}')
"""


def in_python(lab, script):
    lab.template = lab.template.replace('"sh"', '"python"').replace("analysis.sh", "a.py")
    lab.write("a.py", script)


def fail(lab, *options):
    return lab("run", "trial", *options, expect=4).text


def mend(lab, *options):
    lab.write("analysis.sh", ANALYSIS)
    return lab.register("--reason", "Mend the script", *options, version="2")


@pytest.fixture
def failing(lab):
    lab.write("analysis.sh", FAILING)
    lab.register()
    return lab


def test_only_the_status_the_type_and_the_place_are_shown(lab):
    in_python(lab, "row = open('holdout.csv').read().split()[7]\nprint(row)\n{}[row]\n")
    lab.register()
    said = fail(lab)
    assert "The code raised KeyError in a.py, line 3 (exit status 1)." in said
    assert SECRET not in said + fail(lab, "--json")


def test_nothing_that_the_code_wrote_reaches_any_reader(failing):
    said = [fail(failing), *(failing(verb).text for verb in ("log", "status"))]
    failing("bundle", "trial", "-o", "b.zip", "--with-data", "--yes")
    kept = [*snapshot(failing.registry).values(), *unzip(failing.folder / "b.zip").values()]
    assert not any(SECRET.encode() in raw for raw in (*kept, *map(str.encode, said)))
    mend(failing)
    assert failing.run()["standing"] == "confirmatory"


def test_three_failures_are_free_and_all_are_reported(failing):
    for left in ("2 more", "1 more", "another failure would spend"):
        assert left in fail(failing)
    mend(failing)
    assert failing.run()["standing"] == "confirmatory"
    failing("bundle", "trial", "-o", "b.zip")
    page = Page(report_of(failing, "trial"))
    for text in (failing("show", "trial").out, page["header"], failing("audit", "b.zip").out):
        assert text.count("failed blind, and spent nothing. The code exited with status 7") == 3
    assert page["timeline"].count("nothing on record changed") == 2
    assert "Since the failure before it, version 2 changed" in page["timeline"]
    assert "analysis.sh" in page["timeline"]


def test_the_fourth_spends_the_outcomes_in_whichever_version(failing):
    for number in range(3):
        assert SECRET not in fail(failing)
        failing.register("--reason", "Try again", version=f"1.{number + 1}")
    assert "not spent" not in fail(failing)
    assert "only be exploratory" in mend(failing, "--yes").out
    assert_only_exploratory(failing)


def test_a_plan_registered_after_a_blind_failure_is_in_time(failing, tmp_path):
    fail(failing)
    failing.write("analysis.sh", ANALYSIS)
    for lab in (failing, Lab(tmp_path / "elsewhere")):
        assert "exploratory" not in lab.register(study="later").out


def test_a_forecasting_function_whose_process_ends_fails_blind_too(forecast):
    models = '[candidates]\nfunctions = {{ new = "m:f" }}\ncode = ["m.py"]'
    forecast.template = forecast.template.replace("[candidates]", models)
    forecast.write(
        "m.py",
        "import os\ndef f(known):\n    print(list(known.values), flush=True)\n    os._exit(3)\n",
    )
    forecast.register(**period(5))
    said = fail(forecast)
    assert "not spent" in said
    assert not any(str(value) in said for value in walk(1))
    forecast.write("m.py", "def f(known):\n    return [100.0]\n")
    forecast.register("--reason", "Mend the model", version="2")
    assert forecast.run()["standing"] == "confirmatory"


def test_asking_for_the_logs_is_an_opening(failing):
    fail(failing)
    assert "can then only be exploratory" in failing.refused("export", "trial", "-o", "out")
    assert not (failing.folder / "out").exists()
    failing("export", "trial", "-o", "out", "--yes")
    assert SECRET in failing.read("out/outputs/logs/stderr.log")
    mend(failing, "--yes")
    assert_only_exploratory(failing)


def test_only_who_may_open_may_ask_for_them(lab, owner, tmp_path):
    lab.write("analysis.sh", FAILING)
    lab.register("--key", owner.path, protocol=f'access = {{ open = ["{owner.fingerprint}"] }}')
    fail(lab)
    export = ("export", "trial", "-o", "out", "--yes", "--key")
    assert "only these keys" in lab.refused(*export, Key(tmp_path / "other").path)
    lab(*export, owner.path)


def test_a_failure_on_sealed_outcomes_spends_them(lab, owner):
    lab.write("analysis.sh", "exit 7")
    lab("seal", "study.toml", "--to", owner.public, "-o", "holdout.seal.json")
    lab.register(outcomes=["holdout.seal.json"])
    assert "not spent" not in fail(lab, "--identity", owner.path)
    assert "allows 1 try" in lab.refused("run", "trial", "--identity", owner.path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_killed_run_spends_them(lab):
    lab.write("analysis.sh", "kill -KILL $$")
    lab.register()
    assert "not spent" not in fail(lab)
    assert "allows 1 try" in lab.refused("run", "trial")


def test_a_rehearsed_function_shows_its_traceback(lab):
    lab.template = lab.template.replace('command = ["sh", "analysis.sh"]', 'function = "a:go"')
    in_python(lab, "def go(plan):\n    return {}['absent']\n")
    lab.edit()
    said = lab("rehearse", "study.toml", lab.write("stand-in.csv", table(9)), expect=4).err
    assert "line 2" in said
    assert "KeyError: 'absent'" in said


def test_a_bundle_says_that_it_left_out_a_failed_runs_output(failing):
    fail(failing)
    said = failing("bundle", "trial", "-o", "b.zip", "--with-data").out
    assert said.count("left out the output of the failed run (entry") == 1
    assert "files/" not in said


# Models that raise

TYPO = "def f(known):\n    return [{}[str(known.values[-1])]]\n"


def pin_model(forecast, source):
    models = '[candidates]\nfunctions = {{ new = "m:f" }}\ncode = ["m.py"]'
    forecast.template = forecast.template.replace("[candidates]", models)
    forecast.write("m.py", source)
    forecast.register(**period(5))


def test_a_function_that_always_raises_fails_blind_and_can_be_mended(forecast):
    pin_model(forecast, TYPO)
    said = fail(forecast)
    assert "The code raised KeyError in m.py, line 2." in said
    assert "can fail like this 2 more times without" in said
    assert not any(str(value) in said for value in walk(1))
    forecast.write("m.py", "def f(known):\n    return [100.0]\n")
    forecast.register("--reason", "Mend the model", version="2")
    assert forecast.run()["standing"] == "confirmatory"


def test_it_is_blocked_once_a_failure_would_not_be_free(forecast):
    pin_model(forecast, TYPO)
    for _ in range(3):
        assert "not spent" in fail(forecast)
    result = forecast.run()
    assert (result["standing"], result["verdicts"]) == ("confirmatory", {"new": "blocked"})
    forecast("bundle", "trial", "-o", "b.zip", "--with-data")
    forecast("audit", "b.zip", "--run-code")


def test_it_is_blocked_in_an_exploratory_run(forecast):
    pin_model(forecast, TYPO)
    assert forecast.run("--exploratory", "--yes")["verdicts"] == {"new": "blocked"}


def test_it_is_blocked_if_it_left_a_file_in_the_project(forecast):
    forecast.env["FORESEAL_UNCONFINED"] = "1"
    pin_model(forecast, f"open({str(forecast.folder / 'seen')!r}, 'w').write('1')\n{TYPO}")
    assert forecast.run()["verdicts"] == {"new": "blocked"}


@pytest.mark.parametrize(("raising", "status"), [("True", 4), ("len(calls) < 3", 0)])
def test_a_rehearsal_shows_the_first_traceback(forecast, raising, status):
    pin_model(
        forecast,
        "calls = []\ndef f(known):\n    calls.append(1)\n"
        f"    if {raising}:\n        raise KeyError(len(calls))\n    return [100.0]\n",
    )
    header, *rows = forecast.read("holdout.csv").splitlines()
    rows = [f"{row.rpartition(',')[0]},{n * n % 97}" for n, row in enumerate(rows)]
    stand_in = forecast.write("stand-in.csv", "\n".join([header, *rows]))
    said = forecast("rehearse", "study.toml", stand_in, expect=status).err
    assert 'File "m.py", line 5' in said
    assert "KeyError: 1" in said
    assert "KeyError: 2" not in said
    if not status:
        assert forecast.run()["standing"] == "confirmatory"


# Files that unconfined code leaves


@pytest.mark.parametrize("language", ["sh", "python"])
def test_a_failure_that_left_a_file_in_the_project_is_not_blind(lab, language):
    lab.env["FORESEAL_UNCONFINED"] = "1"
    left = lab.folder / "summary.txt"
    lab.write("analysis.sh", f"echo 1 > '{left}'; exit 7")
    if language == "python":
        in_python(lab, f"open({str(left)!r}, 'w').write('1')\nraise KeyError\n")
    lab.register()
    said = fail(lab)
    assert "not blind" in said
    assert "summary.txt" in said
    assert "allows 1 try" in lab.refused("run", "trial")


def test_an_unconfined_failure_that_wrote_only_in_its_folder_is_blind(failing):
    failing.env["FORESEAL_UNCONFINED"] = "1"
    assert "not spent" in fail(failing)


# Installed packages


@pytest.fixture
def upgrade(lab, tmp_path, monkeypatch):
    """The study calls the lab's own package, and this installs another version of it."""
    library = activate(tmp_path / "environment", monkeypatch)

    def upgrade(version, source=RESULT):
        install(library, "mylab", "1.0", {"mylab.py": f"# {version}\n{source}"}, source=tmp_path)

    in_python(lab, "import mylab\n")
    upgrade("first")
    return upgrade


def test_mending_the_environment_is_free_and_is_reported(lab, upgrade):
    upgrade("broken", "raise OSError")
    lab.register()
    assert "not spent" in fail(lab)
    upgrade("mended")
    assert lab.run()["standing"] == "confirmatory"
    assert (
        "Since the failure before it, mylab went from" in Page(report_of(lab, "trial"))["timeline"]
    )


def test_a_package_changed_after_an_overlapping_opening_is_changed_code(lab, upgrade):
    lab.register()
    lab.register(study="sibling")
    lab.run()
    upgrade("tuned")
    said = lab.refused("run", "trial", "--yes")
    assert "Installed code that the plan uses was changed after an opening by sibling" in said
    assert "mylab went from" in said
    upgrade("first")
    assert lab.run(study="trial")["standing"] == "confirmatory"
