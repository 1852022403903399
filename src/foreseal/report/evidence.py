"""Which evidence the record holds, and what each kind would prove. Nothing is verified here."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from foreseal.records import Json
from foreseal.report.dossier import Dossier
from foreseal.store.log import Clock, Entry
from foreseal.store.registry import signature_key
from foreseal.store.volumes import volume_count
from foreseal.study.artifacts import Vintage
from foreseal.study.entries import (
    Confinement,
    Opening,
    PlanEntry,
    Stamp,
    VintageEntry,
)
from foreseal.study.standing import precedes
from foreseal.trust.signing import fingerprint
from foreseal.words import count, listed

PRESENT, PARTIAL, ABSENT = "present", "partial", "absent"


@dataclass(frozen=True)
class Evidence:
    name: str
    state: str
    brief: str
    found: str
    proves: str


def evidence(dossier: Dossier) -> Json:
    history = dossier.history
    kinds = [_chain(dossier), _signatures(dossier), _stamps(dossier), _sealing(dossier)]
    return {
        "kinds": [*kinds, *_confinement(dossier), *_clock(dossier)],
        "any_signature": any(entry.signer for entry in history.log.entries),
        "any_volume": bool(volume_count(history.log)),
        "any_token": bool(history.all(Stamp)),
    }


def _state(have: int, of: int) -> str:
    return ABSENT if not have else PRESENT if have == of else PARTIAL


def _chain(dossier: Dossier) -> Evidence:
    entries = count(len(dossier.history.log.entries), "entry", "entries")
    return Evidence(
        "Hash chain",
        PRESENT,
        f"A log of {entries}, linked in order",
        f"The log has {entries}, {len(dossier.own):,} of them this study's.",
        "That nothing was changed or reordered since a receipt that you already hold. "
        "Without one, a whole log can be written again.",
    )


def _signatures(dossier: Dossier) -> Evidence:
    lost, total = dossier.history.lost, len(dossier.own)
    keys = Counter(
        entry.signer
        for entry in dossier.own
        if entry.signer and signature_key(entry.digest) not in lost
    )
    signed = keys.total()
    named = listed((f"{fingerprint(key)} ({times:,})" for key, times in keys.items()), 10)
    return Evidence(
        "Signatures",
        _state(signed, total),
        f"{signed:,} of the study's {total:,} entries signed" if signed else "No signatures",
        f"{signed:,} of this study's {count(total, 'entry', 'entries')} carry a signature, "
        f"naming {named}."
        if signed
        else "None of this study's entries is signed.",
        "Who wrote each entry, once checked against keys that you got from the authors "
        "themselves. A key found only in the log proves nobody's identity.",
    )


def is_stamped_in_time(dossier: Dossier, entry: Entry) -> bool:
    """Whether a token covers an entry. One taken after a look cannot show what preceded that."""
    stamps = dossier.first_stamps
    later = (look for look in dossier.looks if entry is dossier.entry or entry.before(look))
    return entry in stamps and all(precedes(stamps[entry], look) for look in later)


def _stamps(dossier: Dossier) -> Evidence:
    stamps, plan = dossier.first_stamps, dossier.entry
    submissions = dossier.history.submissions(plan)
    covered = sum(is_stamped_in_time(dossier, entry) for entry in submissions)
    if plan not in stamps:
        state, brief, found = ABSENT, "No timestamp", "No token covers the plan."
    elif not is_stamped_in_time(dossier, plan):
        state, brief = PARTIAL, "Stamped only after a look"
        found = "An RFC 3161 token covers the plan, but was logged after a look."
    else:
        state, brief = _state(1 + covered, 1 + len(submissions)), "A timestamp over the plan"
        found = "An RFC 3161 token covers the plan, and was logged before any look."
        if submissions:
            share = f"{covered:,} of {count(len(submissions), 'submission')}"
            found += f" Tokens logged before the next look cover {share}."
    return Evidence(
        "Timestamps",
        state,
        brief,
        found,
        "That the entries existed by the token's time, once checked against an authority that "
        "you trust. Without a token, every time on this page is self-declared.",
    )


def _sealing(dossier: Dossier) -> Evidence:
    named = [
        dossier.artifact(entry.vintage, Vintage)
        for entry in dossier.history.under(dossier.entry, VintageEntry)
    ]
    if dossier.plan and dossier.plan.pins_outcomes:
        named.append(dossier.plan.vintage)
    sealed = sum(bool(vintage and vintage.seal) for vintage in named)
    state, brief = _state(sealed, len(named)), "Outcomes not locked away"
    if not named:
        found = "No outcomes are pinned yet."
    elif not sealed:
        found = "No custodian sealed the outcomes, so foreseal kept nobody from reading them."
    else:
        brief = "Outcomes sealed (encrypted) by a custodian"
        found = f"{sealed:,} of {count(len(named), 'vintage')} came sealed by a custodian."
        if plain := _pinned_unsealed(dossier):
            state, brief = PARTIAL, "Outcomes sealed, but also pinned unsealed"
            found += f" Whoever logged entry {plain.sequence} could read these outcomes already."
    return Evidence(
        "Sealing",
        state,
        brief,
        found,
        "That the pinned files could not be read without the custodian's key. It says nothing "
        "of other copies, or of who held that key.",
    )


def _pinned_unsealed(dossier: Dossier) -> Entry | None:
    """Return an entry of any study that pinned the outcomes readable, before they were opened."""
    history = dossier.history
    outcomes, runs = history.outcomes(dossier.entry), history.runs(dossier.entry)
    pins: list[PlanEntry | VintageEntry] = [*history.all(PlanEntry), *history.all(VintageEntry)]
    early = (one for one in pins if not any(run.before(one) for run in runs))
    # Only data that could be read has a sketch.
    return next((e for e in early if e.outcomes.sketch and e.outcomes.overlaps(outcomes)), None)


def _confinement(dossier: Dossier) -> Iterator[Evidence]:
    openings = dossier.history.of(dossier.study, Opening)
    if runs := [opening.confinement for opening in openings if opening.confinement]:
        confined = runs.count(Confinement.BUBBLEWRAP)
        yield Evidence(
            "Confinement",
            _state(confined, len(runs)),
            f"Code sandboxed in {confined:,} of {count(len(runs), 'run')}",
            f"The log says that bubblewrap confined the authors' code in {confined:,} of "
            f"{count(len(runs), 'run')}.",
            "That the code had no network and saw only what was staged for it. This is the "
            "runner's own statement.",
        )


def _clock(dossier: Dossier) -> Iterator[Evidence]:
    if injected := sum(entry.clock is Clock.INJECTED for entry in dossier.own):
        yield Evidence(
            "Clock",
            PARTIAL,
            "An injected clock: times are not real",
            f"{injected:,} of this study's entries took their time from an injected clock, "
            "which a program supplied.",
            "Nothing. Such times suit a simulation or a replayed season, and are no evidence "
            "of when anything happened.",
        )
