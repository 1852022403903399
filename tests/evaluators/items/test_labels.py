"""Studies whose outcomes are labels, against scikit-learn."""

import tomllib

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics as sk
from support import needs
from support.items import Study, binary, document, ids, row

CLASSES = ["-1", "1", "cat", "dog"]


def values(result, model="new"):
    pooled = (one for one in result["scores"] if one["model"] == model and not one["stratum"])
    return {one["metric"]: one["value"] for one in pooled}


def shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=1)


def multiclass():
    """Return labels, and each model's probabilities."""
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, 200)
    logits = {
        m: rng.normal(size=(200, 4)) + s * np.eye(4)[truth] for m, s in (("new", 2), ("old", 1))
    }
    labels = pl.DataFrame({"item": ids(200), "label": np.array(CLASSES)[truth]})
    return labels, {model: softmax(own, axis=1) for model, own in logits.items()}


def by_class(probabilities):
    return pl.concat(
        pl.DataFrame(own, schema=CLASSES).with_columns(model=pl.lit(m), item=pl.Series(ids(200)))
        for m, own in probabilities.items()
    )


def test_every_column_that_the_labels_lack_is_named_at_once(tmp_path):
    labels = binary()[0].rename({"item": "id", "label": "truth"})
    plan = tomllib.loads(needs.shared("studies/classifier.toml").read_text())
    message = Study(tmp_path, plan, labels=labels).refusal()
    assert "no column 'item'\n  - no column 'label'" in message


def test_the_shared_classifier_runs_as_it_is(tmp_path):
    labels, predictions = binary()
    plan = tomllib.loads(needs.shared("studies/classifier.toml").read_text())
    study = Study(tmp_path, plan, labels=shuffled(labels))
    named = pl.col("model").replace({"new": "small", "old": "large"})
    result = study.result(predictions.with_columns(named).reverse())
    truth, own = labels["label"], predictions.filter(model="new")["score"]
    assert values(result, "small") == pytest.approx(
        {
            "roc_auc": sk.roc_auc_score(truth, own),
            "pr_auc": sk.average_precision_score(truth, own),
            "accuracy": sk.accuracy_score(truth, own >= 0.5),
            "log_loss": sk.log_loss(truth, own),
        }
    )
    assert [test["claim"] for test in result["tests"]] == ["no_worse", *["better"] * 3]
    assert result["verdicts"] == {"small": "eligible_for_human_review"}
    assert "passed" in study.audit()


@pytest.mark.parametrize("layout", ["columns", "rows"])
def test_class_probabilities(tmp_path, layout):
    labels, probabilities = multiclass()
    table = by_class(probabilities)
    if layout == "rows":
        table = table.unpivot(index=["model", "item"], variable_name="class", value_name="score")
    names = ["log_loss", "top_2_accuracy", "macro_f1"]
    plan = document("multiclass", names, protocol={"classes": CLASSES})
    result = Study(tmp_path, plan, outcomes=labels).result(shuffled(table))
    truth, own = labels["label"].to_list(), probabilities["new"]
    assert list(values(result).values()) == pytest.approx(
        [
            sk.log_loss(truth, own),
            sk.top_k_accuracy_score(truth, own, k=2),
            sk.f1_score(truth, np.array(CLASSES)[own.argmax(axis=1)], average="macro"),
        ]
    )


def test_predicted_classes_in_a_column_for_each_model(tmp_path):
    labels, probabilities = multiclass()
    given = {m: np.array(CLASSES)[own.argmax(axis=1)].tolist() for m, own in probabilities.items()}
    given["new"][:3] = ["bird", None, "1.0"]
    plan = document("multiclass", ["accuracy", "mcc"], protocol={"failures": "wrong"})
    result = Study(tmp_path, plan, outcomes=labels).result(pl.DataFrame({"item": ids(200)} | given))
    own = ["bird", "nothing", "1", *given["new"][3:]]
    assert values(result) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(labels["label"], own),
            "mcc": sk.matthews_corrcoef(labels["label"], own),
        }
    )
    assert any("1 prediction of new named a class" in note for note in result["notes"])


def test_regression_with_masked_labels_and_replaced_predictions(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=100)
    labels = pl.DataFrame({"item": ids(100), "label": [None, *truth[1:]]})
    first = pl.DataFrame({"item": ids(101), "prediction": rng.normal(size=101)})
    second = pl.DataFrame({"item": ids(50), "prediction": truth[:50] + 0.1})
    study = Study(
        tmp_path, document("regression", ["rmse", "r2", "absolute_error"]), outcomes=labels
    )
    study("register", study.file)
    study.submit(first, "old.csv")
    assert "1 prediction of new match" in study.submit(first, "new.csv").out
    study.submit(second, "new_mended.csv")
    result = study.run()
    own = np.append(second["prediction"], first["prediction"][50:100])[1:]
    scorers = (sk.root_mean_squared_error, sk.r2_score, sk.mean_absolute_error)
    assert list(values(result).values()) == pytest.approx([f(truth[1:], own) for f in scorers])
    attempts = row(result["attempts"], model="new")
    assert (attempts["scored"], attempts["masked"]) == (99, 1)


def test_a_named_positive_class_and_failures_that_rank_last(tmp_path):
    labels, predictions = binary()
    named = labels.with_columns(pl.col("label").replace_strict({0: "ham", 1: "spam"}))
    raw = predictions.with_columns(
        score=pl.when(pl.col("item") >= "q0010").then(pl.col("score") * 9)
    )
    protocol = {"positive": "spam", "threshold": 4, "failures": "wrong"}
    plan = document("binary", ["roc_auc", "f1"], protocol=protocol)
    result = Study(tmp_path, plan, outcomes=named).result(raw)
    truth = labels["label"]
    own = raw.filter(model="new")["score"].fill_null(100.0 - 200 * truth)
    expected = [sk.roc_auc_score(truth, own), sk.f1_score(truth, own >= 4)]
    assert list(values(result).values()) == pytest.approx(expected)


def test_a_model_without_predictions_blocks(tmp_path):
    labels, probabilities = multiclass()
    plan = document("multiclass", ["brier", "mcc"], protocol={"classes": CLASSES})
    result = Study(tmp_path, plan, outcomes=labels).result(
        by_class(probabilities).filter(model="new"), "--yes"
    )
    assert result["verdicts"] == {"new": "blocked"}
    assert row(result["attempts"], model="old")["missing"] == 200


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.with_columns(pl.col("score") * 2), "not between 0 and 1"),
        (lambda table: pl.concat([table, table.head(1)]), "same item more than once"),
        (lambda table: table.drop("item"), "no column 'item'"),
        (lambda table: table.with_columns(model=pl.col("model") + "er"), "unregistered model"),
    ],
)
def test_faulty_predictions_are_refused(tmp_path, change, message):
    labels, predictions = binary()
    study = Study(tmp_path, document("binary", ["log_loss"]), outcomes=labels)
    study("register", study.file)
    assert message in study.submit(change(predictions), expect=2).err


def test_labels_that_two_models_would_give_away_stay_private(tmp_path):
    labels, predictions = binary()
    new = predictions.filter(model="new")
    flipped = pl.when(pl.col("item") == "q0000").then(1 - pl.col("score")).otherwise("score")
    study = Study(tmp_path, document("binary", ["accuracy"]), outcomes=labels)
    result = study.result(pl.concat([new, new.with_columns(model=pl.lit("old"), score=flipped)]))
    assert abs(result["tests"][0]["estimate"]) == 1 / 200
    assert result["details"]["tallies"][0]["tied"] == 199
    public = study("show", study.name, "--json", env={"FORESEAL_STATE": tmp_path / "other"}).json
    assert public["tests"][0]["estimate"] is None
    assert values(public, "old") == {}
    assert (public["details"]["tallies"], list(public["details"]["curves"])) == ([], ["new"])


def test_a_custodian_runs_a_sealed_test_set(tmp_path):
    labels, predictions = binary()
    custodian = Study(tmp_path / "custodian", document("binary", ["roc_auc"]), outcomes=labels)
    key = tmp_path / "key"
    custodian("keygen", key)
    custodian("seal", custodian.file, "--to", f"{key}.pub", "-o", tmp_path / "team/test.seal.json")
    plan = document("binary", ["roc_auc"], vintage={"outcomes": ["test.seal.json"]})
    team = Study(tmp_path / "team", plan)
    team("register", team.file)
    team.submit(predictions)
    team("run", team.name, expect=3)
    result = team.run("--identity", key)
    expected = sk.roc_auc_score(labels["label"], predictions.filter(model="new")["score"])
    assert (result["standing"], values(result)) == (
        "confirmatory",
        pytest.approx({"roc_auc": expected}),
    )


@pytest.mark.parametrize("change", ["they arrive later", "they are corrected"])
def test_exporting_training_files_spends_no_version_of_the_test_labels(tmp_path, change):
    labels, predictions = binary()
    training = binary(2)[0].with_columns(item="t" + pl.col("item"))
    timing = "prospective" if change == "they arrive later" else "retrospective"
    plan = document(
        "binary", ["roc_auc"], protocol={"timing": timing}, vintage={"inputs": ["train.csv"]}
    )
    study = Study(tmp_path, plan, train=training)
    if timing == "retrospective":
        study.write("outcomes.csv", labels[1:])
    study("register", study.file)
    study("training", study.name, "-o", "early.csv")
    study.submit(predictions)
    study.write("outcomes.csv", labels)
    if timing == "retrospective":
        Study(tmp_path, plan | {"version": "2"})("register", study.file, "--reason", "One more")
    assert study.run()["standing"] == "confirmatory"


def test_exported_training_labels_cannot_become_a_test_set(tmp_path):
    training = binary(2)[0].with_columns(item="t" + pl.col("item"))
    plan = document("binary", ["roc_auc"], vintage={"inputs": ["train.csv"]})
    study = Study(tmp_path, plan, train=training, outcomes=binary()[0])
    study("register", study.file)
    study("training", study.name, "-o", "early.csv")
    vintage = {"source": "another", "outcomes": ["early.csv"]}
    other = Study(tmp_path, document("binary", ["roc_auc"], study="other", vintage=vintage))
    assert other("check", other.file, "--json").json["reasons"]


def test_binary_labels_that_are_words_need_a_positive_class(tmp_path):
    named = binary()[0].with_columns(pl.col("label").replace_strict({0: "ham", 1: "spam"}))
    refusal = Study(tmp_path, document("binary", ["f1"]), outcomes=named).refusal()
    assert "protocol.positive" in refusal
    assert "spam" not in refusal


def test_two_spellings_are_two_classes_only_if_the_plan_says_so(tmp_path):
    labels = pl.DataFrame({"item": ids(40), "label": ["cat", "dog"] * 19 + ["Cat", "dog"]})
    study = Study(tmp_path, document("multiclass", ["macro_f1"]), outcomes=labels)
    assert "differ only in case" in study.refusal()
    plan = document("multiclass", ["macro_f1"], protocol={"classes": ["cat", "Cat", "dog"]})
    Study(tmp_path, plan)("check", study.file)
