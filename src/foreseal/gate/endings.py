"""Logging how an opening ended: with a result, or with a failure and how much it showed."""

import platform
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from foreseal.build import build_digest
from foreseal.errors import Failed, ForesealError, Mismatch, Refused
from foreseal.gate.full_disk import digests_of_outputs, free_reserve, keep_names, log_end
from foreseal.gate.session import Draft, Session
from foreseal.registered.listings import pin_names
from foreseal.registered.plans import Plan
from foreseal.registered.results import Results
from foreseal.sandbox.failures import blind_account, last_words
from foreseal.sandbox.leftovers import Leftovers, is_shared
from foreseal.sandbox.tripwire import Strayed
from foreseal.store.registry import Content
from foreseal.study.artifacts import Digests, FailureArtifact, ResultArtifact
from foreseal.study.blind import Blind, What
from foreseal.study.entries import FailureEntry, Opening, Purpose, ResultEntry, Unsealing
from foreseal.study.findings import Findings, as_exploratory
from foreseal.study.history import BLIND_FAILURES
from foreseal.study.opened import Raised, RunFailed, Sandbox
from foreseal.version import VERSION
from foreseal.words import count, listed

_LIBRARIES = ("numpy", "polars", "scipy")


def record_result(
    session: Session,
    plan: Plan,
    opening: Opening,
    findings: Findings,
    results: Results,
    scratch: Path,
) -> ResultEntry:
    free_reserve(scratch)
    if opening.purpose is not Purpose.SCHEDULED:
        findings = as_exploratory(findings)
    content, stored = Content(), results.split(plan, opening, findings, scratch)
    if plan.design.result_file:
        content.add_file(findings.outputs[plan.design.result_file].read_bytes())
    digests = digests_of_outputs(stored.outputs)
    artifact = ResultArtifact(
        plan=opening.plan,
        opening=opening.digest,
        verdicts=findings.verdicts,
        interim=findings.interim,
        findings=content.add_file(stored.public),
        outputs=_pin_outputs(session, scratch, stored.outputs, digests),
        software=_software(),
    )
    draft = ResultEntry(
        study=opening.study,
        plan=opening.plan,
        opening=opening.digest,
        result=content.add_object(artifact),
        verdicts=dict(Counter(findings.verdicts.values())),
    )
    entry = log_end(session, Draft(draft, content), stored.outputs, digests)
    assert isinstance(entry, ResultEntry)
    return entry


def _pin_outputs(
    session: Session, scratch: Path, outputs: Mapping[str, Path], digests: Digests
) -> Digests:
    """Give aliases to the files that users' code wrote, since it may name them after its data."""
    ours = [name for name in outputs if not name.startswith("files/")]
    paths = {name: str(path) for name, path in outputs.items()}
    pins, listings = pin_names(paths, digests, [*ours, "files"])
    for digest, listing in listings.items():
        keep_names(session.state, scratch, digest, listing)
    return pins


def watch_leftovers(
    session: Session, sandbox: Sandbox | None, study_file: Path, scratch: Path
) -> Leftovers:
    """Start watching the project: the registry's folder if the study lies in it, or the study's."""
    project, own = study_file.parent.resolve(), [session.state.root]
    if session.folder:
        own.append(session.folder)
        around = session.folder.resolve().parent
        if around in project.parents and not is_shared(around):
            project = around
    return Leftovers(sandbox, scratch, project, own)


def fail_if_blind(
    session: Session, plan: Plan, opening: Opening, leftovers: Leftovers, raised: Raised
) -> None:
    """Fail the run for a function that raised on every attempt, if that spends nothing.

    Otherwise the run goes on, so that the other models keep their results.
    """
    failure = raised.failure
    if failure and _blind_account(session, plan, opening, failure) and not leftovers.find():
        raise failure


def record_failure(
    session: Session,
    plan: Plan,
    opening: Opening,
    error: BaseException,
    scratch: Path,
    leftovers: Leftovers,
) -> ForesealError:
    """Log the try's end, and return the error to raise, which shows no more than the log says."""
    free_reserve(scratch)
    outputs = dict(error.outputs if isinstance(error, RunFailed) else {})
    cause = scratch / "error.txt"
    with suppress(OSError):
        cause.write_text(f"{type(error).__name__}: {error}\n", encoding="utf-8", errors="replace")
        outputs[cause.name] = cause
    said = last_words(outputs)
    account = _blind_account(session, plan, opening, error)
    left_outside = leftovers.find() if account else []
    if left_outside:
        account = None
    if account:
        # The code chose its files' names, so they are as unseen as what the files hold.
        names = (
            name if name.startswith("logs/") else f"files/{n}" for n, name in enumerate(outputs)
        )
        outputs = dict(zip(names, outputs.values(), strict=True))
    content, digests = Content(), digests_of_outputs(outputs)
    artifact = FailureArtifact(
        opening=opening.digest,
        error=type(error).__name__,
        record=error.record if isinstance(error, RunFailed) else {},
        outputs=_pin_outputs(session, scratch, outputs, digests),
        account=account,
    )
    entry = FailureEntry(
        study=opening.study,
        plan=opening.plan,
        opening=opening.digest,
        failure=content.add_object(artifact),
        ending=artifact.ending,
    )
    log_end(session, Draft(entry, content), outputs, digests)
    if account:
        return _shown_blind(session, plan, opening, account, error)
    hint = f"the try is on record; `foreseal export {opening.study} -o DIR` has its logs"
    if left_outside and isinstance(error, ForesealError):
        error.problems.append(
            f"This failure is not blind: {listed(left_outside, 3)} changed while the code ran "
            "unconfined, and may show the outcomes."
        )
    if isinstance(error, Mismatch | Refused):
        return error
    if isinstance(error, ForesealError):
        return Failed(error.message, [*error.problems, *said], hint=hint)
    return Failed(f"The evaluator failed: {error!r}.", hint=hint)


def _blind_account(
    session: Session, plan: Plan, opening: Opening, error: BaseException
) -> Blind | None:
    """Return the little that may be shown of a failure, if it is to spend nothing."""
    history = session.history()
    sealed = bool(history.sequels(opening, Unsealing))
    spared = len(history.blind_failures(opening)) < BLIND_FAILURES
    if sealed or not spared or opening.purpose is not Purpose.SCHEDULED:
        return None
    if isinstance(error, Strayed):
        return Blind(None, None, None, None, What.STRAYED)
    return blind_account(error, plan.stored_files) if isinstance(error, RunFailed) else None


def _shown_blind(
    session: Session, plan: Plan, opening: Opening, account: Blind, error: BaseException
) -> Failed:
    left = BLIND_FAILURES - len(session.history().blind_failures(opening))
    more = "another failure would spend them"
    if left:
        more = f"the study can fail like this {count(left, 'more time')} without spending them"
    hint = "mend the environment, or amend the code and register a higher version, and run again. "
    if not plan.pins_outcomes:
        hint += (
            "If the code cannot read the data as it was saved, save it anew and pin it with "
            f"`foreseal vintage {opening.study} --yes`. "
        )
    return Failed(
        error.message if isinstance(error, Strayed) else str(account),
        [f"Nothing else of the run was shown, so the outcomes are not spent; {more}."],
        hint=f"{hint}`foreseal export {opening.study} -o DIR` has the logs, but opens the outcomes",
    )


def _software() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    ours = {"foreseal": VERSION, "build": build_digest()}
    return {**ours, "python": platform.python_version(), **libraries}
