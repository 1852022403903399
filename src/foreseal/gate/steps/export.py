"""`export`: write a result's tables, and the files that its run left, to a folder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, convert

from foreseal.errors import InvalidInput, Mismatch, Refused
from foreseal.gate.destinations import require_folder
from foreseal.gate.export_folder import (
    FAILED_RUN,
    FORMATS,
    HUB_SCORES,
    OUTPUTS,
    ExportFolder,
    Label,
)
from foreseal.gate.identity import Recogniser
from foreseal.gate.release import Parcel, as_export, release
from foreseal.gate.session import Session
from foreseal.registered.choice import choose_result
from foreseal.registered.pinned_bytes import PinnedBytes
from foreseal.registered.results import PRIVATE_TABLES, load_outputs
from foreseal.report.board import HubScore, hub_scores
from foreseal.report.deviations import Deviation, deviations
from foreseal.report.dossier import Dossier
from foreseal.report.result import load_result
from foreseal.report.tables import TABLES, write_rows, write_table
from foreseal.store.folder import copy_file
from foreseal.study.aliases import without_listings
from foreseal.study.artifacts import Digests
from foreseal.study.entries import FailureEntry, PlanEntry, ResultEntry, Verb
from foreseal.study.findings import Excluded
from foreseal.study.history import History
from foreseal.study.names import portable_name


class Exported(list[Path]):
    """The files that were written, with the `digest` and `standing` of their result."""

    def __init__(self, files: Sequence[Path], label: Label) -> None:
        super().__init__(files)
        self.study, self.version = label.study, label.version
        self.digest, self.standing, self.reasons = label.digest, label.standing, label.reasons


def export(
    session: Session, reference: str, named: str | None, folder: Path, table_format: str
) -> Exported:
    if table_format not in FORMATS:
        raise InvalidInput(f"{table_format!r} is neither csv nor parquet.")
    require_folder(folder)
    history = session.history()
    plan = history.find(reference)
    failure = None if named else _last_failure(history, plan)
    if failure and not history.leading_result(plan):
        return _export_failure(session, plan, failure, folder)
    entry = choose_result(history, reference, named)
    return _export_result(session, entry, failure, folder, table_format)


def _last_failure(history: History, plan: PlanEntry) -> FailureEntry | None:
    """Return the plan's last failure, unless a run has given a result since."""
    failures, results = history.under(plan, FailureEntry), history.under(plan, ResultEntry)
    if failures and (not results or results[-1].before(failures[-1])):
        return failures[-1]
    return None


def _export_failure(
    session: Session, plan: PlanEntry, failure: FailureEntry, folder: Path
) -> Exported:
    outputs = _outputs(session, failure, OUTPUTS)
    label = Label(
        study=plan.study,
        version=plan.version,
        digest=None,
        standing=None,
        reasons=[],
        tables=[],
        outputs=outputs,
    )
    place = ExportFolder(session, folder, label, FORMATS[0])
    # The logs of a blind failure show what the failure did not, so asking for them is an opening.
    with _released(session, failure, outputs) as files:
        return Exported([place.relabel(), *_copy(files, folder)], label)


def _export_result(
    session: Session,
    entry: ResultEntry,
    failure: FailureEntry | None,
    folder: Path,
    table_format: str,
) -> Exported:
    """Write a result and, in a folder of their own, the files of a run that failed after it."""
    history, registry = session.history(), session.registry
    result = load_result(registry, history, entry, session.state)
    further: dict[str, tuple[Sequence[Struct], type[Struct]]] = {
        "deviations": (deviations(Dossier(registry, history, entry.study)), Deviation)
    }
    if excluded := convert(result.details.get("exclusions", []), list[Excluded]):
        further["exclusions"] = (excluded, Excluded)
    if scores := hub_scores(result.leaderboard):
        further[HUB_SCORES[result.standing]] = (scores, HubScore)
    own = _outputs(session, entry, OUTPUTS)
    failed = _outputs(session, failure, FAILED_RUN) if failure else {}
    label = Label(
        study=result.study,
        version=result.version,
        digest=result.digest,
        standing=result.standing,
        reasons=result.reasons,
        tables=[*TABLES, *further],
        outputs=own | failed,
    )
    place = ExportFolder(session, folder, label, table_format)
    written = [*place.tables.values(), place.relabel()]
    for table in TABLES:
        write_table(result.keyed(), table, place.tables[table])
    for table, (rows, row) in further.items():
        write_rows(rows, row, place.tables[table], None if row is HubScore else result.standing)
    if (withheld := result.withheld) and not withheld.complete:
        session.notify(f"Figures in {withheld.counted(here=True)} are withheld. {withheld.remedy}")
    with _released(session, entry, own) as files:
        written += _copy(files, folder)
    if failure:
        try:
            with _released(session, failure, failed) as files:
                written += _copy(files, folder)
        except Refused as refusal:
            session.notify(
                f"The last run failed blind, and its logs would open the outcomes. {refusal}"
            )
    return Exported(written, label)


def _outputs(session: Session, end: ResultEntry | FailureEntry, under: str) -> Digests:
    """Return the digests of the files that a run left, by their paths in an export."""
    outputs = load_outputs(session.registry, end)
    try:
        outputs = PinnedBytes(session.registry, session.state).named(outputs)
    except Mismatch:
        outputs = without_listings(outputs)
    return {
        f"{under}/{portable_name(name).replace('../', '')}": digest
        for name, digest in outputs.items()
        if name != PRIVATE_TABLES
    }


@contextmanager
def _released(
    session: Session, end: ResultEntry | FailureEntry, outputs: Digests
) -> Iterator[Mapping[str, Path]]:
    """Hand over those of a run's files that are on this machine."""
    history, held = session.history(), PinnedBytes(session.registry, session.state)
    here = {}
    for name, digest in outputs.items():
        if any(held.openers(name, digest)):
            here[name] = digest
        else:
            session.notify(f"{name} is kept only by whoever ran the study.")
    if not here:
        yield {}
        return
    releases = history.opening_of(end).releases
    parcel = Parcel(Verb.EXPORT, releases, Recogniser(session), held, files=[here])
    session.sign_as_registered(history, end.study)
    with release(session, parcel, as_export(session, end, parcel)) as handed:
        yield handed.files[0]


def _copy(files: Mapping[str, Path], folder: Path) -> list[Path]:
    for name, path in files.items():
        copy_file(path, folder / name)
    return [folder / name for name in files]
