"""What a reader must not miss, by kind, so that any number of cautions fits the first screen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from foreseal.report.dossier import Dossier
from foreseal.report.result import wording_of
from foreseal.study.entries import Ending, FailureEntry
from foreseal.words import count, listed, tally

_MOST_IN_FULL, _LONGEST_IN_FULL = 3, 420


@dataclass(frozen=True)
class Caution:
    """All the cautions of one kind."""

    section: str
    """The id of the section that has the particulars."""
    brief: str
    """A few words that quote nobody, and so have a bounded length."""
    sentences: list[str]


def cautions(dossier: Dossier) -> list[Caution]:
    kinds = (
        *_of_the_choice(dossier),
        *_of_the_plan(dossier),
        *_of_the_data(dossier),
        *_of_the_runs(dossier),
    )
    return [kind for kind in kinds if kind.sentences]


def fit_in_full(kinds: Iterable[Caution]) -> bool:
    """Whether the first screen has room for every sentence, and not only for each brief."""
    sentences = [sentence for kind in kinds for sentence in kind.sentences]
    return len(sentences) <= _MOST_IN_FULL and sum(map(len, sentences)) <= _LONGEST_IN_FULL


def _counted(section: str, items: Iterable[object], one: str, several: str = "") -> Caution:
    sentences = list(map(str, items))
    return Caution(section, count(len(sentences), one, several), sentences)


def _named(section: str, brief: str, items: Iterable[object]) -> Caution:
    return Caution(section, brief, [str(item) for item in items if item])


def _of_the_choice(dossier: Dossier) -> Iterator[Caution]:
    """Say so if the reader named another result or version than the one that stands."""
    if registered := dossier.registered_instead:
        text = f"This is not the registered result, which is entry {registered.entry}."
        yield Caution("history", "not the registered result", [text])
    if dossier.entry.plan != dossier.current.plan:
        brief = f"superseded by version {dossier.current.version}"
        yield Caution("history", brief, [f"This version is {brief}."])


def _of_the_plan(dossier: Dossier) -> Iterator[Caution]:
    declared = dossier.declared
    late = [entry for entry in dossier.versions[1:] if dossier.looks_before(entry)]
    early = [entry for entry in dossier.versions[1:] if entry not in late]
    for entries, timing in ((late, "after a look"), (early, "before any look")):
        if entries:
            versions = listed((entry.version for entry in entries), 5)
            text = f"The plan was amended {timing} at the outcomes (version {versions})."
            brief = f"{count(len(entries), 'amendment')} {timing} at the outcomes"
            yield Caution("history", brief, [text])
    yield _named("history", "data already on the disk when planned", declared.plans_after_data)
    dropped = (*declared.dropped_by_amendments, *declared.dropped_by_results)
    yield _named("deviations", "logged predictions left out", dropped)
    yield _named("deviations", "models put under test after predicting", declared.promotions)
    yield _counted(
        "deviations",
        declared.round_changes,
        "round moved or cancelled",
        "rounds moved or cancelled",
    )
    if amount := len(declared.deviations):
        deviations = f"{count(amount, 'deviation')} from the plan"
        yield Caution("deviations", deviations, [f"The authors declared {deviations}."])


def _of_the_data(dossier: Dossier) -> Iterator[Caution]:
    declared = dossier.declared
    yield _named("timeline", "data declared distinct from data seen before", declared.distinctions)
    yield _counted("timeline", declared.looks, "declared look")
    yield _named("timeline", "a submitter held the outcomes", [declared.held_outcomes])
    samples = declared.samples
    yield _named(
        "timeline",
        "data replaced, or not of the planned size",
        (sample for sample in samples if sample.replaces or not sample.is_as_planned),
    )
    wording, contract = wording_of(dossier.plan)
    if contract:
        for brief, sentences in wording.cautions(contract, dossier.findings).items():
            yield Caution("plan", brief, sentences)
    siblings = dict.fromkeys(one.study for one in dossier.same_outcomes)
    if others := [study for study in siblings if study not in declared.follow_ups]:
        brief = f"{count(len(others), 'other study', 'other studies')} on the same outcomes"
        yield Caution(
            "history", brief, [f"The same outcomes are also used by {listed(others, 4)}."]
        )
    if dossier.reuse and dossier.reuse.studies > 1:
        yield _named("history", "test items used before", [dossier.reuse])


def _of_the_runs(dossier: Dossier) -> Iterator[Caution]:
    declared, history, study = dossier.declared, dossier.history, dossier.study
    superseded = (
        f"The {'current' if result.version == dossier.current.version else 'superseded'} "
        f"version {result.version} found: {tally(result.counts)} "
        f"({result.standing_when_recorded} when recorded)."
        for result in dossier.results
        if result.version != dossier.entry.version and result.counts and result.scheduled
    )
    yield _counted(
        "history", superseded, "verdict under another version", "verdicts under other versions"
    )
    if amount := sum(not (result.scheduled or result.leads) for result in dossier.results):
        reruns = count(amount, "exploratory run")
        yield Caution("history", reruns, [f"The log also holds {reruns} of this study."])
    if names := declared.follow_ups:
        text = f"It has exploratory follow-ups: {listed(names, 4)}."
        yield Caution("history", count(len(names), "exploratory follow-up"), [text])
    yield _counted(
        "timeline",
        declared.blind_failures,
        "failed run that showed no outcomes",
        "failed runs that showed no outcomes",
    )
    if amount := sum(one.ending is Ending.SEEN for one in history.of(study, FailureEntry)):
        failures = f"{count(amount, 'try', 'tries')} ended without a result"
        yield Caution("timeline", failures, [f"{failures}."])
    yield _named("timeline", "the log's clock was set back", declared.clock_corrections)
    yield _named("timeline", "a maintainer took over a team's model", declared.take_overs)
    yield _named("timeline", "predictions without their team's key", declared.wrong_keys)
    if history.losses(study):
        lost = "Part of this study's record is lost."
        yield Caution("timeline", "part of the record is lost", [lost])
