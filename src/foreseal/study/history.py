"""The log, indexed by study and by the data that each entry released."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeVar, cast

from foreseal.errors import InvalidInput, Mismatch
from foreseal.store.log import Entry, Log
from foreseal.study.contract import Analysis
from foreseal.study.footprint import Footprint, optional_time, span_from_json

RELEASING = ("opening", "unsealing", "look", "loss")
KINDS = frozenset(
    {*RELEASING, "plan", "submission", "vintage", "result", "failure"}
    | {"note", "stamp", "merge", "benchmark"}
)
Release = tuple[Entry, Footprint]
_Query = TypeVar("_Query", bound=Callable[..., Any])


def version_order(version: str) -> tuple[int, ...]:
    """1, 1.0 and 1.0.0 are one version."""
    parts = [int(part) for part in version.split(".")]
    return (*parts, *[0] * (4 - len(parts)))


@lru_cache(maxsize=64)
def schedule(plan: Entry) -> dict[str, Analysis]:
    """A plan's analyses as its entry states them, with series hashed."""
    return {
        item["id"]: Analysis(
            item["id"], optional_time(item["due"]), span_from_json(item), arrives=item["arrives"]
        )
        for item in plan["analyses"]
    }


def released_by(entry: Entry, role: str | None = None) -> list[Footprint]:
    releases = entry.fields.get("releases", ())
    return [Footprint.from_json(item) for item in releases if role in (None, item["role"])]


def per_history(query: _Query) -> _Query:
    """Answer once for each history, which never changes. Callers must not alter the answer."""

    @wraps(query)
    def remembered(history: "History", *arguments: Any) -> Any:
        key = (query, history.until, *arguments)
        if key not in history.answers:
            history.answers[key] = query(history, *arguments)
        return history.answers[key]

    return cast(_Query, remembered)


class History:
    """With `until`, the history as it stood when that entry was logged."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.size = len(log.entries)
        self.until: Entry | None = None
        self.whole = self
        self.answers: dict[tuple[Any, ...], Any] = {}
        self._by_kind: dict[str, list[Entry]] = defaultdict(list)
        self._by_study: dict[tuple[str | None, str], list[Entry]] = defaultdict(list)
        for entry in log.entries:
            if entry.kind not in KINDS or "study" not in entry.fields:
                raise Mismatch(
                    f"{entry.key} is of a kind that this release does not know ({entry.kind!r}).",
                    hint="upgrade foreseal",
                )
            self._by_kind[entry.kind].append(entry)
            self._by_study[entry.fields["study"], entry.kind].append(entry)

    def as_of(self, entry: Entry) -> "History":
        past = object.__new__(History)
        past.__dict__ = self.__dict__ | {"until": entry}
        return past

    def all(self, kind: str) -> list[Entry]:
        return self._visible(self._by_kind.get(kind, ()))

    def of(self, study: str | None, kind: str) -> list[Entry]:
        return self._visible(self._by_study.get((study, kind), ()))

    def about(self, study: str | None) -> list[Entry]:
        """A study's entries with those that belong to no study; for None, all."""
        entries = self.log.entries
        return [e for e in entries if e.fields["study"] in (None, study)] if study else entries

    @per_history
    def under(self, plan: Entry, kind: str) -> list[Entry]:
        return [entry for entry in self.of(plan["study"], kind) if entry["plan"] == plan["plan"]]

    def entry(self, digest: str) -> Entry:
        if digest not in self.log.by_digest:
            raise Mismatch(f"An entry refers to {digest[:12]}, which is not in the log.")
        return self.log.by_digest[digest]

    @cached_property
    def releasing(self) -> list[Entry]:
        return [entry for entry in self.log.entries if entry.kind in RELEASING]

    @cached_property
    def studies(self) -> list[str]:
        return list(dict.fromkeys(plan["study"] for plan in self._by_kind.get("plan", ())))

    @cached_property
    def lost(self) -> set[str]:
        """Paths, and digests of entries, whose loss is on record."""
        return {key for loss in self._by_kind.get("loss", ()) for key in loss["missing"]}

    def current(self, study: str) -> Entry | None:
        plans = self.of(study, "plan")[::-1]
        return max(plans, key=lambda plan: version_order(plan["version"]), default=None)

    def find(self, reference: str) -> Entry:
        """The plan that `STUDY` or `STUDY@VERSION` names."""
        study, _, version = reference.partition("@")
        plan = self.current(study)
        if plan is None:
            nearest = difflib.get_close_matches(study, self.studies, n=1)
            raise InvalidInput(
                f"No study named {study!r} is registered here.",
                hint=f"did you mean {nearest[0]!r}?" if nearest else "`foreseal status` lists them",
            )
        versions = {plan["version"]: plan for plan in self.of(study, "plan")}
        if version and version not in versions:
            raise InvalidInput(f"{study} has no version {version!r}, only {', '.join(versions)}.")
        return versions[version] if version else plan

    def plan_of(self, entry: Entry) -> Entry:
        plans = self.under(entry, "plan")
        if not plans:
            raise Mismatch(f"{entry.key} refers to a plan that is not in the log.")
        return plans[0]

    @per_history
    def outcomes(self, plan: Entry) -> Footprint:
        """A plan's outcomes, by every name and fingerprint that they have turned out to have."""
        arrived = [Footprint.from_json(e["outcomes"]) for e in self.under(plan, "vintage")]
        openings = self.under(plan, "opening") + self.under(plan, "unsealing")
        opened = [footprint for entry in openings for footprint in released_by(entry, "outcomes")]
        return Footprint.from_json(plan["outcomes"]).joined(arrived + opened)

    def submissions(self, plan: Entry, *, exploratory: bool = False) -> list[Entry]:
        """Those of any version of the study that were read under the same terms."""
        return [
            entry
            for entry in self.of(plan["study"], "submission")
            if entry["terms"] == plan["terms"] and (exploratory or not entry["exploratory"])
        ]

    @per_history
    def scored_by(self, opening: Entry) -> list[Entry]:
        """The submissions that an opening handed to its evaluator."""
        basis, exploratory = self.entry(opening["basis"]), opening["purpose"] != "scheduled"
        logged = self.submissions(self.plan_of(opening), exploratory=exploratory)
        return [entry for entry in logged if entry.within(basis)]

    def attempts(self, plan: Entry, analysis: str) -> list[Entry]:
        return [
            opening
            for opening in self.under(plan, "opening")
            if opening["purpose"] == "scheduled" and analysis in opening["analyses"]
        ]

    @per_history
    def finished(self, plan: Entry) -> dict[str, list[Entry]]:
        """The results of scheduled openings, by analysis."""
        results = defaultdict(list)
        for result in self.under(plan, "result"):
            opening = self.entry(result["opening"])
            if opening["purpose"] == "scheduled":
                for analysis in opening["analyses"]:
                    results[analysis].append(result)
        return dict(results)

    def pending(self, plan: Entry) -> list[Analysis]:
        finished = self.finished(plan)
        return [analysis for analysis in schedule(plan).values() if analysis.id not in finished]

    @per_history
    def releases_of(self, data: Footprint) -> list[Release]:
        """Every release that overlaps `data`, by any study."""
        releases, places = self.whole._release_index
        keys = (data.source or "", *data.fingerprints, *data.akin)
        found = (releases[n] for n in sorted(set().union(*(places.get(key, ()) for key in keys))))
        return [
            (self._origin(entry), footprint)
            for entry, footprint in found
            if self._visible([entry]) and footprint.overlaps(data)
        ]

    def _origin(self, release: Entry) -> Entry:
        """A look that only repeats an opening of this very log is that opening."""
        origin = self.log.by_digest.get(release.fields.get("imported") or "")
        return (
            origin if origin and origin.kind in RELEASING and self._visible([origin]) else release
        )

    @cached_property
    def _release_index(self) -> tuple[list[Release], dict[str, list[int]]]:
        releases = [
            (entry, footprint) for entry in self.releasing for footprint in released_by(entry)
        ]
        places = defaultdict(list)
        for number, (_, data) in enumerate(releases):
            for key in filter(None, (data.source, *data.fingerprints, *data.akin)):
                places[key].append(number)
        return releases, places

    def _visible(self, entries: Iterable[Entry]) -> list[Entry]:
        until = self.until
        return list(entries) if until is None else [e for e in entries if e.within(until)]
