"""The plan in plain sentences, generated from its artifacts."""

import posixpath
from collections.abc import Iterator

from foreseal.codebook import Field, FieldType
from foreseal.evaluators.shared.wording import Topics, adjustment
from foreseal.records import Json
from foreseal.registered.plans import Plan
from foreseal.report.dossier import Dossier
from foreseal.report.preregistration import SECTION_NAMES
from foreseal.study.aliases import without_listings, written_paths
from foreseal.study.history import BLIND_FAILURES
from foreseal.study.names import portable_name
from foreseal.study.settings import Right
from foreseal.words import count, listed, literal

_ACTS = {
    Right.AMEND: "amend the plan",
    Right.SUBMIT: "submit predictions",
    Right.OPEN: "open the outcomes",
}
_TYPES = {
    FieldType.STRING: "text",
    FieldType.NUMBER: "a number",
    FieldType.INTEGER: "a whole number",
    FieldType.BOOLEAN: "true or false",
    FieldType.DATE: "a date",
    FieldType.TIME: "a time of day",
    FieldType.DATETIME: "a date and time",
    FieldType.YEAR: "a year",
    FieldType.YEARMONTH: "a year and month",
    FieldType.ANY: "any value",
}


def describe_plan(dossier: Dossier) -> Json | None:
    """Describe the plan for the templates, or return None if its artifacts are lost."""
    plan = dossier.plan
    if plan is None:
        return None
    protocol, vintage = plan.settings.protocol, plan.vintage
    topics = plan.evaluator.wording().topics(plan.contract)
    _add_shared(topics, plan)
    prose = protocol.document and plan.stored_files.get(portable_name(protocol.document))
    return {
        "title": protocol.title,
        "method": plan.method,
        "topics": topics,
        "sections": protocol.sections,
        "written": [
            (name, protocol.sections[section])
            for section, name in SECTION_NAMES.items()
            if section in protocol.sections
        ],
        "digests": plan.binding.tables,
        "prose": prose
        and {"name": protocol.document, "digest": prose, "text": dossier.text(prose)},
        "stored": list(plan.stored_files.items()),
        "data": [
            (role, *item)
            for role in ("outcomes", "inputs")
            for item in getattr(vintage, role).items()
        ],
        "settings": [row for table in plan.tables.items() for row in _flattened(*table)],
    }


def _add_shared(topics: Topics, plan: Plan) -> None:
    settings, tests = plan.settings, plan.design.tests
    protocol, vintage = settings.protocol, plan.vintage
    candidates, comparators = settings.candidates.models, settings.candidates.comparators
    against = f" Compared with: {listed(comparators)}." if comparators else ""
    topics.models.insert(0, f"Under test: {listed(candidates) or 'no model'}.{against}")
    topics.data[:0] = _data(plan)
    topics.measures += map(_column, settings.vintage.codebook)
    if rows := settings.vintage.rows:
        topics.sample.insert(
            0, f"The planned number of rows is {rows}. Any other number needs a logged deviation."
        )

    if candidates:
        topics.tests.append(adjustment(protocol.decision, tests))
    if plan.design.program is not None:
        tries = count(protocol.max_attempts, "try", "tries")
        topics.stopping.append(
            f"The pinned code gets {tries}. A crash counts as one, except for up to "
            f"{BLIND_FAILURES} on unsealed outcomes that show nothing of them."
        )

    topics.blinding.append("foreseal logs an opening before it hands the outcomes to any analysis.")
    if vintage.seal:
        topics.blinding.append("A custodian sealed them, and the plan pins the encrypted files.")
    if server := protocol.evidence.timestamp_server:
        topics.blinding.append(f"The plan and its predictions must first be stamped by {server}.")
    if protocol.evidence.confinement:
        topics.blinding.append("The authors' code may run only where bubblewrap confines it.")
    topics.blinding += [
        f"Only {listed(keys)} may {act}."
        for name, act in _ACTS.items()
        if (keys := protocol.access.keys_for(name))
    ]
    topics.blinding += [
        f"Only {listed(keys)} may submit for {model}."
        for model, keys in plan.settings.candidates.keys.items()
    ]


def _data(plan: Plan) -> Iterator[str]:
    vintage, settings = plan.vintage, plan.settings.vintage
    source, files = settings.source, count(len(without_listings(vintage.outcomes)), "file")
    if plan.pins_outcomes:
        named = listed((posixpath.basename(name) for name in settings.outcomes), 5)
        yield f"The outcomes come from the source {source}: {named} ({files}, pinned by digest)."
    else:
        yield f"The outcomes will come from the source {source}, and are pinned when they arrive."
    if vintage.inputs:
        yield f"Other pinned data: {listed(written_paths(vintage.inputs), 5)}."


def _column(field: Field) -> str:
    """Say what the codebook states of a column."""
    limits = field.constraints
    rules = [_TYPES[field.type]]
    if field.format != "default":
        rules.append(f"in the format {field.format}")
    if limits.enum:
        rules.append(f"one of {', '.join(map(str, limits.enum))}")
    bounds = {
        "at least {}": limits.minimum,
        "above {}": limits.exclusive_minimum,
        "at most {}": limits.maximum,
        "below {}": limits.exclusive_maximum,
        "at least {} characters long": limits.min_length,
        "at most {} characters long": limits.max_length,
        "matching {}": limits.pattern,
    }
    rules += [phrase.format(bound) for phrase, bound in bounds.items() if bound is not None]
    if limits.unique:
        rules.append("never repeated")
    rules.append("never missing" if limits.required else "may be missing")
    named = f"{field.name} ({field.title})" if field.title else field.name
    return f"The column {named}: {'; '.join(rules)}. {field.description or ''}".rstrip()


def _flattened(path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _flattened(f"{path}.{name}", inner)
    else:
        yield path, literal(value)
