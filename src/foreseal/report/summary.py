"""The first screen: the verdicts and why, the standing, the timing, and what must not be missed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from foreseal.evaluators.shared.figures import Tone
from foreseal.evaluators.shared.wording import Wording
from foreseal.records import Json
from foreseal.report.cautions import cautions, fit_in_full
from foreseal.report.dossier import Dossier
from foreseal.report.effects import STATED, Effect, effects, effects_so_far, further_reason
from foreseal.report.evidence import is_stamped_in_time
from foreseal.report.highlights import Answer, explain
from foreseal.report.result import is_prospective, wording_of
from foreseal.store.log import Clock
from foreseal.study.entries import Opening, Purpose
from foreseal.study.standing import CONFIRMATORY, plan_reasons
from foreseal.words import count, tally, when


@dataclass(frozen=True)
class Finding:
    """One candidate's verdict, with the effects and the other rules that decided it."""

    answer: Answer
    effects: Sequence[Effect] = ()
    reasons: Sequence[str] = ()
    """Why it is not eligible, where no effect says so."""


def summary(dossier: Dossier) -> Json:
    findings, result = dossier.findings, dossier.result
    wording, contract = wording_of(dossier.plan)
    aim = wording.aim(contract) if contract else None
    quantity = wording.quantity(contract, aim.metric) if contract and aim and aim.metric else None
    kinds = cautions(dossier)
    cautioned = {sentence for kind in kinds for sentence in kind.sentences}
    notes = wording.all_notes(contract, findings) if findings else []
    so_far = []
    if dossier.plan and findings and findings.interim:
        so_far = effects_so_far(wording, dossier.plan, findings)
    return {
        "kind": "Report" if was_opened(dossier) else "Preregistration",
        "registered": _registered(dossier),
        "verdicts": _findings(dossier),
        "scale": quantity.remark if quantity else "",
        "units": aim.units if aim else "",
        "notes": [note for note in notes if note not in cautioned],
        "tally": tally(Counter(map(result.verdict_of, result.verdicts))) if result else "",
        "no_verdict": Finding(_no_verdict(dossier, has_effects=bool(so_far)), so_far),
        "standing": _standing(dossier),
        "timing": _timing(dossier),
        "cautions": kinds,
        "cautions_in_full": fit_in_full(kinds),
        "unproved": _unproved(dossier, wording),
        "glossary": _glossary(dossier),
    }


def _registered(dossier: Dossier) -> tuple[str, str]:
    """Say whether the plan was preregistered, and then when and on whose clock."""
    first, entry = dossier.versions[0], dossier.entry
    word = "Preregistered"
    meaning = "The plan was fixed in a log before its outcomes were analysed."
    if dossier.looks_before(first):
        word = "Registered"
        meaning = "The log cannot show that this preceded a look at the outcomes."
    elif first.exploratory or first.follows:
        word, meaning = "Registered as exploratory", "It was never meant to confirm a claim."
    if entry is not first:
        late = ", after a look at them" if dossier.looks_before(entry) else ""
        meaning += f" This version dates from {when(entry.time)}{late}."
    clock = "by the authors' own clock"
    if Clock.INJECTED in (first.clock, entry.clock):
        clock = "by a clock that a program supplied, which shows no real time"
    elif is_stamped_in_time(dossier, entry):
        clock += " and with an outside timestamp"
    return word, f" on {when(first.time)}, {clock}. {meaning}"


def _findings(dossier: Dossier) -> dict[str, Finding]:
    result, findings = dossier.result, dossier.findings
    if result is None:
        return {}
    wording, contract = wording_of(dossier.plan)
    rules = wording.rules(findings) if findings else []
    answers = explain(result.verdicts, rules, result.standing == CONFIRMATORY)
    if findings is None or contract is None:
        return {model: Finding(answer, (), answer.reasons) for model, answer in answers.items()}
    sizes, reasons = effects(wording, contract, findings), defaultdict(list)
    for rule, worded in zip(findings.rules, rules, strict=True):
        model = rule.candidate
        is_stated = rule.rule in STATED and model in sizes
        if rule.leads_to and rule.leads_to == result.verdicts.get(model) and not is_stated:
            reasons[model].append(further_reason(wording, contract, rule) or worded.sentence)
    return {
        model: Finding(answer, sizes.get(model, ()), list(dict.fromkeys(reasons[model])))
        for model, answer in answers.items()
    }


def was_opened(dossier: Dossier) -> bool:
    """Whether outcomes were opened. An export of training data opens none."""
    return any(
        opening.purpose is not Purpose.EXPORT or opening in dossier.looks
        for opening in dossier.history.of(dossier.study, Opening)
    )


def _no_verdict(dossier: Dossier, *, has_effects: bool) -> Answer:
    history, entry = dossier.history, dossier.entry
    if dossier.leading and dossier.leading.verdicts:
        counts = tally(dossier.leading.verdicts)
        return Answer("result lost", Tone.BAD, f"The log still holds its verdicts: {counts}.")
    if dossier.plan and not dossier.plan.settings.candidates.models:
        text = f"The plan scores and ranks models, and tests none. {_progress(dossier)}"
        return Answer("leaderboard", Tone.NEUTRAL, text)
    if dossier.leading:
        text = f"{_progress(dossier)} The tests and the verdict wait for the last."
        if not has_effects and dossier.findings and dossier.findings.withholds:
            text += " The scores so far are withheld, since they could give an outcome away."
        return Answer("interim", Tone.NEUTRAL, text)
    if runs := [e for e in history.under(entry, Opening) if e.purpose is not Purpose.EXPORT]:
        text = f"The outcomes were opened, and {count(len(runs), 'try', 'tries')} gave no result."
        return Answer("no result", Tone.BAD, text)
    due = entry.analyses[-1].due
    awaited = due and due > entry.time
    return Answer(
        "none yet",
        Tone.NEUTRAL,
        f"Version {entry.version} has not been run."
        + (f" Its last analysis is due at {when(due)}." if due and awaited else ""),
    )


def _progress(dossier: Dossier) -> str:
    """Say how much of the schedule the page's own result covers, whatever ran beside it."""
    history, entry, result = dossier.history, dossier.entry, dossier.leading
    if result is None:
        return f"Version {entry.version} has not been run."
    covered = len({*history.finished(entry), *history.opening_of(result).analyses})
    if dossier.findings and dossier.findings.cutoffs:
        covered = len(dossier.findings.cutoffs)
    done = f"{covered} of {len(entry.analyses)} scheduled analyses"
    return (
        f"{done} have run."
        if history.is_scheduled(result)
        else f"An exploratory run covers {done}."
    )


def _standing(dossier: Dossier) -> Answer:
    # The reasons may name an opening, which the page has not yet explained.
    own = dossier.history.opening_of(dossier.leading) if dossier.leading else None
    others = (look for look in dossier.looks if not (own and own.within(look)))
    is_named = any(isinstance(look, Opening) for look in others)
    gloss = " (An opening is a logged reading of the outcomes.)" if is_named else ""
    if result := dossier.result:
        if result.standing == CONFIRMATORY:
            text = (
                "By the log, the plan and its predictions were fixed before anyone read the "
                "outcomes, and this is the analysis that was planned."
            )
            if not result.counts:
                text += " It gives no verdict."
            return Answer(CONFIRMATORY, Tone.GOOD, text)
        text = "It confirms nothing."
        if result.standing_when_recorded == CONFIRMATORY:
            text += " It was confirmatory when recorded."
        return Answer("exploratory", Tone.WARY, text + gloss, result.reasons)
    if reasons := plan_reasons(dossier.history, dossier.entry):
        return Answer(
            "exploratory only", Tone.WARY, f"No result of this plan can confirm it.{gloss}", reasons
        )
    if dossier.looks:
        text = "The plan came first, but its outcomes have since been read: see the timeline."
        return Answer("no result to judge", Tone.WARY, text)
    return Answer("registered", Tone.NEUTRAL, "By the log, nobody has read these outcomes yet.")


def _timing(dossier: Dossier) -> Answer:
    entry = dossier.entry
    if entry.awaits_sample:
        sizes = [str(one) for one in dossier.declared.samples[-1:]]
        if not is_prospective(dossier.history, entry):
            text = "The plan calls itself prospective, but its data was on the disk by then."
            return Answer("retrospective", Tone.WARY, text, sizes)
        text = (
            "No data was on the authors' disk, where the plan names it, when the plan was logged. "
            "The log cannot show that none existed elsewhere."
        )
        return Answer("prospective", Tone.GOOD, text, sizes)
    if is_prospective(dossier.history, entry):
        text = (
            "By the log's times, the plan came before its first outcome, due at "
            f"{when(entry.outcomes.first or entry.time)}. Late predictions are not scored."
        )
        if entry.clock is Clock.INJECTED:
            return Answer("prospective", Tone.WARY, f"{text} But a program supplied those times.")
        return Answer("prospective", Tone.GOOD, text)
    later = [analysis for analysis in entry.analyses if analysis.arrives]
    if len(later) == len(entry.analyses):
        text = "The plan calls itself prospective, but was logged after its first outcome's time."
        return Answer("retrospective", Tone.WARY, text)
    text = "The outcomes existed before the plan, so they could have been seen elsewhere."
    if not later:
        return Answer("retrospective", Tone.WARY, f"{text} No test on later data is planned.")
    start = later[0].first
    ahead = "prospective" if start and entry.time < start else "retrospective"
    state = "has run" if later[0].id in dossier.history.finished(entry) else "has not run yet"
    return Answer(
        "retrospective", Tone.WARY, f"{text} A {ahead} second test (shadow stage) {state}."
    )


def _unproved(dossier: Dossier, wording: Wording) -> list[str]:
    """Say what the page does not prove, in words that follow "This does not prove"."""
    gaps = [
        "that nobody saw the outcomes, or tried other plans, outside this log",
        "that the data is genuine, or the plan a good one",
    ]
    if dossier.result:
        gaps.append(wording.unproved)
    return gaps


def _glossary(dossier: Dossier) -> dict[str, str]:
    """Explain the words of our own that the rest of the page uses."""
    words = {
        "outcomes": "the data that the plan is judged on, or holdout; a vintage is one copy of it",
        "opening": "a reading of the outcomes, logged beforehand; a look is any sight of them",
        "candidate": "a model or treatment under test; a comparator is what it is compared with",
        "hash chain": "each entry of the log holds a digest, or fingerprint, of the one before",
    }
    plan = dossier.plan
    if plan and plan.settings.candidates.models:
        words["Holm, gatekeeping, family-wise"] = (
            "ways to allow for many tests, so that the chance of any false claim is at most alpha"
        )
        words["guardrail"] = "a limit on how much worse a candidate may be in another respect"
    if plan and plan.contract.protocol.get("shadow"):
        words["shadow stage"] = "a second test, on later data"
    return words
