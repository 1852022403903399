"""Refusing outcomes that travel as something else: code, an input, a stand-in."""

from collections.abc import Iterator, Mapping

from foreseal.errors import Refused
from foreseal.gate.likeness import RowLibrary
from foreseal.gate.studyfile import Located, Terms, history_among
from foreseal.gate.vintages import digests_of
from foreseal.store.log import Entry
from foreseal.study.contract import Span
from foreseal.study.footprint import Footprint, file_fingerprints
from foreseal.study.history import History
from foreseal.study.unopened import unopened


def footprint_of(files: Located, rows: RowLibrary) -> Footprint:
    fingerprints = file_fingerprints(digests_of(files).values())
    return Footprint(None, fingerprints.union(rows.add_files(files)))


def holding(files: Located, outcomes: list[Footprint], rows: RowLibrary) -> Iterator[str]:
    """The files that hold any of these outcomes."""
    whole = footprint_of(files, rows)
    shared = [data for data in outcomes if rows.alike(whole, data)]
    for name, path in files.items() if shared else ():
        one = footprint_of({name: path}, rows)
        if any(rows.alike(one, data) for data in shared):
            yield name


def refuse_outcomes_as_code(
    history: History, code: Located, outcomes: Footprint, rows: RowLibrary
) -> None:
    registered = [history.outcomes(plan) for plan in history.all("plan")]
    if names := list(holding(code, [outcomes, *registered], rows)):
        raise Refused(
            "Code and documents are stored in the registry, and these hold outcomes:",
            names,
            hint="keep outcomes out of the pinned code",
        )


def code_of(plan: Entry) -> Footprint:
    return Footprint(None, file_fingerprints(plan["files"]).union(plan["code"]))


def refuse_outcomes_stored_as_code(history: History, outcomes: Footprint, rows: RowLibrary) -> None:
    stored = {plan["study"] for plan in history.all("plan") if rows.alike(outcomes, code_of(plan))}
    if stored:
        raise Refused(
            "These outcomes are no holdout: the registry stores them among the code of",
            sorted(stored),
        )


def refuse_inputs_as_code(code: Located, inputs: Mapping[str, str]) -> None:
    data = file_fingerprints(inputs.values())
    if names := [name for name, digest in digests_of(code).items() if f"sha256:{digest}" in data]:
        raise Refused(
            "Code is stored in the registry and data is not, and these are both:",
            names,
            hint="keep inputs out of the pinned code",
        )


def refuse_outcomes_as_inputs(
    terms: Terms, inputs: Located, outcomes: Footprint, rows: RowLibrary
) -> None:
    # History may overlap the outcome files: the evaluator releases both only as of an origin.
    history = history_among(terms, inputs)
    inputs = {name: path for name, path in inputs.items() if name not in history}
    if names := list(holding(inputs, [outcomes.over(Span())], rows)):
        raise Refused(
            "Inputs may be used again, and these hold the study's outcomes:",
            names,
            hint="list them under `outcomes` only",
        )


def unopened_in(history: History, data: Footprint, rows: RowLibrary) -> list[str]:
    """The studies whose unopened outcomes `data` overlaps."""
    waiting = unopened(history)
    data = rows.related(data, (outcomes for _, outcomes in waiting))
    return [plan["study"] for plan, outcomes in waiting if data.overlaps(outcomes)]


def refuse_unopened(history: History, data: Footprint, rows: RowLibrary, what: str) -> None:
    if studies := unopened_in(history, data, rows):
        raise Refused(
            f"{what} overlaps the unopened outcomes of {', '.join(studies)}, and this step "
            "logs nothing.",
            hint="use other data",
        )
