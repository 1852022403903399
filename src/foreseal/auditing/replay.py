"""Recomputing a logged result from its opening, and comparing the two in their declared facts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from foreseal.auditing.bag import PAYLOAD
from foreseal.build import build_digest
from foreseal.errors import ForesealError, InvalidInput, Mismatch, Refused
from foreseal.evaluators.interface import Correction
from foreseal.evaluators.shared.extracts import Extract
from foreseal.gate.handover import add_to_folder, opened_plan, sandbox_for, stage_code, stored_code
from foreseal.gate.pinning import require_fit
from foreseal.gate.release import for_reviewer
from foreseal.gate.steps.bundle import extract_name
from foreseal.gate.unsealing import decrypt, key_fits
from foreseal.registered.artifacts import load
from foreseal.registered.pinned_bytes import PinnedBytes
from foreseal.registered.plans import Plan, load_plan
from foreseal.registered.results import PRIVATE_TABLES, Results
from foreseal.registered.submissions import load_submissions
from foreseal.study.aliases import written_path
from foreseal.study.artifacts import Digests, ResultArtifact, Vintage
from foreseal.study.contract import WHOLE_RESULT
from foreseal.study.entries import Opening, ResultEntry, Unsealing
from foreseal.study.facts import Discrepancy, discrepancies
from foreseal.study.findings import Findings, as_exploratory
from foreseal.study.history import History, version_order
from foreseal.study.names import within
from foreseal.study.opened import Data
from foreseal.study.schedule import so_far

if TYPE_CHECKING:
    from foreseal.sandbox.confinement import Unconfined

_MOST_DIFFERENCES = 20
_GIVE_DATA = "give the data with --data"
_AS_PRINTED = Correction("0.2.0", "narrow floats or drifted times were misread", frozenset())
"""It can change any fact, so it is held to results whose files have such cells."""


class NotReplayable(Exception):
    """What a replay needs is not at hand, which proves nothing either way."""


class NotConfirmed(Refused):
    """The reviewer did not agree to a step, which says nothing about the bundle."""


@dataclass
class Replayed:
    differences: list[Discrepancy] = field(default_factory=list)
    """Those that no correction explains."""
    corrections: list[Correction] = field(default_factory=list)
    """The mended faults that explain the other differences."""
    from_data: bool = True
    """False if the result was only derived again from the file that users' code wrote."""


@dataclass(frozen=True)
class Replayer:
    """The reviewer's means of recomputing results."""

    held: PinnedBytes
    history: History
    run_code: bool
    identity: Path | None
    extract: Callable[[str, Path], Path | None]
    """Unpacks the bundle's extract of this name into a folder, if it has one."""
    confirm: Callable[[str], bool]
    caveats: set[str] = field(default_factory=set)
    """What the replays so far did not show."""

    def replay(self, result: ResultEntry, scratch: Path) -> Replayed:
        registry = self.held.registry
        plan = load_plan(registry, self.history.plan_of(result))
        artifact = load(registry, result.result, ResultArtifact)
        replayed = Replayed(from_data=self.run_code or plan.design.result_file is None)
        opening = self.history.opening_of(result)
        staged = {
            digest: self._stage(plan, opening, digest, scratch / digest)
            if replayed.from_data
            else Data({})
            for digest in set(opening.vintages.values())
        }
        again = self._recompute(plan, result, artifact, scratch, staged)
        # How many points a plot has is no part of the format.
        same_build = artifact.software.get("build") == build_digest()
        found = self._compare(plan, result, again, figures=same_build)
        corrections = _corrections_since(plan, artifact)

        def unexplained(difference: Discrepancy) -> bool:
            names = [part for part in difference.path if isinstance(part, str)]
            causes = [one for one in corrections if (names[0], names[-1]) in one.facts]
            replayed.corrections += [one for one in causes if one not in replayed.corrections]
            return not causes

        replayed.differences = list(islice(filter(unexplained, found), _MOST_DIFFERENCES))
        if replayed.differences and self._lacks_digest(result):
            raise NotReplayable("whether first values were lost needs a bundle with --with-data")
        is_old = plan.design.result_file is None and self._results.run(result).public.format == 1
        if replayed.differences and is_old and any(map(self._was_misread, staged.items())):
            return Replayed(corrections=[*replayed.corrections, _AS_PRINTED])
        return replayed

    def left_out(self, result: ResultEntry) -> Iterator[str]:
        """Without any outcome, name the models whose logged predictions a result calls missing."""
        registry, opening = self.held.registry, self.history.opening_of(result)
        plan, past = load_plan(registry, self.history.plan_of(result)), self.history.as_of(opening)
        last = [one for one in plan.design.analyses if one.id in opening.analyses][-1]
        # Unless the plan names its series, only the outcomes tell which predictions it plans.
        if opening.format == 1 or last.scored.series is None:
            return
        logged = load_submissions(registry, past, plan.entry, past.scored_by(opening), opening)
        attempts = self._results.run(result).public.attempts
        for count in plan.evaluator.count(plan.contract, [last], None, logged):
            for row in attempts:
                own = count.models.get(row.model)
                is_whole = row.planned == count.planned and row.is_pooled
                if own and is_whole and count.planned - row.missing < (own.predicted or 0):
                    yield (
                        f"{result.key} calls {row.missing:,} of the {count.planned:,} attempts of "
                        f"{row.model} missing, though {own.predicted:,} predictions were logged"
                    )

    def _was_misread(self, staged: tuple[str, Data]) -> bool:
        """Tell whether a vintage has cells that `_AS_PRINTED` reads differently."""
        from foreseal.tables.reader import has_noisy_cells
        from foreseal.tables.sources import has_workbook_suffix, suffix_of

        digest, data = staged
        if data.extract:
            names = load(self.held.registry, digest, Vintage).files
            if any(has_workbook_suffix(n) or suffix_of(n) in (".parquet", ".pq") for n in names):
                raise NotReplayable(
                    f"it differs, and its extract cannot show whether {_AS_PRINTED.description};"
                    f" {_GIVE_DATA}"
                )
        files = {**data.outcomes, **data.inputs}
        return any(has_noisy_cells(path, name) for name, path in files.items())

    @cached_property
    def _results(self) -> Results:
        return Results(self.held.registry, self.history)

    def _compare(
        self, plan: Plan, result: ResultEntry, again: Findings, *, figures: bool
    ) -> Iterator[Discrepancy]:
        """Compare the public part and, if the bundle has them, the private tables."""
        results, opening = self._results, self.history.opening_of(result)
        run = results.run(result)
        if run.public.format == 1:
            runs = [*filter(None, [results.earlier(opening)]), again]
            yield from discrepancies(run.public, so_far(runs), figures=figures)
            return
        public = results.public_part(plan, opening, again)
        yield from discrepancies(run.public, public, figures=figures)
        if run.private:
            for found in discrepancies(run.private, again, figures=figures):
                yield replace(found, private=True)

    def _lacks_digest(self, result: ResultEntry) -> bool:
        """Whether a cutoff may have been blocked by a digest that only the runner has."""
        earlier = self._results.earlier(self.history.opening_of(result))
        unknown = earlier and earlier.first_releases and earlier.first_releases.sha256 is None
        return bool(unknown and any(one.cause for one in self._results.run(result).public.cutoffs))

    def _recompute(
        self,
        plan: Plan,
        result: ResultEntry,
        artifact: ResultArtifact,
        scratch: Path,
        staged: dict[str, Data],
    ) -> Findings:
        history, opening = self.history, self.history.opening_of(result)
        plan = plan.as_read_in(opening.format)
        runs_code = self.run_code and plan.design.program is not None
        data = {name: staged[digest] for name, digest in opening.vintages.items()}
        recorded = {} if runs_code else self._recorded(plan, artifact.outputs, scratch / "recorded")
        registry = self.held.registry
        members = {} if all(one.extract for one in staged.values()) else plan.family.files
        if runs_code:
            members = members | within(plan.vintage.inputs, plan.design.weights)
        folder = stage_code(scratch, stored_code(registry, plan), members)
        add_to_folder(scratch, folder, self._files(members, scratch / "family", _GIVE_DATA))
        try:
            sandbox = sandbox_for(plan, folder, [], self._ask) if runs_code else None
        except NotConfirmed:
            raise
        except ForesealError as error:
            raise NotReplayable(error.message) from None
        private = self._results.run(result).private
        rescore = (
            [c.cutoff for c in private.rescored.cutoffs] if private and private.rescored else []
        )
        handed = (registry, history, plan, opening, data, folder, sandbox, recorded)
        opened = opened_plan(*handed, results=self._results, rescore=rescore)
        findings = plan.evaluator.evaluate(opened)
        return findings if history.is_scheduled(result) else as_exploratory(findings)

    def _ask(self, why: "Unconfined") -> None:
        question = (
            "The bundle's code would run unconfined, with your files and the network in its "
            f"reach: {why.reason}"
        )
        if not self.confirm(question):
            hint = "leave out --run-code, or use a machine where bubblewrap works; or add --yes"
            raise NotConfirmed(f"Not confirmed: {question}", hint=hint)

    def _stage(self, plan: Plan, opening: Opening, digest: str, folder: Path) -> Data:
        vintage = load(self.held.registry, digest, Vintage)
        if vintage.seal and self.identity is None:
            unsealings = self.history.under(opening, Unsealing)
            plain = [entry.vintage for entry in unsealings if entry.opening == opening.digest]
            vintage = load(self.held.registry, plain[0], Vintage) if plain else vintage
        needed = vintage.files | plan.family.files
        whole = all(any(self.held.openers(*file)) for file in needed.items())
        if not whole and (
            extract := self.extract(name := extract_name(plan.digest, digest), folder)
        ):
            try:
                return self._from_extract(plan, vintage, extract)
            except Mismatch as error:
                raise Mismatch(f"{PAYLOAD}{name}: {error.message}") from None
        self._require_at_hand(vintage.files, _GIVE_DATA)
        (data,) = for_reviewer(self.held, [vintage], [], folder).data
        if vintage.seal and self.identity:
            data = _unsealed(vintage, data, self.identity)
        elif vintage.seal:
            return data
        stated = load(self.held.registry, digest, Vintage).row_count
        rows, _ = require_fit(plan, data.outcomes)
        if None not in (rows, stated) and rows != stated:
            raise Mismatch("The outcomes do not have as many rows as their vintage says.")
        return data

    def _from_extract(self, plan: Plan, vintage: Vintage, path: Path) -> Data:
        extract = Extract.read(path)
        if vintage.format == 1:
            self.caveats.add(
                "format 1 pinned no extract, so only --data ties it to the pinned files"
            )
        elif extract.digest != vintage.identity.extract:
            raise Mismatch("The bundle's extract is not the one that the vintage pins.")
        if plan.family.format > 1 and extract.family_digest != plan.family.extract:
            raise Mismatch("The bundle's extract is not the one that the family pins.")
        return Data({}, {}, vintage.exclude, path)

    def _files(self, files: Digests, folder: Path, remedy: str) -> dict[str, Path]:
        self._require_at_hand(files, remedy)
        return for_reviewer(self.held, [], [files], folder).files[0]

    def _recorded(self, plan: Plan, outputs: Digests, folder: Path) -> dict[str, Path]:
        """Stage what users' code gave in the original run, to stand for running it again."""
        needed = {} if plan.design.program is None else dict(outputs)
        needed.pop(PRIVATE_TABLES, None)
        if name := plan.design.result_file:
            needed = {name: outputs[name]} if name in outputs else {}
            # The public file lacks any scores that count as data.
            if (whole := outputs.get(WHOLE_RESULT)) and any(self.held.openers(name, whole)):
                needed = {name: whole}
        return self._files(needed, folder, "allow --run-code")

    def _require_at_hand(self, files: Digests, remedy: str) -> None:
        for name, digest in files.items():
            if not any(self.held.openers(name, digest)):
                what = f"{written_path(name)} ({digest[:12]})"
                raise NotReplayable(f"{what} is not at hand; {remedy}")


def _unsealed(vintage: Vintage, staged: Data, key: Path) -> Data:
    """Decrypt with the reviewer's key. If that is wrong or locked, the result is not at fault."""
    from foreseal.trust.sealing import load_identity

    try:
        identity = load_identity(key)
    except InvalidInput as error:
        raise NotReplayable(f"{error.message} Give the plain data with --data") from None
    if not key_fits(identity, staged):
        raise NotReplayable(f"{key} is not a key that the outcomes were sealed to")
    return decrypt(vintage, staged, identity)


def _corrections_since(plan: Plan, result: ResultArtifact) -> list[Correction]:
    numbers = takewhile(str.isdecimal, result.software.get("foreseal", "").split("."))
    recorded_by = version_order(".".join(numbers) or "0")
    return [one for one in plan.evaluator.corrections if recorded_by < version_order(one.since)]
