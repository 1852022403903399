"""Random histories against a model of the standing rules that shares no code with them."""

import shutil
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support.forecasts_lab import ForecastLab, outcomes, predictions

import foreseal
from foreseal.evaluators.forecast import EVALUATOR

STUDIES, DATA = st.sampled_from(["a", "b"]), st.sampled_from([1, 2])


@dataclass(eq=False)
class Event:
    kind: str
    study: str
    version: int
    data: int
    scheduled: bool = False
    finished: bool = False


class Model:
    def __init__(self):
        self.events = []

    def of(self, kind, study):
        return [event for event in self.events if (event.kind, event.study) == (kind, study)]

    def confirmatory(self, run):
        """Whether this run, the last event if it is only proposed, is confirmatory today."""
        events = self.events if run in self.events else [*self.events, run]
        before = events[: events.index(run)]
        plan = self.of("plan", run.study)[run.version - 1]
        needed = [plan, *(e for e in before if e.kind == "submit" and e.study == run.study)]
        opened = [e for e in before if e.kind == "run" and e.data == run.data]
        return (
            run.scheduled
            and all(events.index(step) < events.index(o) for step in needed for o in opened)
            and not any(o.study == run.study and (o.finished or not o.scheduled) for o in opened)
            and plan is self.of("plan", run.study)[-1]
            and not any(e.kind == "look" and e.data == run.data for e in events)
        )


class Studies(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.lab, self.model = ForecastLab(self.root / "lab"), Model()
        self.project = foreseal.Project(self.lab.registry, state=self.root / "state", notify=len)
        self.copy, self.ever_exploratory = None, set()
        for data in (1, 2):
            self.lab.write(f"{data}.csv", outcomes(data))

    def teardown(self):
        shutil.rmtree(self.root)

    def event(self, kind, study, **fields):
        plan = self.model.of("plan", study)[-1]
        return Event(kind, study, plan.version, plan.data, **fields)

    @initialize(data=DATA)
    def start(self, data):
        self.register("a", 1)
        self.register("b", data)

    @rule(study=STUDIES, data=DATA)
    def register(self, study, data):
        version = len(self.model.of("plan", study)) + 1
        names = {"source": f"{study} {version}", "outcomes": [f"{data}.csv"]}
        file = self.lab.edit(f"{study}.toml", study=study, version=version, **names)
        self.project.register(file, reason="an amendment", yes=True)
        self.model.events.append(Event("plan", study, version, data))

    @rule(study=STUDIES)
    def submit(self, study):
        file = self.lab.write("p.csv", predictions(1, noise=len(self.model.events)))
        event = self.event("submit", study)
        try:
            self.project.submit(study, file)
            self.model.events.append(event)
        except foreseal.Refused:
            assert any(
                e.kind in ("run", "look") and e.data == event.data for e in self.model.events
            )

    @rule(
        study=STUDIES,
        scheduled=st.sampled_from([True, True, False]),
        crash=st.sampled_from([False, False, True]),
    )
    def run(self, study, scheduled, crash):
        run = self.event("run", study, scheduled=scheduled, finished=not crash)
        refused = scheduled and not self.model.confirmatory(run)
        stop = foreseal.Refused if refused else KeyboardInterrupt if crash else None
        with (
            mock.patch.object(EVALUATOR, "evaluate", side_effect=KeyboardInterrupt)
            if crash
            else nullcontext(),
            pytest.raises(stop) if stop else nullcontext(),
        ):
            self.project.run(study, exploratory=not scheduled, yes=True)
        self.model.events += [] if refused else [run]

    @precondition(lambda self: len(self.model.events) > 6)
    @rule(study=STUDIES)
    def look(self, study):
        self.project.look("undated", study=study)
        self.model.events.append(self.event("look", study))

    @rule()
    def copy_or_rewind(self):
        if self.copy is None:
            self.copy = len(self.model.events)
            shutil.copytree(self.lab.registry, self.root / "copy")
            return
        shutil.rmtree(self.lab.registry)
        (self.root / "copy").rename(self.lab.registry)
        since, self.copy = self.model.events[self.copy :], None
        if any(event.kind in ("run", "look") for event in since):
            with pytest.raises(foreseal.Mismatch, match="rewound"):
                self.project.run("a", yes=True)
        self.project.recover()

    @invariant()
    def standing_follows_the_model(self):
        for status in self.project.status():
            runs = [run for run in self.model.of("run", status["study"]) if run.finished]
            for run, result in zip(runs, status["results"], strict=True):
                assert (result["standing"] == "confirmatory") == self.model.confirmatory(run)
                assert (result["standing_when_recorded"] == "confirmatory") == run.scheduled
                if result["standing"] == "exploratory":
                    self.ever_exploratory.add(result["digest"])
                else:
                    assert result["digest"] not in self.ever_exploratory


TestStudies = Studies.TestCase
TestStudies.settings = settings(max_examples=25, stateful_step_count=12)
