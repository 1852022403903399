"""Logs as the two harnesses wrote them, against the harnesses' own summaries and SciPy."""

import gzip
import json
import shutil
import zipfile

import pytest
from msgspec.json import decode
from scipy import stats
from support import needs
from support.harness_logs import ITEMS, inspect_logs, rewrite, study_of
from support.items import Study, document, merged, row

from foreseal.evaluators.items.inspect_logs import read_run
from foreseal.evaluators.items.logs import Sorted
from foreseal.evaluators.items.runs import decoded

SUMS = {"tasks": ["sums", "sums_hard"]}
LATER = "2099-01-01T00-00-00.000001"


def summary(folder, model):
    [path] = (folder / f"lab__{model}").glob("results_*")
    return json.loads(path.read_text())["results"]


def samples(folder, model, task):
    [path] = (folder / f"lab__{model}").glob(f"samples_{task}_2*")
    return path


def attempts(result, model):
    own = row(result["attempts"], model=model)
    return own["scored"], own["failed"], own["missing"]


def amended(study, /, **changes):
    plan = json.loads((study.folder / study.file).read_text())
    return Study(study.folder, merged(plan, changes))


def rerun(folder, source):
    """Put a later run of `new` beside its first."""
    for path in (source / "lab__new").iterdir():
        stem = path.stem.rpartition("_")[0]
        shutil.copy(path, folder / "logs/lab__new" / f"{stem}_{LATER}{path.suffix}")


def test_lm_eval_tasks_are_benchmarks_whose_ids_repeat(tmp_path, logs):
    source = logs / "lm_eval"
    study = study_of(tmp_path, source, ("acc", "acc_norm"), SUMS, family={"subgroups": ["parity"]})
    path = samples(tmp_path / "logs", "old", "sums")
    lines = path.read_bytes().splitlines(keepends=True)
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(b"".join(reversed(lines))))
    path.unlink()
    result = study.result()
    for task in SUMS["tasks"]:
        ours = row(result["scores"], model="lab/old", metric="acc", stratum=f"benchmark={task}")
        assert ours["value"] == pytest.approx(summary(source, "old")[task]["acc,none"])
    new, old = (
        [
            json.loads(line)["acc_norm"]
            for task in SUMS["tasks"]
            for line in samples(source, model, task).read_text().splitlines()
        ]
        for model in ("new", "old")
    )
    test = row(result["tests"], metric="acc_norm")
    assert test["pairs"] == 2 * ITEMS
    assert test["estimate"] == pytest.approx((sum(new) - sum(old)) / len(new))
    assert row(result["tests"], metric="acc", stratum="parity=odd")["pairs"] == ITEMS
    assert "passed" in study.audit()


def test_two_filters_and_unlike_metrics_need_a_choice(tmp_path, logs):
    study = study_of(tmp_path, logs / "lm_eval")
    assert "'score' could be 'acc' and 'acc_norm'" in study.refusal()
    study = amended(study, vintage={"logs": {"score": {"sums": "acc", "sums_hard": "acc"}}})
    assert "filters 'start' and 'whole', and the plan chooses none" in study.refusal()
    assert "none of which is 'all'" in amended(study, vintage={"logs": {"filter": "all"}}).refusal()
    result = amended(study, vintage={"logs": {"filter": "whole"}}).result()
    ours = row(result["scores"], model="lab/new", stratum="benchmark=words")
    assert ours["value"] == summary(logs / "lm_eval", "new")["words"]["exact_match,whole"] == 0.25
    assert "The filter read from the logs is whole." in result["notes"]


@pytest.mark.parametrize(("reruns", "first_counts"), [("latest", 0), ("repeats", 0.5)])
def test_reruns_need_a_choice(tmp_path, logs, reruns, first_counts):
    study = study_of(tmp_path, logs / "lm_eval", ("acc",), {"tasks": ["sums"]})
    rerun(tmp_path, logs / "lm_eval")
    rewrite(tmp_path / f"logs/lab__new/samples_sums_{LATER}.jsonl", lambda one: one.update(acc=1))
    assert "lab/new has 2 runs of sums" in study.refusal()
    result = amended(study, vintage={"logs": {"reruns": reruns}}).result()
    first = summary(logs / "lm_eval", "new")["sums"]["acc,none"]
    expected = first_counts * first + 1 - first_counts
    assert row(result["scores"], model="lab/new")["value"] == pytest.approx(expected)


def test_one_model_under_two_prompts_is_compared_only_if_that_is_the_point(tmp_path, logs):
    shutil.copytree(logs / "lm_eval_prompted", tmp_path / "logs/prompted")
    named = SUMS | {"models": {"prompted": "logs/prompted"}}
    sides = {"models": ["prompted"], "comparators": ["lab/new"]}
    study = study_of(tmp_path, logs / "lm_eval", ("acc",), named, candidates=sides)
    refusal = study("register", study.file, expect=2).err
    assert "the prompts of 80 items differ" in refusal
    assert 'may_differ = ["prompts"]' in refusal
    result = amended(study, vintage={"logs": {"may_differ": ["prompts"]}}).result()
    assert "By design, the systems may have seen different prompts." in result["notes"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"doc_hash": "0"}, "the documents of 40 items differ"),
        ({"target_hash": "0"}, "the targets of 40 items differ"),
        ({"acc": ["secret", 1]}, "'acc' is not one number or grade"),
        ({"doc_id": 1}, "a document more than once"),
        ({"doc_id": None}, "is damaged"),
    ],
)
def test_faults_in_samples_are_refused(tmp_path, logs, change, said):
    study = study_of(tmp_path, logs / "lm_eval", ("acc",), SUMS)
    rewrite(samples(tmp_path / "logs", "old", "sums"), lambda one: one.update(change))
    assert said in (refusal := study.refusal())
    assert "secret" not in refusal


def test_samples_without_their_results_file_name_no_model(tmp_path, logs):
    study = study_of(tmp_path, logs / "lm_eval", ("acc",), SUMS)
    next((tmp_path / "logs/lab__old").glob("results_*")).unlink()
    assert "does not say whose scores it holds" in study.refusal()
    amended(study, vintage={"logs": {"models": {"lab/old": "lab__old"}}})("check", study.file)


def test_older_samples_list_no_metrics_and_a_nan_is_a_failure(tmp_path, logs):
    def age(one):
        for key in ("filter", "metrics", "doc_hash", "prompt_hash", "target_hash"):
            del one[key]
        one["acc"] = float("nan") if one["doc_id"] == 3 else str(bool(one["acc"]))

    study = study_of(tmp_path, logs / "lm_eval", ("acc",), {"tasks": ["sums"]})
    rewrite(samples(tmp_path / "logs", "old", "sums"), age)
    assert attempts(study.result(None, "--yes"), "lab/old") == (ITEMS - 1, 1, 0)


def test_constants_are_replaced_only_outside_text():
    content = json.dumps(['a "NaN\\', float("nan"), -1e-9, {"-Infinity": float("-inf")}]).encode()
    assert decoded(decode, content, "", "") == ['a "NaN\\', None, -1e-9, {"-Infinity": None}]


@pytest.mark.parametrize("form", ["inspect_json", "inspect_eval"])
def test_inspect_epochs_are_repeats(tmp_path, logs, form):
    result = study_of(tmp_path, logs / form, ("score", "pass@2")).result()
    new, old = (json.loads(path.read_text()) for path in inspect_logs(logs / "inspect_json"))
    stated = old["results"]["scores"][0]["metrics"]["accuracy"]["value"]
    ours = row(result["scores"], model="mockllm/old", metric="score")
    assert ours["value"] == pytest.approx(stated)
    means = [
        [
            one["value"]
            for one in sorted(log["reductions"][0]["samples"], key=lambda s: s["sample_id"])
        ]
        for log in (new, old)
    ]
    assert row(result["tests"], metric="score")["p"] == pytest.approx(
        stats.ttest_rel(*means).pvalue
    )


def test_the_recorded_archives_are_compressed_with_zstandard(logs):
    with zipfile.ZipFile(inspect_logs(logs / "inspect_eval")[0]) as archive:
        assert {member.compress_type for member in archive.infolist()} == {93}


def test_inspect_scorers_grades_and_entries(tmp_path, logs):
    study = study_of(tmp_path, logs / "inspect_scorers")
    assert "could be 'match', 'rubric.grade' and 'rubric.short'" in study.refusal()
    metrics = {"metrics": ["match", "rubric.grade", "short"]}
    result = amended(study, protocol={"primary": "match"}, family=metrics).result()
    assert row(result["scores"], model="mockllm/new", metric="rubric.grade")["value"] == 1.5 / 4
    assert 0 < row(result["scores"], model="mockllm/new", metric="short")["value"] <= 5 / ITEMS


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("inspect_error", (39, 1, 0)),
        ("inspect_stopped", (4, 1, 35)),
        ("inspect_limited", (38, 0, 2)),
    ],
)
def test_errors_fail_and_what_a_run_lacks_is_missing(tmp_path, logs, form, expected):
    study = study_of(tmp_path, logs / form)
    shutil.copy(inspect_logs(logs / "inspect_eval")[1], tmp_path / "logs")
    [count] = study("check", study.file, "--json").json["counts"]
    assert count["models"]["mockllm/new"]["scorable"] == expected[0]
    causes = " ".join(count["causes"])
    assert ("1 item: marked as failed" in causes) == bool(expected[1])
    assert (f"{expected[2]} items: no row" in causes) == bool(expected[2])
    assert count["hopeless"]


def test_a_killed_run_in_an_older_archive_has_no_header(tmp_path, logs):
    study = study_of(tmp_path, logs / "inspect_json", protocol={"failures": "wrong"})
    path = inspect_logs(tmp_path / "logs")[1]
    log = json.loads(path.read_text())
    path.unlink()
    log["samples"][0]["error"] = {"message": "CancelledError()"}
    with zipfile.ZipFile(path.with_suffix(".eval"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": log["eval"]}))
        for one in log["samples"][:-1]:
            archive.writestr(f"samples/{one['id']}_epoch_{one['epoch']}.json", json.dumps(one))
    assert "the status 'started'" in study("check", study.file).text
    assert attempts(study.result(None, "--yes"), "mockllm/old") == (ITEMS - 2, 0, 2)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"input": "Another question?"}, "the prompts of 1 item differ"),
        ({"choices": ["1", "2"]}, "the documents of 1 item differ"),
        ({"target": "7"}, "the targets of 1 item differ"),
        ({"scores": {"match": {"value": "secret"}}}, "is not one number or grade"),
        (
            {"input": [{"id": "x", "role": "user", "content": "What is 0 + 0?"}], "target": ["0"]},
            "",
        ),
    ],
)
def test_inspect_samples_must_be_alike(tmp_path, logs, change, said):
    study = study_of(tmp_path, logs / "inspect_json")
    rewrite(inspect_logs(tmp_path / "logs")[0], lambda log: log["samples"][0].update(change))
    done = study("check", study.file, expect=2 if said else 0)
    assert said in done.err
    assert "secret" not in done.text


@pytest.mark.parametrize("form", ["inspect_json", "inspect_eval"])
def test_a_log_that_is_cut_short_is_refused(tmp_path, logs, form):
    study = study_of(tmp_path, logs / form)
    path = inspect_logs(tmp_path / "logs")[0]
    path.write_bytes(path.read_bytes()[:-5000])
    assert "is damaged" in study.refusal()


def test_a_copy_of_a_run_is_no_repeat(tmp_path, logs):
    study = study_of(tmp_path, logs / "inspect_eval", logs={"reruns": "repeats"})
    shutil.copy(inspect_logs(tmp_path / "logs")[0], tmp_path / "logs/copy.eval")
    assert "copies of one run" in study.refusal()


def test_logs_arrive_after_a_prospective_plan(tmp_path, logs):
    new, old = inspect_logs(logs / "inspect_json")
    plan = document(
        protocol={"timing": "prospective"},
        candidates={
            "models": ["mockllm/new"],
            "comparators": ["mockllm/old"],
            "known": ["mockllm/old"],
        },
        vintage={"outcomes": ["logs"], "inputs": [old.name], "items": ["items.csv"]},
    )
    shutil.copy(old, tmp_path)
    study = Study(tmp_path, plan, items="item\n" + "\n".join(map(str, range(1, ITEMS))))
    study("register", study.file)
    assert "have not arrived" in study("run", study.name, expect=3).err
    (tmp_path / "logs").mkdir()
    arrived = tmp_path / "logs" / new.name
    shutil.copy(new, arrived)
    rewrite(arrived, lambda log: log["samples"][0].update(target="7"))
    assert "the same targets" in study("run", study.name, expect=2).err
    shutil.copy(new, arrived)
    result = study.run()
    assert (result["standing"], result["tests"][0]["pairs"]) == ("confirmatory", ITEMS - 1)
    assert "passed" in study.audit()


def test_opened_logs_are_recognised_under_other_names(tmp_path, logs):
    first = study_of(tmp_path, logs / "lm_eval", ("acc",), SUMS)
    first.result()
    shutil.copytree(tmp_path / "logs", tmp_path / "moved")
    for path in (tmp_path / "moved").rglob("samples_*"):
        rewrite(path, lambda one: one.pop("resps"))
    second = amended(first, study="second", vintage={"source": "other", "outcomes": ["moved"]})
    assert second("check", second.file, "--json").json["reasons"]
    renamed = amended(
        first,
        study="third",
        candidates={"models": ["a"], "comparators": ["b"]},
        vintage={"source": "third", "logs": {"models": {"a": "lab__new", "b": "lab__old"}}},
    )
    found = renamed("check", renamed.file, "--json").json
    assert found["reasons"] or found["resemblances"]


def test_real_logs_are_read():
    folder = needs.shared("data/harness-logs")
    files = {path.name: path for path in sorted(folder.rglob("*.json*"))}
    math, qwen, sonnet = Sorted.of(files).runs({})
    assert (math.task, len(math.rows)) == ("math_perturbed_full", 10)
    assert math.model.startswith("RylanSchaeffer/")
    for run in (qwen, sonnet):
        log = json.loads(files[run.file].read_text())
        [value] = run.values
        stated = log["results"]["scores"][0]["metrics"]["accuracy"]["value"]
        assert run.rows[value.column].mean() == pytest.approx(stated)


def test_a_json_log_is_read_alike_in_pieces_and_whole(tmp_path, logs, monkeypatch):
    path = inspect_logs(logs / "inspect_json")[0]
    (compact := tmp_path / "log.json").write_text(json.dumps(json.loads(path.read_text())))
    whole = read_run("log.json", compact, {}).rows
    assert len(whole) == 2 * ITEMS
    for size in (9_001, 20_000, 1 << 24):
        monkeypatch.setattr("foreseal.evaluators.items.inspect_logs._BLOCK_BYTES", size)
        assert read_run("log.json", path, {}).rows.equals(whole)


@pytest.mark.parametrize("source", ["lm_eval", "inspect_json", "inspect_eval"])
def test_logs_are_known_whatever_their_order_of_keys_or_case_of_suffix(tmp_path, logs, source):
    def read():
        files = {str(path): path for path in sorted(tmp_path.rglob("*.*")) if path.is_file()}
        kinds = Sorted.of(files)
        assert not kinds.tables()
        return [(run.model, run.task, run.rows.rows()) for run in kinds.runs({})]

    shutil.copytree(logs / source, tmp_path / "logs")
    (tmp_path / "notes.json").write_text('{"eval": {"loss": 0.2}}')
    expected = read()
    assert expected
    for path in [path for path in (tmp_path / "logs").rglob("*") if path.is_file()]:
        if path.suffix == ".json":
            reordered = dict(reversed(json.loads(path.read_text()).items()))
            path.write_text(json.dumps(reordered, indent=2))
        path.rename(path.with_suffix(path.suffix.upper()))
    assert read() == expected


def test_the_result_says_which_runs_were_cut_short(tmp_path, logs):
    study = study_of(tmp_path, logs / "lm_eval", ("acc",), {"tasks": ["sums"]})
    for path in (tmp_path / "logs").glob("*/results_*"):
        rewrite(path, lambda results: results["n-samples"]["sums"].update(original=500))
    notes = study.result()["notes"]
    assert f"The run of lab/new on sums has only {ITEMS} of the task's 500 items." in notes
    assert "passed" in study.audit()


@pytest.mark.parametrize(("source", "rows"), [("lm_eval", 6 * ITEMS), ("inspect_eval", 4 * ITEMS)])
def test_a_planned_size_counts_logged_samples(tmp_path, logs, source, rows):
    settings = SUMS | {"score": "acc"} if source == "lm_eval" else None
    study = study_of(tmp_path, logs / source, logs=settings, vintage={"rows": {"min": rows + 1}})
    assert f"have {rows} rows" in " ".join(study.refusal().split())
    study = amended(study, vintage={"rows": {"min": rows, "max": rows}})
    study("check", study.file)
    codebook = [{"name": "acc", "type": "number"}]
    assert "are harness logs" in " ".join(
        amended(study, vintage={"codebook": codebook}).refusal().split()
    )


def test_logs_of_another_task_serve_as_a_pilot(tmp_path, logs):
    study = study_of(tmp_path, logs / "lm_eval", ("acc",))
    shutil.copytree(tmp_path / "logs", tmp_path / "pilot")
    for folder, kept in (("logs", "samples_sums_2"), ("pilot", "samples_sums_hard")):
        for path in (tmp_path / folder).glob("*/samples_*"):
            if not path.name.startswith(kept):
                path.unlink()
    study = amended(study, vintage={"logs": {"tasks": ["sums"]}})
    found = study("check", study.file, "--pilot", "pilot", "--json").json["estimates"]
    new, old = (summary(logs / "lm_eval", m)["sums_hard"]["acc,none"] for m in ("new", "old"))
    assert found["comparisons"][0]["pilot_difference"] == pytest.approx(new - old)
    assert study.result()["standing"] == "confirmatory"
