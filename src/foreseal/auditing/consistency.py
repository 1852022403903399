"""Whether entries and artifacts are well formed, and say the same thing."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, get_args

import msgspec
from msgspec.structs import replace

from foreseal.errors import InvalidInput
from foreseal.registered.artifacts import load
from foreseal.registered.plans import Plan, load_plan, outcomes_of, plan_entry
from foreseal.registered.results import Results
from foreseal.registered.study_file import Part
from foreseal.store import schemas
from foreseal.store.canonical import canonical_bytes, parse_json
from foreseal.store.log import Entry
from foreseal.store.registry import Registry, object_key
from foreseal.study.artifacts import (
    AnyArtifact,
    FailureArtifact,
    ResultArtifact,
    SubmissionArtifact,
    Vintage,
)
from foreseal.study.changes import changes
from foreseal.study.entries import (
    Confinement,
    FailureEntry,
    Opening,
    PlanEntry,
    Purpose,
    ResultEntry,
    RoundEntry,
    SubmissionEntry,
    VintageEntry,
)
from foreseal.study.footprint import Footprint, hash_series
from foreseal.study.formats import require_readable
from foreseal.study.history import History, outcomes_released
from foreseal.study.names import covers
from foreseal.study.samples import deviation_for, sample_in, sized_analysis, was_pinned
from foreseal.study.verdict import Verdict

_KINDS = [kind.__struct_config__.tag for kind in get_args(AnyArtifact)]
_ENVELOPE = frozenset(Entry.__struct_fields__) - {"study"}


# Form


def malformed(
    registry: Registry, history: History, studies: list[str], keys: list[str]
) -> Iterator[str]:
    """Describe each entry and object that is not canonical, or does not fit its schema."""
    problems = [
        problem
        for entry in history.log.entries
        for problem in _form_problems(entry.key, entry.raw, "entry")
    ]
    for key in keys:
        if key.startswith("objects/"):
            problems += _form_problems(key, registry.read_checked(key), None)
    yield from problems
    if not problems:
        for plan in _whole_plans(registry, history, studies):
            try:
                _require_registrable(plan)
            except InvalidInput as error:
                yield from _problems(plan.entry.key, error)


def _require_registrable(plan: Plan) -> None:
    """Raise `InvalidInput` unless registering could have stored these settings."""
    plan.evaluator.validate(plan.contract, plan.label)
    if any(changes(vars(plan.contract), vars(plan.evaluator.complete(plan.contract)))):
        raise InvalidInput("its settings do not have every default written out")
    for part in Part:
        # This refuses an absolute path.
        plan.declared(part)


def _form_problems(key: str, raw: bytes, schema: str | None) -> Iterator[str]:
    document = _plainly_canonical(raw)
    try:
        if document is None and canonical_bytes(document := parse_json(raw, key)) != raw:
            yield f"{key} is not in RFC 8785 form"
    except InvalidInput as error:
        yield from _problems(key, error)
        return
    require_readable(document, key)
    kind = document.get("kind") if isinstance(document, dict) else None
    if schema is None and kind not in _KINDS:
        yield f"{key} is of an unknown kind"
        return
    try:
        schemas.validate(document, schema or str(kind), key)
    except InvalidInput as error:
        yield from _problems(key, error)


def _not_plain(text: str) -> NoReturn:
    raise ValueError(text)


def _small_integer(text: str) -> int:
    return int(text) if len(text) < 16 else _not_plain(text)


_decode_plain = json.JSONDecoder(
    parse_float=_not_plain, parse_constant=_not_plain, parse_int=_small_integer
).raw_decode


def _plainly_canonical(raw: bytes) -> Any:
    """Parse a document if it is in RFC 8785 form beyond doubt; else return None.

    For ASCII text with no numbers but small integers, which is every log entry, that form is
    sorted compact JSON. The rfc8785 package takes ten times as long to say so.
    """
    try:
        document, _ = _decode_plain(raw.decode("ascii"))
        return document if msgspec.json.encode(document, order="sorted") == raw else None
    except (ValueError, RecursionError):
        return None


def _problems(key: str, error: InvalidInput) -> Iterable[str]:
    return (f"{key}: {problem}" for problem in error.problems or [error.message])


def _whole_plans(registry: Registry, history: History, studies: list[str]) -> Iterator[Plan]:
    for entry in (plan for study in studies for plan in history.of(study, PlanEntry)):
        if history.lost.isdisjoint(map(object_key, entry.objects)):
            yield load_plan(registry, entry)


# Links


def disagreements(registry: Registry, history: History, studies: list[str]) -> Iterator[str]:
    """Describe where the log, from which alone standing is read, misstates its artifacts."""
    for plan in _whole_plans(registry, history, studies):
        yield from _plan(plan)
        yield from _label(history, plan.entry)
        steps = (entry for entry in history.about(plan.study) if history.is_whole(entry))
        for step in steps:
            match step:
                case SubmissionEntry(plan=plan.digest):
                    yield from _submission(registry, plan, step)
                case VintageEntry(plan=plan.digest):
                    yield from _vintage(registry, history, plan, step)
                case Opening(plan=plan.digest):
                    yield from _opening(registry, history, plan, step)
                case ResultEntry(plan=plan.digest):
                    yield from _result(registry, history, step)
                case FailureEntry(plan=plan.digest):
                    yield from _failure(registry, step)


def _differing(entry: Entry, stated: Entry) -> Iterator[str]:
    for name in entry.__struct_fields__:
        if name not in _ENVELOPE and getattr(entry, name) != getattr(stated, name):
            yield f"{entry.key}: its {name} disagrees with the artifact that it names"


def _outcomes(plan: Plan, vintage: Vintage, logged: Footprint) -> Footprint:
    """Derive a footprint again. Only its writer could know which other tables it is akin to."""
    return replace(outcomes_of(plan, vintage), akin=logged.akin)


def _plan(plan: Plan) -> Iterator[str]:
    entry = plan.entry
    outcomes = _outcomes(plan, plan.vintage, entry.outcomes)
    stated = replace(
        plan_entry(plan, entry.plan, outcomes),
        code=entry.code,
        note=entry.note,
        exploratory=entry.exploratory,
        environment=entry.environment,
        on_disk=entry.on_disk,
    )
    yield from _differing(entry, stated)
    if (
        entry.format > 1
        and plan.design.program is not None
        and entry.environment not in entry.files
    ):
        yield f"{entry.key} does not record the installed code that its plan uses"
    # Why a test can never run is wording, which may have changed since.
    listed = [(test["id"], bool(test["never"])) for test in plan.family.tests]
    if listed != [(test.id, bool(test.never)) for test in plan.design.tests]:
        yield f"{entry.key}: the family does not list the tests that its settings give"
    for part, pinned in plan.pins.items():
        if part is Part.OUTCOMES and not plan.pins_outcomes:
            continue
        for name in plan.declared(part):
            if not (name == "." or name in pinned or any(covers(name, file) for file in pinned)):
                yield f"{entry.key}: its settings name {name}, which it does not pin"


def _label(history: History, entry: PlanEntry) -> Iterator[str]:
    if was_pinned(history.as_of(entry), entry) and not entry.on_disk:
        yield f"{entry.key} does not say that its outcomes had been pinned before it"


def _vintage(
    registry: Registry, history: History, plan: Plan, entry: VintageEntry
) -> Iterator[str]:
    vintage = load(registry, entry.vintage, Vintage)
    stated = _outcomes(plan, vintage, entry.outcomes)
    yield from _differing(entry, replace(entry, outcomes=stated))
    planned = plan.settings.vintage.rows
    if planned is None or sized_analysis(plan.entry) not in entry.analyses:
        return
    sample = sample_in(vintage)
    if sample is None or sample.planned != planned:
        yield f"{entry.key} does not hold its outcomes to the planned size"
    elif not (sample.is_as_planned or deviation_for(history, plan.entry, sample, entry)):
        yield f"{entry.key} pins {sample}, and no deviation for that came first"


def _submission(registry: Registry, plan: Plan, entry: SubmissionEntry) -> Iterator[str]:
    artifact = load(registry, entry.submission, SubmissionArtifact)
    targets = hash_series(artifact.targets)
    untested = plan.design.tests_none_of(artifact.models)
    stated = replace(
        entry, plan=artifact.plan, targets=targets, terms=plan.entry.terms, untested=untested
    )
    yield from _differing(entry, stated)


def _opening(registry: Registry, history: History, plan: Plan, entry: Opening) -> Iterator[str]:
    if not (plan.entry.before(entry) and history.entry(entry.basis, Entry).before(entry)):
        yield f"{entry.key} does not follow its plan and its predictions"
    yield from _left_out(history, plan.entry, entry)
    if entry.earlier and not history.entry(entry.earlier, ResultEntry).before(entry):
        yield f"{entry.key} does not follow the result that it carries forward"
    planned = {analysis.id: analysis for analysis in plan.design.analyses}
    if sorted(entry.analyses) != sorted(entry.vintages):
        yield f"{entry.key} does not name a vintage for each analysis"
    if entry.purpose is not Purpose.EXPORT and not (
        entry.analyses and planned.keys() >= set(entry.analyses)
    ):
        yield f"{entry.key} does not name analyses of its plan"
    arrived = {e.vintage for e in history.under(plan.entry, VintageEntry) if e.before(entry)}
    for name, digest in entry.vintages.items():
        allowed = arrived if name in planned and planned[name].arrives else {plan.binding.vintage}
        if entry.purpose is Purpose.SCHEDULED and digest not in allowed:
            yield f"{entry.key} opened a vintage that was not logged for its plan"
        pinned = outcomes_of(plan, load(registry, digest, Vintage))
        if not any(_records(data, pinned) for data in outcomes_released(entry)):
            yield f"{entry.key} does not record the outcomes that it opened"
    required = plan.settings.protocol.evidence.confinement and plan.design.program is not None
    if required and entry.analyses and entry.confinement is not Confinement.BUBBLEWRAP:
        yield f"{entry.key} ran code without the confinement that its plan requires"


def _left_out(history: History, plan: PlanEntry, opening: Opening) -> Iterator[str]:
    """Hold a scheduled opening to all the predictions before it, or before the try it repeats."""
    if opening.purpose is not Purpose.SCHEDULED:
        return
    past, basis = history.as_of(opening), history.entry(opening.basis, Entry)
    tries = (one for name in opening.analyses for one in past.tries(plan, name))
    if any(one is not opening and one.basis == opening.basis for one in tries):
        return
    for entry in past.submissions(plan):
        if not entry.within(basis):
            yield f"{opening.key} leaves out the predictions of {entry.key}, which came before it"
    for change in past.of(plan.study, RoundEntry):
        if not change.within(basis):
            yield f"{opening.key} leaves out the change of {change.key}, which came before it"


def _records(release: Footprint, pinned: Footprint) -> bool:
    # Sealed outcomes, and those of format 1, are known by their columns only once they are read.
    same_columns = pinned.columns in (None, release.columns)
    return (
        pinned.fingerprints <= release.fingerprints and pinned.same_source(release) and same_columns
    )


def _result(registry: Registry, history: History, entry: ResultEntry) -> Iterator[str]:
    artifact, opening = load(registry, entry.result, ResultArtifact), history.opening_of(entry)
    counts = dict(Counter(artifact.verdicts.values()))
    stated = replace(entry, plan=artifact.plan, opening=artifact.opening, verdicts=counts)
    yield from _differing(entry, stated)
    if opening.plan != entry.plan or not (opening.analyses and opening.before(entry)):
        yield f"{entry.key} does not follow an opening of its plan"
    if opening.purpose is not Purpose.SCHEDULED and Verdict.ELIGIBLE in counts:
        yield f"{entry.key} calls an exploratory run eligible"
    try:
        run = Results(registry, history).run(entry)
        parts = run.public, run.fullest
    except InvalidInput as error:
        yield from _problems(entry.key, error)
        return
    if any((one.verdicts, one.interim) != (artifact.verdicts, artifact.interim) for one in parts):
        yield f"{entry.key}: the result's verdicts are not those of its tables"


def _failure(registry: Registry, entry: FailureEntry) -> Iterator[str]:
    artifact = load(registry, entry.failure, FailureArtifact)
    yield from _differing(entry, replace(entry, opening=artifact.opening))
    if entry.ending is not artifact.ending:
        yield f"{entry.key}: its ending disagrees with the artifact that it names"
