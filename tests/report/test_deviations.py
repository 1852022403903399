"""The table of deviations: the same rows on the page, in the preregistration and in an export."""

import json

import polars as pl
from markdown_it import MarkdownIt
from support.cli import foreseal
from support.reporting import Forecasts, Page, report_of

RESULT = {"tests": {"main": {"estimate": 1.0, "p": 0.0123}}}
WORKING = f"open('result.json', 'w').write({json.dumps(RESULT)!r})\n"
COLUMNS = ("kind", "what", "planned", "actual", "why", "data_existed", "data_opened")


class Trial:
    """A study of the authors' own analysis, registered before its data exists."""

    def __init__(self, folder, script=WORKING, **vintage):
        self.folder = folder
        self.document = {
            "study": "trial",
            "protocol": {
                "title": "A trial",
                "evaluator": "command",
                "timing": "prospective",
                "command": ["python", "a.py"],
                "code": ["a.py"],
                "decision": {"primary": "main", "better": "higher"},
            },
            "candidates": {"models": ["new"], "comparators": ["old"]},
            "family": {"tests": ["main"]},
            "vintage": {"source": "wave-1", "outcomes": ["d.csv"], **vintage},
        }
        (folder / "a.py").write_text(script)
        self.register("1")

    def __call__(self, *words, **options):
        return foreseal(*words, cwd=self.folder, **options)

    def register(self, version, *options):
        (self.folder / "trial.json").write_text(json.dumps(self.document | {"version": version}))
        self("register", "trial.json", "--yes", *options)

    def collect(self, rows):
        lines = (f"{row},{row * 7 % 11}.5\n" for row in range(rows))
        (self.folder / "d.csv").write_text("id,y\n" + "".join(lines))


def exported(study, name):
    study("export", name, "-o", "out", "--format", "parquet", "--yes")
    return pl.read_parquet(study.folder / "out/deviations.parquet")


def test_a_trial_from_registration_to_a_late_amendment(tmp_path):
    trial = Trial(tmp_path, script="raise ValueError\n")
    assert "deviations" not in Page(report_of(trial, "trial"))
    trial.document["protocol"]["decision"]["alpha"] = 0.1
    trial.document["protocol"]["sections"] = {"design": "Two arms.", "exclusions": "=None"}
    trial.register("2", "--reason", "Ethics")
    trial("note", "trial", "A remark")
    told = ("--planned", "At nine", "--why", "A | power cut", "--date", "2020-01-01")
    trial("note", "trial", "Dosed late", "--deviation", *told)
    trial.collect(30)
    trial("run", "trial", "--yes", expect=4)
    (tmp_path / "a.py").write_text(WORKING)
    trial.register("3", "--reason", "Mend it")
    trial("run", "trial", "--yes")
    trial("run", "trial", "--exploratory", "--yes")
    trial("note", "trial", "Lost a cage", "--deviation")

    table = exported(trial, "trial")
    rows = table.select(COLUMNS).rows()
    early = ("Ethics", "none_on_record", False)
    assert rows[:4] == [
        ("amendment", "Amendment 2: protocol.decision.alpha (weaker)", "0.05", "0.1", *early),
        ("amendment", "Amendment 2: protocol.sections.design", "(none)", "Two arms.", *early),
        ("amendment", "Amendment 2: protocol.sections.exclusions", "(none)", "=None", *early),
        (
            "declared",
            "Declared by the authors",
            "At nine",
            "Dosed late",
            "A | power cut",
            *early[1:],
        ),
    ]
    assert [(row[0], *row[5:]) for row in rows[4:]] == [
        ("blind_failure", "yes", False),
        ("amendment", "yes", False),
        ("exploratory_run", "yes", True),
        ("declared", "yes", True),
    ]
    assert "ValueError" in rows[4][4] and rows[5][1] == "Amendment 3: protocol.files.a.py"
    assert rows[7][2:5] == (None, "Lost a cage", None)
    assert table["dated"].drop_nulls().to_list() == ["2020-01-01T00:00:00Z"]

    markdown = MarkdownIt().enable("table").render(report_of(trial, "trial", "md"))
    for text in (Page(report_of(trial, "trial"))["deviations"], Page(f"<body>{markdown}")["body"]):
        for _, *cells, _, _ in rows:
            assert " ".join(cell or "not stated" for cell in cells) in text
        assert "power cut 2020-01-01; logged" in text and "A remark" not in text
    trial("export", "trial", "-o", "out", "--yes")
    assert ",'=None," in (tmp_path / "out/deviations.csv").read_text()


def test_an_amended_codebook_and_a_short_sample(tmp_path):
    y = {"name": "y", "type": "number", "constraints": {"maximum": 5}}
    key = {"name": "id", "type": "integer"}
    trial = Trial(tmp_path, rows={"min": 40, "max": 40}, codebook=[key, y])
    trial.collect(30)
    y["constraints"]["maximum"], key["title"] = 20, "Animal"
    trial.register("2", "--reason", "A wrong unit")
    trial("note", "trial", "Ten died", "--deviation")
    trial("run", "trial", "--yes")
    field, late = "Amendment 2: vintage.codebook", ("A wrong unit", "yes", False)
    assert exported(trial, "trial").select(COLUMNS[1:]).rows() == [
        (f"{field}.id.title", "(none)", '"Animal"', *late),
        (f"{field}.y.constraints.maximum (weaker)", "5", "20", *late),
        ("Sample size", "40 rows", "30 rows", "Ten died", "yes", False),
    ]


def test_the_form_of_a_trial_states_its_claims_and_guesses_nothing(tmp_path):
    limits = {"required": True, "minimum": 0, "enum": [0, 1.5]}
    codebook = [{"name": "y", "type": "number", "constraints": limits}]
    trial = Trial(tmp_path, rows={"min": 40, "max": 60}, codebook=codebook)
    trial.document["protocol"]["decision"]["multiplicity"] = "gatekeeping"
    trial.document["family"] = {
        "tests": ["main", "harm"],
        "hypotheses": {"harm": {"claim": "no_worse", "margin": 5, "required": True}},
    }
    trial.register("2", "--reason", "Safety")
    parts = (part.partition("\n\n") for part in report_of(trial, "trial", "md").split("\n### "))
    under = {heading: text.strip() for heading, _, text in parts}
    assert "the test main favours new over old" in under["Hypotheses"]
    assert "harm shows new to be no worse than old, within a margin of 5" in under["Hypotheses"]
    assert "gatekeeping" in under["Statistical models"].lower()
    assert "rows is 40 to 60." in under["Sample size"]
    assert "y: a number; one of 0, 1.5; at least 0; never missing." in under["Measured variables"]
    for heading in ("Study type", "Manipulated variables", "Transformations", "Data exclusion"):
        assert under[heading] == "The authors left this section out."


def test_only_a_look_before_the_analysis_is_a_deviation(tmp_path):
    study = Forecasts(tmp_path)
    study.register()
    study.submit({"new": 0.005, "old": 0.01})
    study.run()
    assert exported(study, "synthetic").is_empty()
    assert "records no deviation" in Page(report_of(study, "synthetic"))["deviations"]

    rival = Forecasts(tmp_path, "rival")
    rival.register("--exploratory", "--yes")
    rival.submit({"new": 0.03, "old": 0.01})
    rival.run("--exploratory")
    assert exported(study, "synthetic").is_empty()
    study("look", "Plotted it", "--study", "synthetic", "--at", "2020-01-01", "--yes")
    assert exported(study, "synthetic").select("kind", "actual", "data_opened").rows() == [
        ("look", "A declared look: Plotted it", True)
    ]


def test_a_plain_note_takes_no_reason(tmp_path):
    assert "--deviation" in Trial(tmp_path)("note", "trial", "Text", "--why", "So", expect=2).err


def test_show_and_audit_give_each_declared_deviation(tmp_path):
    study = Forecasts(tmp_path)
    study.register()
    study.submit({"new": 0.005, "old": 0.01})
    study("note", "synthetic", "Only a remark")
    study("note", "synthetic", "We ran a day late", "--deviation", "--why", "A strike")
    study.run()
    study("bundle", "synthetic", "-o", "b.zip")
    for words in (("show", "synthetic"), ("audit", "b.zip")):
        said = study(*words).out
        assert "A deviation was declared (entry 4): “We ran a day late”. Why: “A strike”." in said
        assert "Only a remark" not in said
        (row,) = study(*words, "--json").json["declared"]["deviations"]
        assert (row["text"], row["planned"], row["why"]) == ("We ran a day late", None, "A strike")
