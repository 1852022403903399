"""One command's hold on a registry: its clock, its signer, and the only way to append."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from foreseal.errors import Failed, InvalidInput, Mismatch, Refused, with_details
from foreseal.records import Keyed
from foreseal.registered.access import allowed
from foreseal.registered.choice import current_version
from foreseal.registered.plans import Plan, load_plan
from foreseal.registered.workspace import Workspace
from foreseal.store import schemas
from foreseal.store.canonical import canonical_bytes
from foreseal.store.git import git, ignore_lines, may_be_in_git
from foreseal.store.log import Clock, Entry, Log, Merge, entry_key
from foreseal.store.names import name_files, names_in
from foreseal.store.receipts import receipt_for
from foreseal.store.registry import HEAD, Content
from foreseal.study.entries import (
    ClockCorrection,
    FailureEntry,
    Look,
    Loss,
    Opening,
    PlanEntry,
    ResultEntry,
    Unsealing,
)
from foreseal.study.formats import entry_fields, read_entry, require_known
from foreseal.study.history import History
from foreseal.study.settings import Right
from foreseal.times import CLOCK_TOLERANCE, format_instant

if TYPE_CHECKING:
    from foreseal.trust.sealing import Identity
    from foreseal.trust.signing import Signer

# The entries that end a run under way, or that mend a log.
_AT_ANY_TIME = (ResultEntry, FailureEntry, Unsealing, Merge, Loss, ClockCorrection)


@dataclass(frozen=True)
class Draft:
    """An entry that has no place in the log yet."""

    entry: Entry
    content: Content = field(default_factory=Content)
    not_before: datetime | None = None


class Logged(Keyed):
    """Where a step's entry is in the log. With nothing new to log, `entry` is None."""

    study: str | None
    entry: int | None
    receipt: str | None

    @classmethod
    def at(cls, entry: Entry) -> "Logged":
        return Logged(entry.study, entry.sequence, receipt_for(entry))


@dataclass
class Session(Workspace):
    """The registry, with who is acting on it and how to ask them."""

    clock: Callable[[], datetime] | None = None
    key: Path | None = None
    passphrase: Callable[[], str] | None = None
    identity: Path | None = None
    confirm: Callable[[str], bool] = lambda question: False
    notify: Callable[[str], None] = lambda message: None
    _history: History | None = field(default=None, init=False)
    _key_is_of: str | None = field(default=None, init=False)
    _asked_git: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        # The loser of a race decides again, but should not be asked again.
        self.confirm = cache(self.confirm)

    def now(self) -> datetime:
        moment = self.clock() if self.clock else datetime.now(UTC)
        if moment.tzinfo is None:
            raise InvalidInput("The clock must give times with a time zone.")
        return moment

    def history(self) -> History:
        """Return the checked log, which must still hold every opening that this user made."""
        log = self._history.log if self._history else self.registry.read_log(read_entry)
        vanished = self.state.vanished(log)
        if vanished or self.registry.worth_polling:
            self.registry.catch_up(log)
        if self._history is None or self._history.size != len(log.entries):
            self._history = History(log)
        history = self._history
        lost = history.lost
        if gone := [e for e in vanished if e.digest not in log.by_digest and e.digest not in lost]:
            raise Mismatch(
                "The registry was rewound: entries that this user logged have vanished from it.",
                (f"{e.key}: the {e.kind} of {e.study} at {format_instant(e.time)}" for e in gone),
                hint="`foreseal recover` puts them back",
            )
        return history

    def remembered_elsewhere(self, history: History) -> list[Entry]:
        """Return what this user opened or rehearsed outside this copy of the registry."""
        entries = self.state.remembered_elsewhere(history.log)
        for entry in entries:
            require_known(entry, f"An opening that {self.state.root} remembers")
        return entries

    def remember_own_openings(self, history: History) -> None:
        """Tell the state folder of this user's openings and their ends, if a crash came between."""
        known, is_own = self.state.remembered(history.log), cache(self.state.is_runner)
        own = {one.digest: one for one in history.all(Opening) if is_own(one.plan, one.runner)}
        sequels: list[Unsealing | ResultEntry | FailureEntry] = [
            *history.all(Unsealing),
            *history.all(ResultEntry),
            *history.all(FailureEntry),
        ]
        entries = [*own.values(), *(entry for entry in sequels if entry.opening in own)]
        missed = [entry for entry in entries if entry.digest not in known]
        if missed:
            self.state.keep_log(history.log, self.registry)
        for entry in missed:
            self.state.remember(history.log, entry)

    def ask(self, question: str, hint: str = "", details: Sequence[str] = ()) -> None:
        if not self.confirm(with_details(question, details)):
            hints = "; or ".join(filter(None, [hint, "add --yes to go ahead"]))
            raise Refused(
                f"Not confirmed: {question}", details, hint=hints, most_shown=len(details)
            )

    def sign_as_registered(self, history: History, study: str) -> None:
        """Use the study's key by default. One unsigned entry fails a reviewer's check for good."""
        known = self.state.preferences(history.log, study)
        if self.key is None and known.key:
            # Release 0.1.0 kept one key for all the locations that it knew.
            keys = known.keys or dict.fromkeys(known.study_file, known.key)
            self.key = self.own_file(keys) or Path(known.key)
            self._key_is_of = study

    def remember_key(self, history: History, study: str) -> None:
        """Make this session's key, if it has one, the study's default."""
        if self.key and self.key.is_file():
            known = self.state.preferences(history.log, study)
            key = str(self.key.parent.resolve() / self.key.name)
            keys = known.keys | {self.registry.backend.location: key}
            self.state.prefer(history.log, study, replace(known, key=key, keys=keys))

    def sign_as_usual(self, history: History) -> None:
        """Use a key that this user registered with, for an entry that belongs to no study."""
        for study in reversed(history.studies):
            if self.key is None:
                self.sign_as_registered(history, study)

    def require_right(self, plan: PlanEntry, right: Right) -> None:
        if not allowed(plan, right, self.signer.public_key if self.signer else None):
            raise Refused(
                f"The plan of {plan.study} lets only these keys {right}:",
                plan.access.keys_for(right) or (),
                hint="sign with one of them: --key FILE",
            )

    def current_plan(self, reference: str) -> Plan:
        """Return the plan to act on, and sign from now on as its registration did."""
        history = self.history()
        entry = current_version(history, reference)
        self.sign_as_registered(history, entry.study)
        return load_plan(self.registry, entry)

    @cached_property
    def signer(self) -> "Signer | None":
        if self.key is None:
            return None
        if self._key_is_of and not self.key.exists():
            raise InvalidInput(
                f"{self._key_is_of} was registered with the key {self.key}, which is gone.",
                hint="name it with --key FILE, or make another with `foreseal keygen FILE`; "
                "`foreseal register STUDY.toml --key FILE` remembers it",
            )
        if self.folder and self.key.resolve().is_relative_to(self.folder.resolve()):
            raise Refused(f"The key {self.key} is inside the registry.", hint="move it out")
        from foreseal.trust.signing import load_signer

        return load_signer(self.key, self.passphrase)

    @cached_property
    def unsealer(self) -> "Identity | None":
        """The identity, loaded once, so that no passphrase is asked for after the opening."""
        from foreseal.trust.sealing import load_identity

        return load_identity(self.identity, self.passphrase) if self.identity else None

    def trial(self, history: History, drafts: Sequence[Draft]) -> History:
        """Return the history as it would be with these entries. Nothing is written."""
        log = history.log.copy()
        for draft in drafts:
            log.add(self._entry(log, draft, None))
        return History(log)

    def unlogged(self, draft: Draft) -> Entry:
        """Make an entry of no registry, for the state folder alone."""
        return self._entry(Log(read_entry, self.registry.read_checked), draft, None)

    def append(self, decide: Callable[[History], Sequence[Draft]]) -> Entry | None:
        """Log what `decide` asks for, on the very head that it saw. Returns the last entry."""
        while True:
            history = self.history()
            entries = []
            for draft in decide(history):
                entries.append(self.write(history.log, draft))
                if entries[-1] is None:
                    break
            else:
                return entries[-1] if entries else None

    def record(self, draft: Draft) -> Entry:
        """Log an entry that holds on any head."""
        entry = self.append(lambda history: [draft])
        assert entry is not None
        return entry

    def write(self, log: Log, draft: Draft) -> Entry | None:
        """Log one entry after `log`'s head. Returns None if another writer took that place."""
        if not isinstance(draft.entry, _AT_ANY_TIME) and (refusal := self.log_ahead(log)):
            raise refusal
        signer = self.signer
        entry = self._entry(log, draft, signer.public_key if signer else None)
        schemas.validate(entry_fields(entry), "entry", f"The {entry.kind} entry")
        signature = signer.sign(entry.raw) if signer else None
        content = draft.content.by_key() | name_files(names_in(draft.entry))
        # The state folder goes first: if it cannot be written, nothing is logged. The end of a
        # run is logged regardless, since its opening cannot be undone.
        bearable = (OSError,) if isinstance(entry, ResultEntry | FailureEntry) else ()
        with suppress(*bearable):
            self.state.create()
            self.state.mirror.store(content)
        self.registry.store(content)
        if not self.registry.append(log, entry, signature):
            return None
        with suppress(*bearable):
            self.state.keep_log(log, self.registry)
            if _must_not_vanish(entry):
                self.state.remember(log, entry)
        self._warn_if_ignored(entry)
        return entry

    def _warn_if_ignored(self, entry: Entry) -> None:
        """Say, once, if git tracks the registry but would leave its new entries out."""
        if self._asked_git or not (self.folder and may_be_in_git(self.folder)):
            return
        self._asked_git = True
        with suppress(Failed):
            lines = ignore_lines(self.folder, [entry.key])
            if lines and git(self.folder, "ls-files", "--", HEAD):
                self.notify(
                    f"Git tracks the registry, but ignores its new entries, by {lines[0]}\n"
                    "Narrow that line, or commits will lack them."
                )

    def log_ahead(self, log: Log) -> Refused | None:
        """Return the refusal to date an entry, if the log's time is ahead of this clock."""
        limit = (now := self.now()) + CLOCK_TOLERANCE
        if log.head is None or log.head.time <= limit:
            return None
        *_, first = takewhile(lambda entry: entry.time > limit, reversed(log.entries))
        return Refused(
            f"The log is ahead of this machine's clock: it is {format_instant(now)} here, and "
            f"entry {first.sequence} is dated {format_instant(first.time)}.",
            ["A new entry would be dated as late, and timely predictions would not count."],
            hint="if this clock is wrong, set it; if the other was, log a correction, which "
            'reviewers will see: foreseal recover --clock "REASON"',
        )

    def _entry(self, log: Log, draft: Draft, signer: str | None) -> Entry:
        head = log.head
        # A clock that was set back must not backdate a prediction.
        floor = head.time if head and not isinstance(draft.entry, ClockCorrection) else None
        times = (self.now(), floor, draft.not_before)
        placed = replace(
            draft.entry,
            sequence=log.length + 1,
            previous=head.digest if head else None,
            time=max(filter(None, times)).astimezone(UTC),
            clock=Clock.INJECTED if self.clock else Clock.SYSTEM,
            nonce=os.urandom(16).hex(),
            signer=signer,
            objects=tuple(sorted(draft.content.objects)),
            files=tuple(sorted(draft.content.files)),
        )
        entry = read_entry(canonical_bytes(entry_fields(placed)), entry_key(placed.sequence))
        log.names.learn(name_files(names_in(placed)).values())
        log.names.resolve(entry, ())
        return entry


def _must_not_vanish(entry: Entry) -> bool:
    match entry:
        case Opening() | Unsealing() | ResultEntry() | FailureEntry() | Look(imported=None):
            return True
    return False
