"""Synthetic studies whose reports have everything on them, and a reader for the page."""

import json
from html.parser import HTMLParser

import polars as pl

from support import forecasting
from support.cli import foreseal
from support.forecasting import at

HOSTILE = "<script>alert(1)</script> [a](https://example.org) *b* | `c` \x1b[31m \u202e &amp;"


class Forecasts:
    """A forecast study in a folder, driven through the command line."""

    def __init__(self, folder, name="synthetic", seed=0, **changes):
        folder.mkdir(exist_ok=True)
        self.folder, self.name, self.env = folder, name, {}
        self.outcomes = forecasting.walk(seed=seed)
        self.outcomes.write_parquet(folder / f"{name}.parquet")
        vintage = {"source": f"walk-{seed}", "outcomes": [f"{name}.parquet"]}
        self.document = forecasting.document(study=name, vintage=vintage, **changes)

    def __call__(self, *arguments, **options):
        return foreseal(*arguments, cwd=self.folder, **{"env": self.env} | options)

    def register(self, *options, **changes):
        self.document = forecasting.merged(self.document, changes)
        (self.folder / f"{self.name}.json").write_text(json.dumps(self.document))
        self("register", f"{self.name}.json", *options)

    def predictions(self, noises, **where):
        return pl.concat(
            forecasting.noisy(self.outcomes, *model, **where) for model in noises.items()
        )

    def submit(self, noises, *options, **where):
        self.predictions(noises, **where).write_parquet(self.folder / "predictions.parquet")
        self("submit", self.name, "predictions.parquet", *options)

    def run(self, *options):
        return self("run", self.name, "--json", "--yes", *options).json


def report_of(study, name, suffix="html"):
    study("report", name, "-o", f"report.{suffix}")
    return (study.folder / f"report.{suffix}").read_bytes().decode()


def eventful(folder, env, server):
    """Signed and stamped, amended before and after a look, and not alone on its outcomes."""
    protocol = {
        "document": "PROTOCOL.md",
        "cutoff_schedule": [at(-5), at(40), at(80), at(125)],
        "evidence": {"timestamp_server": server},
        "decision": {"min_improvement": 0.03, "max_horizon_regression": 0.05},
    }
    models = {"models": ["new", "poor"], "comparators": ["old"]}
    study = Forecasts(folder, protocol=protocol, candidates=models)
    study.env = env
    (folder / "PROTOCOL.md").write_text("# Why\n\nWe expect the new model to win.\n")
    study.register()
    (folder / "PROTOCOL.md").write_text("# Why\n\nWe hope that the new model wins.\n")
    study.register("--reason", "Say it modestly", version="2")
    study.submit({"new": 0.005, "poor": 0.04, "old": 0.01})

    rival = Forecasts(folder, "rival")
    rival.env = {"FORESEAL_STATE": env["FORESEAL_STATE"]}
    rival.register()
    rival.submit({"new": 0.03, "old": 0.01})
    rival("note", "rival", "The rival's private words")
    study.run()
    rival.run()
    study("note", "synthetic", "We ran a day late", "--deviation")
    return study


class Page(HTMLParser):
    """The text under each id, and every tag and attribute."""

    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self._texts, self._open = set(), set(), {}, []
        self.feed(markup)

    def __getitem__(self, name):
        return " ".join(self.raw(name).split())

    def __contains__(self, name):
        return name in self._texts

    def raw(self, name):
        return "".join(self._texts[name])

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)
        if tag in ("td", "br", "li"):
            self.handle_data(" ")
        if tag in ("header", "body", "section", "pre"):
            self._open.append(dict(attributes).get("id", tag))

    def handle_endtag(self, tag):
        if tag in ("header", "body", "section", "pre"):
            self._open.pop()

    def handle_data(self, data):
        for name in self._open:
            self._texts.setdefault(name, []).append(data)
