"""`verify`: every check of a registry that needs no bundle, each naming what differs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from foreseal.errors import Mismatch
from foreseal.gate.checks import Check, outcome, require_passed
from foreseal.gate.evidence import Trust, evidence_checks, signature_check
from foreseal.gate.plans import Plan, load_plan, study_named
from foreseal.gate.session import Session
from foreseal.gate.worktree import differences, require_study_file
from foreseal.store.registry import REPAIR, Registry, content_keys
from foreseal.study.history import History


def verify(
    session: Session, study: str | None, trust: Trust, *, registry_only: bool
) -> list[Check]:
    history, registry = session.history(), session.registry
    name = study and history.find(study_named(study))["study"]
    keys = content_keys(history.about(name))
    if name is None:
        # An object that no entry names is harmless, unless it lies about its own digest.
        keys += [key for folder in ("objects", "files") for key in registry.backend.keys(folder)]
    content = content_check(registry, history, dict.fromkeys(keys))
    checks = [chain_check(history), content, *evidence_checks(registry, history, trust, name)]
    if not registry_only:
        studies = [name] if name else history.studies
        checks.append(_worktree_check(session, history, studies, study or ""))
    return checks


def chain_check(history: History) -> Check:
    """Reading the log has checked it."""
    return outcome("Log", [], f"{len(history.log.entries):,} entries form one unbroken chain")


def content_check(registry: Registry, history: History, keys: Iterable[str]) -> Check:
    lost = history.lost
    wanted = [key for key in keys if key not in lost]
    summary = f"{len(wanted):,} objects and stored files match their digests"
    if lost:
        summary += f"; {len(lost)} are recorded as lost"
    return outcome("Artifacts", list(registry.faults(wanted).values()), summary, REPAIR)


def require_intact(session: Session, history: History, study: str) -> None:
    entries = history.about(study)
    content = content_check(session.registry, history, content_keys(entries))
    require_passed([content, signature_check(session.registry, history, entries)])


def require_unchanged(session: Session, history: History, plan: Plan, study_file: Path) -> None:
    if found := differences(session, history, plan, study_file):
        raise Mismatch(
            f"These differ from what {plan.label} pinned:",
            map(str, found),
            hint=_remedy(plan.study),
        )


def _remedy(study: str) -> str:
    return f"`foreseal restore {study}` puts pinned bytes back; or register a higher version"


def _worktree_check(
    session: Session, history: History, studies: Sequence[str], given: str
) -> Check:
    problems, hint = [], ""
    for study in studies:
        if not history.lost.isdisjoint(content_keys([history.find(study)])):
            continue
        try:
            plan = load_plan(session.registry, history.find(study))
            found = differences(
                session, history, plan, require_study_file(session, history, plan, given)
            )
            problems += [f"{plan.label}: {difference}" for difference in found]
            hint = _remedy(study) if found else hint
        except Mismatch as error:
            problems.append(f"{study}: {error.message}")
            hint = hint or error.hint
    summary = "study files, code and data are as pinned"
    return outcome("Working files", problems, summary, hint)
