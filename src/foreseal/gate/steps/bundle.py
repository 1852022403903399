"""`bundle --with-data`: choosing the data that goes with a study, and passing it through the door.

What a run opened goes as it was opened: a command's files whole, and for a built-in evaluator an
extract of just what the plan reads. Anything more is sent only if the user agrees to spend it.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from foreseal.gate.handover import add_to_folder, stage_code
from foreseal.gate.identity import Recogniser
from foreseal.gate.pinning import file_groups, learn
from foreseal.gate.release import (
    Handed,
    Parcel,
    as_export,
    exposed_by,
    is_logged,
    of_files,
    release,
)
from foreseal.gate.session import Session
from foreseal.registered.artifacts import load
from foreseal.registered.pinned_bytes import NotHeld, pinned_bytes
from foreseal.registered.plans import Plan, load_plan
from foreseal.registered.results import load_outputs
from foreseal.study.aliases import written_path, written_paths
from foreseal.study.artifacts import Digests, Vintage
from foreseal.study.contract import Span
from foreseal.study.entries import FailureEntry, Opening, PlanEntry, ResultEntry, Verb
from foreseal.study.footprint import Role
from foreseal.study.history import outcomes_released
from foreseal.study.names import portable_name, within
from foreseal.study.unopened import unopened_of
from foreseal.words import listed

WITHOUT_DATA = (
    "put back the data that the last run opened, or bundle on the machine that ran it; "
    "or leave out --with-data"
)


@dataclass
class Cargo:
    """The data for a bundle."""

    files: dict[str, Path] = field(default_factory=dict)
    """By digest. The writer must check each as it copies it."""
    extracts: dict[str, Path] = field(default_factory=dict)
    """By `extract_name`."""
    withheld: dict[str, str] = field(default_factory=dict)
    """The names, by digest, of files that hold data which was not opened."""
    not_held: set[int] = field(default_factory=set)
    """The entries of earlier runs that opened data which is not on this machine."""


def extract_name(plan: str, vintage: str) -> str:
    """Return the path of an extract in a bundle's payload."""
    return f"extracts/{plan}-{vintage}"


@contextmanager
def cargo_for(session: Session, studies: Sequence[str]) -> Iterator[Cargo]:
    """Yield the opened data of these studies, and the outputs of their runs that were made here."""
    history, recogniser, cargo = session.history(), Recogniser(session), Cargo()
    session.sign_as_registered(history, studies[0])
    learn(session, history, recogniser)
    runs = [opening for opening in history.of(studies[0], Opening) if opening.analyses]
    latest = runs[-1].vintages.get(runs[-1].analyses[-1]) if runs else None
    with ExitStack() as stack:
        for entry in (plan for study in studies for plan in history.of(study, PlanEntry)):
            plan = load_plan(session.registry, entry)
            _Loader(session, plan, recogniser, cargo, stack, latest).load()
        cargo.withheld = {d: name for d, name in cargo.withheld.items() if d not in cargo.files}
        yield cargo


class _Loader:
    """Adds one plan's data to the cargo. Only the study's `latest` vintage must be at hand."""

    def __init__(
        self,
        session: Session,
        plan: Plan,
        recogniser: Recogniser,
        cargo: Cargo,
        stack: ExitStack,
        latest: str | None,
    ) -> None:
        self._session, self._plan, self._cargo, self._stack = session, plan, cargo, stack
        held = pinned_bytes(session, session.history(), plan.binding)
        self._latest, runs = latest, session.history().runs(plan.entry)
        # A file in an earlier vintage's place may be a later one, which the writer finds too late.
        alone = all(digest == latest for run in runs for digest in run.vintages.values())
        self._empty = Parcel(Verb.BUNDLE, (), recogniser, held, in_place=True, checked_later=alone)

    def load(self) -> None:
        history, plan = self._session.history(), self._plan
        runs: dict[str, list[Opening]] = {plan.binding.vintage: []}
        for opening in history.runs(plan.entry):
            for digest in set(opening.vintages.values()):
                runs.setdefault(digest, []).append(opening)
        for digest, openings in runs.items():
            vintage = load(self._session.registry, digest, Vintage)
            if openings:
                self._add_if_held(digest, vintage, openings)
            elif plan.pins_outcomes or len(runs) == 1:
                self._withhold(vintage.files | plan.family.files)
        ends: list[ResultEntry | FailureEntry] = [
            *history.under(plan.entry, ResultEntry),
            *history.under(plan.entry, FailureEntry),
        ]
        for end in ends:
            self._add_outputs(end)

    def _add_if_held(self, digest: str, vintage: Vintage, openings: list[Opening]) -> None:
        try:
            self._add_vintage(digest, vintage, openings)
        except NotHeld as error:
            if digest == self._latest:
                raise NotHeld(error.message, error.problems, hint=WITHOUT_DATA) from None
            self._cargo.not_held.update(opening.sequence for opening in openings)

    def _add_vintage(self, digest: str, vintage: Vintage, openings: list[Opening]) -> None:
        plan, groups = self._plan, file_groups(self._plan, vintage)
        opened = replace(self._empty, releases=tuple(d for one in openings for d in one.releases))
        if vintage.seal:
            self._add(self._empty, groups.pop(Role.OUTCOMES))
        if plan.design.opened_by_code or (not vintage.seal and _all_of_it(opened)):
            for role, files in groups.items():
                own = tuple(data for data in opened.releases if data.role is role)
                self._add_unless_exposing(replace(opened, releases=own), files)
        elif vintage.seal or not self._can_extract(vintage):
            for role, files in groups.items():
                self._offer_whole(vintage, role, files)
        elif self._exposes(opened) or not self._was_all_opened(vintage, openings):
            self._withhold(vintage.files | plan.family.files)
        else:
            self._add_extract(digest, vintage, opened, max(one.format for one in openings))
            if weights := within(vintage.inputs, plan.design.weights):
                own = tuple(data for data in opened.releases if data.role is Role.INPUTS)
                self._add(replace(opened, releases=own), weights)

    def _can_extract(self, vintage: Vintage) -> bool:
        # Format 1 pinned no extract, but its evaluators can all make one.
        return vintage.identity.extract is not None or vintage.format == 1

    def _was_all_opened(self, vintage: Vintage, openings: list[Opening]) -> bool:
        """Whether the plan reads nothing in this vintage that later analyses have yet to open."""
        if unopened_of(self._session.history(), self._plan.entry) is None:
            return True
        until = vintage.identity.until or vintage.holds.last
        ends = (data.last for opening in openings for data in outcomes_released(opening))
        # A membership table's later rows may have been made from the later outcomes.
        return not self._plan.family.files and any(until and end and until <= end for end in ends)

    def _add_extract(self, digest: str, vintage: Vintage, opened: Parcel, format: int) -> None:
        plan = self._plan.as_read_in(format)
        parcel = replace(opened, vintages=[vintage], files=[plan.family.files], checked_later=False)
        handed = self._release(parcel)
        folder = stage_code(handed.scratch, {}, handed.files[0])
        add_to_folder(handed.scratch, folder, handed.files[0])
        if extract := plan.evaluator.extract(plan.contract, handed.data[0], folder):
            extract.write(path := handed.scratch / "extract")
            self._cargo.extracts[extract_name(plan.digest, digest)] = path

    def _offer_whole(self, vintage: Vintage, role: Role, files: Digests) -> None:
        """Add files that hold more than the run opened, if the user agrees to spend the rest."""
        empty = self._empty
        data = of_files(self._plan, empty.recogniser, empty.held, role, files, vintage)
        question = (
            f"{listed(written_paths(files), 5)} may hold more than was opened. If the bundle "
            "carries it, no later plan on any of that data can be confirmatory."
        )
        parcel = replace(empty, releases=(data,))
        if self._exposes(parcel):
            self._withhold(files)
        elif is_logged(self._session.history(), data) or self._session.confirm(question):
            self._add(parcel, files)
        else:
            self._session.notify(f"{question} It was left out; --yes adds it.")
            self._withhold(files)

    def _add_outputs(self, end: ResultEntry | FailureEntry) -> None:
        history, state = self._session.history(), self._session.state
        # Some may be gone, so a listing among them goes as a file like any other.
        outputs = {
            portable_name(name): digest
            for name, digest in load_outputs(self._session.registry, end).items()
            if digest not in end.files and state.data_path(digest).is_file()
        }
        releases = history.opening_of(end).releases
        # The logs of a blind failure are as unopened as its outcomes.
        if all(is_logged(history, data) for data in releases):
            self._add(replace(self._empty, releases=releases), outputs)
        else:
            name = f"the output of the failed run (entry {end.sequence})"
            self._cargo.withheld |= dict.fromkeys(outputs.values(), name)

    def _add_unless_exposing(self, parcel: Parcel, files: Digests) -> None:
        if self._exposes(parcel):
            self._withhold(files)
        else:
            self._add(parcel, files)

    def _exposes(self, parcel: Parcel) -> bool:
        return bool(exposed_by(self._session.history(), parcel))

    def _add(self, parcel: Parcel, files: Digests) -> None:
        files = parcel.held.to_copy(files)
        (paths,) = self._release(replace(parcel, files=[files])).files
        self._cargo.files |= {files[name]: path for name, path in paths.items()}

    def _release(self, parcel: Parcel) -> Handed:
        decide = as_export(self._session, self._plan.entry, parcel)
        return self._stack.enter_context(release(self._session, parcel, decide))

    def _withhold(self, files: Digests) -> None:
        self._cargo.withheld |= {digest: written_path(name) for name, digest in files.items()}


def _all_of_it(opened: Parcel) -> bool:
    """Whether the runs released their files whole: every time, series and column."""
    return all(data.span == Span() and data.columns is None for data in opened.releases)
