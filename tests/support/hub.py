"""A synthetic weekly hub with one series, whose teams miss each outcome by what a test says."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl

import foreseal
from foreseal.registered.results import Results
from foreseal.study.entries import ResultEntry
from support.forecasting import merged

WEEK, DAY = timedelta(weeks=1), timedelta(days=1)
ORIGINS = [datetime(2026, 1, 3, tzinfo=UTC) + number * WEEK for number in range(12)]
END = datetime(2026, 4, 6, tzinfo=UTC)
PLAN = {
    "study": "hub",
    "protocol": {
        "title": "A synthetic hub",
        "evaluator": "forecast",
        "timing": "prospective",
        "deadline": "0d",
        "origins": {"first": "2026-01-03", "last": "2026-03-21", "every": "1w"},
        "horizons": ["1w"],
        "series": ["06"],
        "quantiles": [0.1, 0.5, 0.9],
        "primary": "wis",
        "provenance": "none",
        "hub": {"target": "x"},
        "bootstrap": {"block": 2, "replicates": 100, "seed": 1},
        "decision": {"min_pairs": 6, "min_blocks": 3},
    },
    "candidates": {"models": ["a"], "comparators": ["base"]},
    "family": {"metrics": ["wis"]},
    "vintage": {"source": "synthetic", "outcomes": ["truth.csv"]},
}


class Hub:
    def __init__(self, folder, **changes):
        folder.mkdir(exist_ok=True)
        self.folder, self.now, self.said = folder, ORIGINS[0] - 2 * WEEK, []
        self.project = foreseal.Project(
            folder / "registry",
            state=folder.with_name(f"{folder.name}-state"),
            clock=lambda: self.now,
            notify=self.said.append,
        )
        self.plan, self.versions = merged(PLAN, changes), 0
        if self.plan["protocol"]["timing"] == "retrospective":
            self.now = END
            self.publish()
        self.amend(reason=None)

    def amend(self, reason="a change", yes=False, **changes):
        plan = merged(self.plan, changes) | {"version": str(self.versions + 1)}
        self.project.register(self.write(plan), reason=reason, yes=yes)
        self.plan, self.versions = plan, self.versions + 1

    def write(self, plan):
        path = self.folder / f"{plan['study']}.json"
        path.write_text(json.dumps(plan))
        return path

    def submit(self, weeks, errors):
        """Log each model's forecasts for some weeks, no sooner than the eve of the first."""
        self.now = max(self.now, ORIGINS[weeks[0]] - DAY)
        protocol = self.plan["protocol"]
        rows = [
            (
                model,
                ORIGINS[week].date(),
                int(horizon[0]),
                level,
                100 + error + week % 3 + 5 * level,
            )
            for model, error in errors.items()
            for week in weeks
            for horizon in protocol["horizons"]
            for level in protocol["quantiles"]
        ]
        names = ["model_id", "reference_date", "horizon", "output_type_id", "value"]
        frame = pl.DataFrame(rows, names, orient="row").with_columns(
            target=pl.lit(protocol["hub"]["target"]),
            location=pl.lit("06"),
            output_type=pl.lit("quantile"),
        )
        return self.project.submit("hub", frame)

    def publish(self):
        times = (ORIGINS[0] + week * WEEK for week in range(14))
        rows = (f"06,{at.date()},{102 + at.day / 50}\n" for at in times if at <= self.now)
        (self.folder / "truth.csv").write_text("series,time,value\n" + "".join(rows))

    def run(self, at=END, **options):
        self.now = max(self.now, at)
        self.publish()
        return self.project.run("hub", **{"yes": True} | options)

    def audit(self, with_data=True):
        path = self.folder / f"{with_data}.zip"
        self.project.bundle("hub", path, with_data=with_data, yes=True)
        return foreseal.audit(path)

    def public(self):
        """Return the findings of the last result, as the registry has them."""
        session = self.project._session()
        history = session.history()
        return Results(session.registry, history).public(history.all(ResultEntry)[-1])

    def page(self):
        self.project.report("hub", self.folder / "report.html")
        return (self.folder / "report.html").read_text("utf-8")


def attempts(result, model):
    return next(row for row in result.attempts if row.model == model and row.horizon is None)


def wis(result, model):
    rows = (row for row in result.scores if (row.model, row.metric) == (model, "wis"))
    return next(row.value for row in rows if row.is_pooled and row.cutoff is None)
