"""`submit`: validate predictions and log them, without touching outcomes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from foreseal.errors import InvalidInput, Refused
from foreseal.evaluators.interface import Accepted, Gap, Incomplete, LateRows
from foreseal.gate.counting import recount
from foreseal.gate.destinations import require_free
from foreseal.gate.offer import Offer, paths_among
from foreseal.gate.session import Draft, Logged, Session
from foreseal.gate.sifting import Fault, Sifted
from foreseal.gate.steps.stamp import stamp_if_required
from foreseal.registered.choice import require_current
from foreseal.registered.files import name_predictions
from foreseal.registered.logged_files import KnownDigests, public_name
from foreseal.registered.team_keys import Hand
from foreseal.report.dry_run import LATE, DryRun, FileCheck, FileStatus, Rejected
from foreseal.store.registry import Content
from foreseal.study.artifacts import Digests, Holding, SubmissionArtifact
from foreseal.study.counts import Count
from foreseal.study.entries import SubmissionEntry
from foreseal.study.footprint import hash_series
from foreseal.study.history import History
from foreseal.study.settings import Right
from foreseal.times import format_instant
from foreseal.words import count, listed

_CHEAP_ROWS = 10_000


class Submitted(Logged):
    rows: int
    models: list[str]
    left_out: dict[str, int]
    """Rows outside the plan, counted by reason."""
    already_logged: int
    """Files that the log held already."""
    late: dict[LateRows, int]
    """Those of the logged rows that are late, or may be."""
    warnings: list[str]
    """Rows that nearly meet the plan, or that meet no outcome, with the likely cause."""
    counts: list[Count] | None = None
    rejected: list[Rejected] = []


class FilesRejected(InvalidInput):
    """Some of several files are bad. `submitted` says what was logged of the others."""

    def __init__(self, submitted: Submitted) -> None:
        others = "The good ones are logged" if submitted.entry else "Nothing new is logged"
        super().__init__(
            f"{count(len(submitted.rejected), 'file')} cannot be logged. {others}.",
            map(str, submitted.rejected),
            hint="mend them and submit again; what is logged keeps its time",
        )
        self.submitted = submitted

    def lines(self) -> list[str]:
        lines = [self.message]
        for one in self.submitted.rejected:
            lines += [f"  - {one}", *([f"    Next: {one.hint}"] if one.hint else [])]
        return [*lines, f"Next: {self.hint}"]


def submit(
    session: Session,
    study: str,
    sources: Sequence[Any],
    *,
    exploratory: bool,
    take_over: str | None = None,
) -> Submitted:
    plan = session.current_plan(study)
    session.require_right(plan.entry, Right.SUBMIT)
    named = name_predictions(sources, session.notify, by_file=True)
    known = KnownDigests(session.state, plan.study)
    digests = known.of(paths_among(named))
    offer: Offer
    sifted: Sifted
    warnings: list[str]
    notices: list[str]

    def decide(history: History) -> list[Draft]:
        nonlocal offer, sifted, warnings, notices
        require_current(history, plan.entry)
        offer = Offer(
            session, history, plan, named, digests, exploratory, take_over=take_over is not None
        )
        if take_over is not None:
            _require_maintainer(offer, take_over)
        sifted = offer.sift()
        warnings, notices = offer.warnings(sifted), []
        if sifted.accepted is None:
            return []
        notices = offer.lateness_warnings(sifted.accepted)
        if take_over is not None:
            notices.append(_taking_over(offer, sifted.accepted))
        return [_draft(offer, sifted.accepted, sifted.good, take_over)]

    entry = session.append(decide)
    known.keep()
    accepted, late, counts = sifted.accepted, {}, None
    if accepted is None and not offer.logged:
        _require_something(offer, sifted)
    if sifted.outside:
        # In a hub's folder, a week that the plan leaves out is no mistake.
        problems = "; ".join(sifted.outside.problems)
        notices.append(f"The other files are outside the plan: {problems}.")
    if accepted and isinstance(entry, SubmissionEntry):
        late = offer.late_rows(accepted, (session.history(), entry))
        for how, rows in late.items():
            if offer.entries or how is not LateRows.REPLACES_NOTHING:
                notices.append(f"{rows:,} predictions {LATE[how]}.")
    for message in (*warnings, *notices):
        session.notify(message)
    if accepted:
        stamp_if_required(session, plan, plan.entry)
        counts = recount(session, plan) if _is_cheap_to_count(offer, accepted) else None
        for message in _foreseen_blocks(counts or (), accepted):
            warnings.append(message)
            session.notify(message)
    done = Submitted(
        **(Logged.at(entry) if entry else Logged(plan.study, None, None)),
        rows=accepted.rows if accepted else 0,
        models=list(accepted.models) if accepted else [],
        left_out=sifted.left_out,
        already_logged=len(offer.logged),
        late=late,
        warnings=warnings,
        counts=counts,
        rejected=_rejected(offer, sifted.bad),
    )
    if done.rejected:
        raise FilesRejected(done)
    return done


def _foreseen_blocks(counts: Sequence[Count], accepted: Accepted) -> Iterator[str]:
    """Say which of the submitted models still lack so much that `run` would block them."""
    for one in counts:
        for name in accepted.models:
            if why := one.blocked.get(name):
                yield f"Unless more is supplied, {name} will be blocked in {one.analysis}. {why}"


def _require_something(offer: Offer, sifted: Sifted) -> None:
    """Raise the one cause for which nothing can be logged, if there is just one."""
    faults = list(sifted.bad.values())
    if faults and (len(offer.fresh) == 1 or all(isinstance(one, Refused) for one in faults)):
        if len(offer.fresh) == 1 or len({one.message for one in faults}) == 1:
            raise faults[0]
        causes = map(str, _rejected(offer, sifted.bad))
        raise Refused("Every file is refused.", causes, hint=faults[0].hint)
    if sifted.outside and not faults:
        raise sifted.outside


def _rejected(offer: Offer, faults: Mapping[str, Fault]) -> list[Rejected]:
    in_order = ((name, faults[name]) for name in offer.fresh if name in faults)
    return [Rejected(name, one.message, one.problems, one.hint) for name, one in in_order]


def _require_maintainer(offer: Offer, reason: str) -> None:
    if not reason.strip() or offer.exploratory:
        raise InvalidInput("--take-over needs a reason, and cannot be exploratory.")
    if offer.hand is not Hand.MAINTAINER:
        raise Refused(
            "Only a maintainer's key can take a model over.",
            hint="sign with a key that registered the plan, or that it lets amend or open",
        )


def _taking_over(offer: Offer, accepted: Accepted) -> str:
    """Say which models a take-over frees. It must not free a whole hub's by a slip."""
    held = [name for name in accepted.models if offer.keys.holders(name, offer.trial[1])]
    if len(held) != 1:
        raise InvalidInput(
            f"--take-over frees one model from its key, and these files have {len(held)} such.",
            held,
            hint="give that team's new files alone",
        )
    return f"{listed(held)} is taken over, and every report will say so. Its next key holds it."


def _is_cheap_to_count(offer: Offer, accepted: Accepted) -> bool:
    """Counting reads every submission, which a job that runs each round should not wait for."""
    analyses = offer.plan.entry.analyses
    if offer.entries and (len(analyses) > 1 or any(one.arrives and one.due for one in analyses)):
        return False
    return sum(one.rows for one in offer.artifacts) <= max(_CHEAP_ROWS, accepted.rows)


def _draft(
    offer: Offer, accepted: Accepted, good: Mapping[str, Holding], take_over: str | None
) -> Draft:
    plan, models, content = offer.plan, {*offer.models, *accepted.models}, Content()
    sources: Digests = {}
    holdings: dict[str, Holding] = {}
    for number, given in enumerate((name for name in good if name in offer.digests), 1):
        name = public_name(given, models)
        name = f"#{number}/{name}" if name in sources else name
        sources[name], holdings[name] = offer.digests[given], good[given]
    frames = [holding for name, holding in good.items() if name not in offer.digests]
    artifact = SubmissionArtifact(
        plan=plan.digest,
        models=accepted.models,
        rows=accepted.rows,
        left_out=dict(accepted.left_out),
        targets=accepted.targets,
        sources=sources,
        held=(*(holdings[name] for name in sorted(sources)), *frames),
        take_over=take_over,
        with_outcomes=dict(accepted.with_outcomes),
        content=content.add_file(accepted.content),
    )
    entry = SubmissionEntry(
        study=plan.study,
        plan=plan.digest,
        submission=content.add_object(artifact),
        terms=plan.entry.terms,
        targets=hash_series(accepted.targets),
        exploratory=offer.exploratory,
        untested=plan.design.tests_none_of(accepted.models),
    )
    return Draft(entry, content)


# The dry run


def dry_run(
    session: Session, study: str, sources: Sequence[Any], output: Path | None, *, exploratory: bool
) -> DryRun:
    """Say what `submit` would do now. Only a key that the user names is tried."""
    tries_key, plan = session.key is not None, session.current_plan(study)
    if output:
        require_free(session, study, output, ".md")
    if tries_key:
        session.require_right(plan.entry, Right.SUBMIT)
    named = name_predictions(sources, session.notify, by_file=True)
    digests = KnownDigests(session.state, plan.study).of(paths_among(named))
    offer = Offer(
        session, session.history(), plan, named, digests, exploratory, tries_key=tries_key
    )
    try:
        sifted = offer.sift()
    except (InvalidInput, Refused) as fault:
        offer.fresh = [name for name in named if name not in offer.logged]
        sifted = Sifted(bad=dict.fromkeys(offer.fresh, fault))
    if sifted.outside and not (offer.logged or sifted.outside.is_meant):
        sifted.bad |= dict.fromkeys(sifted.good, sifted.outside)
    warnings, gaps = offer.warnings(sifted), []
    if accepted := sifted.accepted:
        warnings += offer.lateness_warnings(accepted)
        gaps = plan.evaluator.gaps(offer.contract, offer.as_submission(accepted), offer.earlier)
    files = list(_checks(offer, sifted, gaps))
    told = {text for file in files for text in file.missing}
    found = DryRun(
        study=plan.study,
        version=plan.entry.version,
        time=format_instant(offer.trial[1].time.replace(microsecond=0)),
        files=files,
        rejected=_rejected(offer, sifted.bad),
        missing=[gap.text for gap in gaps if gap.text not in told],
        left_out=sifted.left_out,
        warnings=warnings,
    )
    if output:
        output.write_text(found.markdown(), encoding="utf-8")
    return found


def _checks(offer: Offer, sifted: Sifted, gaps: Sequence[Gap]) -> Iterator[FileCheck]:
    by_model, valid = defaultdict(list), {}
    for gap in gaps:
        by_model[gap.model].append(gap)
    if accepted := sifted.accepted:
        has_rows = accepted.holdings or {file for file, _ in accepted.by_file}
        planned = [name for name in sifted.good if name in has_rows]
        planned.sort(key=lambda name: sifted.good[name].first or offer.trial[1].time)
        valid = {file.file: file for file in _by_lateness(offer, planned, accepted)}
    holders = cache(lambda model: offer.keys.holders(model, offer.trial[1]))
    for name in offer.fresh:
        if name in sifted.bad:
            yield FileCheck(file=name, status=FileStatus.INVALID)
        elif name not in valid:
            yield FileCheck(file=name, status=FileStatus.OUTSIDE)
        else:
            file, holding = valid[name], sifted.good[name]
            own = (gap for model in file.models for gap in by_model[model])
            file.missing = [
                g.text for g in own if holding.overlaps(Holding((g.model,), g.at, g.at))
            ]
            if not offer.tries_key:
                file.held_by = [key for model in file.models for key in holders(model)]
            yield file
    for name, holding in offer.logged.items():
        yield FileCheck(file=name, status=FileStatus.LOGGED, models=list(holding.models))


def _by_lateness(offer: Offer, names: Sequence[str], accepted: Accepted) -> Iterator[FileCheck]:
    """Judge files that were read together. They are halved only where their lateness differs."""
    late, files = offer.late_rows(accepted), defaultdict[str, dict[str, int]](dict)
    for (name, model), rows in accepted.by_file.items():
        files[name][model] = rows
    are_alike = set(late.values()) <= {accepted.rows} and files.keys() == set(names)
    if not are_alike and len(names) > 1:
        for half in (names[: len(names) // 2], names[len(names) // 2 :]):
            # A file that is whole only with the others is judged with them.
            own = accepted
            with suppress(Incomplete):
                own = offer.read(half)
            yield from _by_lateness(offer, half, own)
        return
    is_late = any(how is not LateRows.TARGET_PAST for how in late)
    for name in names:
        rows = sum(files[name].values()) if are_alike else accepted.rows
        yield FileCheck(
            file=name,
            status=FileStatus.LATE if is_late else FileStatus.IN_TIME,
            models=sorted(files[name] or accepted.holding(name).models),
            rows=rows,
            late=dict.fromkeys(late, rows) if are_alike else late,
        )
