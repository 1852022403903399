"""`Project`: the Python API's one class. Each method imports its step only when it is called."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreseal.arguments import (
    File,
    Time,
    as_path,
    path_or_none,
    paths,
    public,
    texts,
    time_or_none,
    time_range,
)
from foreseal.errors import InvalidInput
from foreseal.gate.session import Logged, Session
from foreseal.records import Json
from foreseal.registered.choice import current_version
from foreseal.registered.study_file import load_study_file, study_named
from foreseal.store.folder import Folder
from foreseal.store.receipts import receipt_for
from foreseal.store.registry import HEAD, Registry
from foreseal.store.state import State, default_state_folder
from foreseal.study.artifacts import Topic
from foreseal.study.contract import Span

if TYPE_CHECKING:
    import polars as pl

    from foreseal.auditing.bundle import Bundle
    from foreseal.gate.resemblance import Answer
    from foreseal.gate.steps.benchmark import PinnedBenchmark
    from foreseal.gate.steps.check import Checked
    from foreseal.gate.steps.export import Exported
    from foreseal.gate.steps.register import Registered
    from foreseal.gate.steps.round import RoundChanged
    from foreseal.gate.steps.submit import Submitted
    from foreseal.gate.steps.vintage import Arrived
    from foreseal.registered.integrity import Check
    from foreseal.repair.merge import Merged
    from foreseal.repair.recover import Recovered
    from foreseal.repair.restore import Restored
    from foreseal.report.dry_run import DryRun
    from foreseal.report.leaderboard import Leaderboard
    from foreseal.report.log import LogLine
    from foreseal.report.result import Result
    from foreseal.report.status import StudyStatus
    from foreseal.study.changes import Change


class Project:
    """A registry and everything that can be done with it, one method for each command."""

    def __init__(
        self,
        registry: File | None = None,
        *,
        state: File | None = None,
        key: File | None = None,
        identity: File | None = None,
        passphrase: Callable[[], str] | None = None,
        confirm: Callable[[str], bool] | None = None,
        notify: Callable[[str], None] | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        """Name the registry, and say on whose behalf it is used.

        `registry` is a folder or `s3://bucket/prefix`; by default `FORESEAL_REGISTRY`, else the
        nearest `registry/` upward. `key` signs entries and `identity` unseals outcomes.
        `confirm` is asked before a step that cannot be undone, unless the call says `yes=True`.
        `notify` receives warnings. Entries made under a `clock` say so.
        """
        self.location = str(registry or os.environ.get("FORESEAL_REGISTRY") or _nearest_registry())
        if "://" not in self.location:
            self.location = str(as_path(self.location).resolve())
        self._state = State(path_or_none(state) or default_state_folder())
        self._key = path_or_none(key or os.environ.get("FORESEAL_KEY"))
        self._identity = path_or_none(identity or os.environ.get("FORESEAL_IDENTITY"))
        self._passphrase, self._confirm, self._clock = passphrase, confirm, clock
        self._notify = notify or (lambda message: warnings.warn(message, stacklevel=2))

    # Plan

    @public
    def check(
        self, study_file: File, *, pilot: File | Iterable[File] = (), distinct: str | None = None
    ) -> "Checked":
        """Validate and size a plan, logging nothing."""
        from foreseal.gate.steps.check import check

        study = load_study_file(as_path(study_file))
        return check(self._session(may_be_new=True), study, paths(pilot), _answer(False, distinct))

    @public
    def rehearse(
        self,
        study: File,
        *stand_in: File,
        output: File | None = None,
        exploratory: bool = False,
        distinct: str | None = None,
    ) -> "Result":
        """Run a study's current files on stand-in data. Logs and spends nothing."""
        from foreseal.gate.steps.rehearse import rehearse

        session = self._session(may_be_new=True)
        return rehearse(
            session,
            as_path(study),
            paths(stand_in),
            path_or_none(output),
            _answer(exploratory, distinct),
        )

    @public
    def register(
        self,
        study_file: File,
        *,
        reason: str | None = None,
        yes: bool = False,
        exploratory: bool = False,
        distinct: str | None = None,
    ) -> "Registered":
        """Log a plan. An unchanged study logs nothing; a changed one needs a reason.

        If its outcomes resemble data that was seen, say why they are `distinct`, or go ahead as
        `exploratory`.
        """
        from foreseal.gate.steps.register import register
        from foreseal.repair.git import warn_of_spoilers

        study = load_study_file(as_path(study_file))
        session = self._session(yes=yes, may_be_new=True)
        registered = register(session, study, reason, _answer(exploratory, distinct))
        warn_of_spoilers(session)
        return registered

    @public
    def diff(self, study: str, old: str | None = None, new: str | None = None) -> list["Change"]:
        """Compare two versions field by field; by default the last two."""
        from foreseal.registered.diff import diff

        session = self._session()
        return diff(session.registry, session.history(), study_named(study), old, new)

    @public
    def training_data(
        self, study: str, output: File | None = None, *, yes: bool = False
    ) -> "pl.DataFrame":
        """Return the training outcomes, also to `output`. It is logged, and spends nothing."""
        from foreseal.gate.steps.training import training_data

        return training_data(self._session(yes=yes), study, path_or_none(output))

    @public
    def export_training(self, study: str, output: File, *, yes: bool = False) -> int:
        """Write the same without holding it all in memory, and return its number of rows."""
        from foreseal.gate.steps.training import export_training

        return export_training(self._session(yes=yes), study, as_path(output))

    @public
    def score_training(self, study: str, *predictions: Any, yes: bool = False) -> "Result":
        """Score predictions of the training outcomes, as often as needed."""
        from foreseal.gate.steps.training import score_training

        return score_training(self._session(yes=yes), study, predictions)

    @public
    def submit(
        self, study: str, *predictions: Any, exploratory: bool = False, take_over: str | None = None
    ) -> "Submitted":
        """Log predictions from files, folders, or pandas, polars or pyarrow tables.

        If some of several files are bad, the others are logged and then `FilesRejected` is raised.
        """
        from foreseal.gate.steps.submit import submit

        session = self._session()
        return submit(session, study, predictions, exploratory=exploratory, take_over=take_over)

    @public
    def dry_run(
        self, study: str, *predictions: Any, output: File | None = None, exploratory: bool = False
    ) -> "DryRun":
        """Say what `submit` would do with each file, also as Markdown to `output`. Logs nothing."""
        from foreseal.gate.steps.submit import dry_run

        session = self._session()
        return dry_run(session, study, predictions, path_or_none(output), exploratory=exploratory)

    @public
    def round(
        self,
        study: str,
        origin: Time,
        *,
        reason: str,
        deadline: Time | None = None,
        cancel: bool = False,
        yes: bool = False,
    ) -> "RoundChanged":
        """Move the deadline of the coming round that has this origin, or cancel that round."""
        from foreseal.gate.steps.round import change_round

        named = origin if isinstance(origin, str) else origin.isoformat()
        return change_round(
            self._session(yes=yes), study, named, time_or_none(deadline), cancel, reason
        )

    @public
    def note(
        self,
        study: str,
        text: str,
        *,
        deviation: bool = False,
        date: Time | None = None,
        planned: str | None = None,
        why: str | None = None,
    ) -> Logged:
        """Log a note, or a deviation from the plan with what was `planned` and `why` it changed."""
        from foreseal.gate.steps.note import note

        topic = Topic.DEVIATION if deviation else Topic.NOTE
        return note(self._session(), study, topic, text, time_or_none(date), planned, why)

    @public
    def look(
        self,
        text: str,
        *,
        study: str | None = None,
        source: str | None = None,
        files: File | Iterable[File] = (),
        at: Time | None = None,
        first: Time | int | None = None,
        last: Time | int | None = None,
        series: Sequence[str] = (),
        yes: bool = False,
    ) -> Logged:
        """Declare a look at outcomes outside foreseal. Undated, it precedes every entry."""
        from foreseal.gate.steps.look import look

        return look(
            self._session(yes=yes, may_be_new=study is None),
            text,
            study=study,
            source=source,
            files=paths(files),
            at=time_or_none(at),
            span=Span(*time_range(first, last), frozenset(texts(series)) or None),
        )

    # Analyse

    @public
    def vintage(
        self,
        study: str,
        files: File | Iterable[File] = (),
        *,
        cutoff: str | None = None,
        exclude: Sequence[Json] = (),
        yes: bool = False,
    ) -> "Arrived":
        """Log outcomes that arrived; by default the plan's files, for the next cutoff."""
        from foreseal.gate.steps.vintage import vintage

        return vintage(self._session(yes=yes), study, paths(files), cutoff, exclude)

    @public
    def run(
        self,
        study: str,
        *,
        exploratory: bool = False,
        yes: bool = False,
        retry: bool = False,
        push: bool = False,
        unattended: bool = False,
        distinct: str | None = None,
    ) -> "Result":
        """Verify, log the opening and evaluate what is due.

        `retry` says that another user's unfinished try is dead. `push` commits and pushes the
        opening before any outcome is handed over, and then the result. If every candidate is
        certain to be blocked, nobody is asked, and only `yes` goes ahead. If `unattended`, what
        an interim cutoff lacks brings a warning and no question.
        """
        from foreseal.gate.steps.run import run

        return run(
            self._session(yes=yes),
            study,
            _answer(exploratory, distinct),
            retry=retry,
            push=push,
            allow_blocked=yes,
            unattended=unattended,
        )

    @public
    def show(self, study: str, *, result: str | None = None) -> "Result":
        """Return the latest result of `STUDY` or `STUDY@VERSION`, with today's standing.

        `result` names another: `registered`, or the start of its digest.
        """
        from foreseal.registered.choice import LATEST, choose_result
        from foreseal.report.result import load_result

        session, reference = self._session(), study_named(study)
        history = session.history()
        entry = choose_result(history, reference, LATEST if result is None else result)
        return load_result(session.registry, history, entry, session.state, history.find(reference))

    @public
    def export(
        self,
        study: str,
        folder: File,
        *,
        result: str | None = None,
        format: str = "csv",
        yes: bool = False,
    ) -> "Exported":
        """Write the registered result's tables as CSV or Parquet, and its run's files.

        `result` names another: `latest`, or the start of its digest.
        """
        from foreseal.gate.steps.export import export

        return export(self._session(yes=yes), study_named(study), result, as_path(folder), format)

    @public
    def revisions(
        self, study: str, old: str | None = None, new: str | None = None
    ) -> "pl.DataFrame":
        """Compare two opened vintages, named by cutoff; by default the last two."""
        from foreseal.gate.steps.revisions import revisions

        return revisions(self._session(), study, old, new)

    @public
    def benchmark(self, manifest: File, *, yes: bool = False) -> "PinnedBenchmark":
        """Pin a manifest of studies, each with its tier and track."""
        from foreseal.gate.steps.benchmark import benchmark

        return benchmark(self._session(yes=yes), as_path(manifest))

    @public
    def leaderboard(self, benchmark: str) -> "Leaderboard":
        """Rank models by mean skill, by tier and track, and at each cutoff."""
        from foreseal.report.leaderboard import leaderboard

        session = self._session()
        return leaderboard(session.registry, session.history(), benchmark)

    # Review

    @public
    def status(self, study: str | None = None) -> list["StudyStatus"]:
        """Say where each study stands, with its results and the next command to type."""
        from foreseal.report.status import status_of

        session = self._session()
        history, now = session.history(), session.now()
        if ahead := session.log_ahead(history.log):
            session.notify(str(ahead))
        names = [current_version(history, study).study] if study else history.studies
        found = [status_of(session, history, name, now) for name in names]
        if study and found[0].counts is None:
            from foreseal.gate.counting import count_if_possible

            found[0].counts = count_if_possible(session, history, names[0])
        return found

    @public
    def log(self, study: str | None = None, *, last: int | None = None) -> list["LogLine"]:
        """List the log's entries, oldest first, each with a description."""
        from foreseal.report.log import log_line

        session = self._session()
        history = session.history()
        entries = history.about(study and current_version(history, study).study)
        return [log_line(session.registry, history, e) for e in entries[-(last or len(entries)) :]]

    @public
    def verify(
        self,
        study: str | None = None,
        *,
        signers: File | None = None,
        revoked: File | None = None,
        roots: File | None = None,
        receipts: Sequence[str] = (),
        registry_only: bool = False,
    ) -> list["Check"]:
        """Re-hash the chain, study files, code and data. Raises `Mismatch`, naming what differs."""
        from foreseal.auditing.evidence import Trust
        from foreseal.auditing.verify import verify
        from foreseal.repair.git import warn_of_spoilers

        trust = Trust(
            path_or_none(signers), path_or_none(revoked), path_or_none(roots), texts(receipts)
        )
        session = self._session(cached=False)
        checks = verify(session, study, trust, registry_only=registry_only)
        warn_of_spoilers(session)
        return checks

    @public
    def report(
        self,
        study: str,
        output: File | None = None,
        *,
        result: str | None = None,
        markdown: bool = False,
        form: str | None = None,
    ) -> str:
        """Return the study's page, or its plan under the headings of a `form`, osf or aspredicted.

        `output` gets the format that its name ends in: .html, .md, .docx or .pdf. The text that
        is returned is Markdown with `markdown` or for .md, and otherwise HTML. The page is of the
        registered result of `STUDY` or `STUDY@VERSION`, unless `result` names another.
        """
        from foreseal.gate.steps.report import report

        return report(
            self._session(), study, result, path_or_none(output), markdown=markdown, form=form
        )

    @public
    def bundle(
        self, study: str, output: File, *, with_data: bool = False, yes: bool = False
    ) -> "Bundle":
        """Write the zip that a reviewer audits."""
        from foreseal.auditing.bundle import write_bundle

        return write_bundle(self._session(yes=yes), study, as_path(output), with_data=with_data)

    # Add evidence

    @public
    def stamp(self, study: str | None = None, *, server: str | None = None) -> Logged:
        """Get an RFC 3161 token over the log's head, from `server` or the study's own."""
        from foreseal.gate.steps.stamp import stamp

        return stamp(self._session(), study, server)

    @public
    def receipt(self) -> str:
        """Return one line to mail or publish, against which a log can be held later."""
        return receipt_for(self._session().history().log.head)

    # Repair and share

    @public
    def restore(self, study: str, *, yes: bool = False) -> "Restored":
        """Put a study's pinned bytes back in the work tree, keeping what they replace."""
        from foreseal.repair.restore import restore

        return restore(self._session(yes=yes), study)

    @public
    def recover(self, *, accept_loss: str | None = None, clock: str | None = None) -> "Recovered":
        """Put back what vanished from the registry.

        With a reason, `accept_loss` records what cannot be, and `clock` sets the log's time back.
        """
        from foreseal.repair.clock import correct_clock
        from foreseal.repair.recover import recover

        recovered = recover(self._session(cached=False), accept_loss)
        if clock is not None:
            correct_clock(self._session(), clock)
        return recovered

    @public
    def reconcile(self, other: File | None = None) -> "Merged":
        """Keep every entry of another copy too; by default, of the git merge under way."""
        from foreseal.registered.artifacts import read_history
        from foreseal.repair.git import reconcile_merge
        from foreseal.repair.merge import Merged, reconcile

        session = self._session()
        added = reconcile(session, self._registry_at(other)) if other else reconcile_merge(session)
        return Merged(len(added), receipt_for(read_history(session.registry).log.head))

    @public
    def copy(self, destination: File) -> "Merged":
        """Copy the registry to a folder or bucket, or bring an earlier copy up to date."""
        from foreseal.repair.merge import Merged, reconcile

        source = self._session()
        receipt = receipt_for(source.history().log.head)
        target = replace(source, registry=self._registry_at(destination, may_be_new=True))
        return Merged(len(reconcile(target, source.registry, merge=False)), receipt)

    @public
    def share(self, study: str, *, yes: bool = False) -> int:
        """Put a study's data files in the registry for teammates, and return their number."""
        from foreseal.gate.steps.share import share

        return share(self._session(yes=yes), study)

    @public
    def install_hook(self) -> Path:
        """Install a git pre-commit hook that calls `check_commit`."""
        from foreseal.repair.git import install_hook

        return install_hook(self._session())

    @public
    def check_commit(self) -> None:
        """Raise `Mismatch` if the staged commit changes or removes evidence."""
        from foreseal.repair.git import check_staged

        check_staged(self._session(may_be_new=True))

    def _session(
        self, *, yes: bool = False, may_be_new: bool = False, cached: bool = True
    ) -> Session:
        """Start a session. Each call has its own, and so reads and checks the log afresh."""
        self._state.sweep()
        return Session(
            self._registry_at(self.location, may_be_new=may_be_new, cached=cached),
            self._state,
            self._clock,
            self._key,
            self._passphrase,
            self._identity,
            lambda question: yes or bool(self._confirm and self._confirm(question)),
            self._notify,
        )

    def _registry_at(
        self, location: File, *, may_be_new: bool = False, cached: bool = True
    ) -> Registry:
        if "://" in str(location):
            from foreseal.store.s3 import Bucket

            # The cache only saves time, so a bucket can be read without a state folder.
            with suppress(OSError):
                self._state.create()
            bucket = Bucket(str(location), self._state.root / "cache" if cached else None)
            registry = Registry(bucket, bucket if cached else None)
            exists = may_be_new or registry.exists()
        else:
            registry = Registry(Folder(folder := as_path(location).resolve()))
            if folder.is_relative_to(self._state.root.resolve()):
                raise InvalidInput(
                    f"The state folder {self._state.root} holds the registry, and git must "
                    "ignore all that it holds.",
                    hint="give FORESEAL_STATE a folder of its own, and move its files there",
                )
            exists = _is_registry(folder)
            if not exists and (folder.is_file() or any(folder.glob("[!.]*"))):
                raise InvalidInput(f"{folder} is not a registry.", hint="name one with --registry")
        if not (exists or may_be_new):
            raise InvalidInput(
                f"There is no registry at {registry.backend.location}.",
                hint="`foreseal register STUDY.toml` creates one; or name one with --registry; "
                "a bundle needs none, and is checked by `foreseal audit FILE.zip`",
            )
        return registry


def _answer(exploratory: bool, distinct: str | None) -> "Answer":
    from foreseal.gate.resemblance import Answer

    return Answer(exploratory, distinct)


def _is_registry(folder: Path) -> bool:
    return any((folder / name).exists() for name in (HEAD, "log", "objects"))


def _nearest_registry() -> Path:
    here = Path.cwd()
    candidates = (folder / "registry" for folder in (here, *here.parents))
    usable = (path for path in candidates if path.is_dir())
    return next(
        (p for p in usable if _is_registry(p) or not any(p.glob("[!.]*"))), here / "registry"
    )
