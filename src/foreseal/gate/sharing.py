"""Data that leaves this machine, in a bundle or a shared registry. None does by default."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from foreseal.errors import Mismatch, Refused
from foreseal.gate.arrivals import logged_vintages
from foreseal.gate.exports import holdings_of, log_export
from foreseal.gate.plans import Plan, current_plan, load_plan
from foreseal.gate.session import Session
from foreseal.gate.studyfile import DATA_PARTS
from foreseal.gate.vintages import inputs_of, outcomes_of
from foreseal.limits import MIB
from foreseal.store.registry import data_key
from foreseal.study.contract import Json, Span
from foreseal.study.footprint import Footprint, hash_series, hull, span_from_json
from foreseal.study.history import released_by
from foreseal.study.unopened import unopened
from foreseal.times import MICROSECOND
from foreseal.trust.signing import holds_private_key


@dataclass(frozen=True)
class Exportable:
    files: dict[str, str]
    """Names by digest."""
    withheld: list[str]
    """Names of files that hold unopened outcomes."""
    logged: bool
    """Whether the files reach beyond what was opened, so that an export was logged."""


def export_opened_data(session: Session, study: str) -> Exportable:
    """The study's opened data and the outputs of runs made here; no file with unopened outcomes."""
    history, registry = session.history(), session.registry
    session.sign_as_registered(history, study)
    waiting = [outcomes for _, outcomes in unopened(history)]
    files: dict[str, str] = {}
    withheld: dict[str, str] = {}
    logged = False
    for entry in history.of(study, "plan"):
        plan = load_plan(registry, entry)
        openings = [o for o in history.under(entry, "opening") if o["purpose"] != "export"]
        opened = {digest for opening in openings for digest in opening["vintages"].values()}
        released = [data for opening in openings for data in released_by(opening)]
        for digest in sorted(opened | {plan.binding["vintage"]}):
            vintage = registry.read_object(digest)
            names = {d: name for part in DATA_PARTS for name, d in vintage[part].items()}
            whole = _whole(plan, vintage, released)
            # A command's data has no known range, so its source's name would match everything.
            held = whole if plan.built_in else replace(whole, source=None)
            if digest not in opened or any(map(held.overlaps, waiting)):
                withheld |= names
                continue
            files |= names
            if plan.built_in and vintage["seal"] is None:
                span = hull(data.span for data in released if data.source)
                logged |= log_export(
                    session, plan, [whole.over(s) for s in _outside(whole.span, span)]
                )
    for kind in ("result", "failure"):
        for entry in history.of(study, kind):
            for name, digest in registry.read_object(entry[kind])["outputs"].items():
                if session.state.data_path(digest).is_file() and digest not in entry["files"]:
                    files[digest] = name
    return Exportable(files, sorted({n for d, n in withheld.items() if d not in files}), logged)


def _whole(plan: Plan, vintage: Json, released: list[Footprint]) -> Footprint:
    """All that a vintage's files hold, with what its openings found them to resemble."""
    span = hash_series(span_from_json(vintage["holds"]))
    data = outcomes_of(plan, vintage).joined([inputs_of(vintage, span)]).over(span)
    return replace(data, akin=Footprint().joined(released).akin)


def _outside(whole: Span, opened: Span) -> Iterator[Span]:
    """The parts of `whole` before, after and beside `opened`."""
    before = opened.first and Span(None, opened.first - MICROSECOND)
    after = opened.last and Span(opened.last + MICROSECOND)
    beside = None
    if opened.series is not None:
        beside = Span(series=whole.series and whole.series - opened.series)
    return filter(None, (whole.intersect(part) for part in (before, after, beside) if part))


def share(session: Session, study: str) -> int:
    """Put a plan's data in the registry, from where teammates' runs stream it."""
    history, registry = session.history(), session.registry
    plan = current_plan(session, history, study)
    digests = {plan.binding["vintage"], *logged_vintages(history, plan).values()}
    vintages = [registry.read_object(digest) for digest in digests]
    if history.pending(plan.entry) and any(v["outcomes"] and not v["seal"] for v in vintages):
        session.ask("Anyone who can read the registry could then read the unsealed outcomes.")
    held = holdings_of(session, history, plan)
    files = {d: name for v in vintages for part in DATA_PARTS for name, d in v[part].items()}
    for digest, name in files.items():
        if not registry.holds(data_key(digest)):
            path = held.path(name, digest)
            if path is None:
                raise Mismatch(f"{name} is missing or changed.", hint=f"foreseal verify {study}")
            with path.open("rb") as file:
                if holds_private_key(file.read(MIB)):
                    raise Refused(f"{name} holds a private key, which must never enter a registry.")
            registry.backend.replace(data_key(digest), path)
    return len(files)
