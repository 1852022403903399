"""`check`: all that registering a study would refuse, and whether it could be won."""

from collections.abc import Sequence
from pathlib import Path

from foreseal.evaluators.interface import Sizing
from foreseal.gate import leaks
from foreseal.gate.earlier_looks import looks_to_import
from foreseal.gate.likeness import known_data
from foreseal.gate.plans import load_plan, summary_of
from foreseal.gate.proposals import Proposal, propose, size_plan
from foreseal.gate.session import Draft, Session
from foreseal.gate.stand_ins import refuse_real_outcomes
from foreseal.gate.studyfile import StudyFile, files_at
from foreseal.gate.worktree import differences
from foreseal.study.history import History, version_order
from foreseal.study.standing import plan_reasons

_HIGHEST = "1000000000"


def check(session: Session, study: StudyFile, pilot: Sequence[Path]) -> tuple[Sizing, list[str]]:
    """The sizing, and why the plan's results would be exploratory if it were registered now."""
    history = session.history()
    proposal = propose(session, history, study)
    stand_in = files_at(pilot)
    if stand_in:
        refuse_real_outcomes(history, proposal, stand_in, "The pilot data")
    elif proposal.training:
        leaks.refuse_unopened(history, proposal.training, proposal.rows, "The training period")
    return size_plan(session, proposal, stand_in), _prospects(session, history, proposal)


def _prospects(session: Session, history: History, proposal: Proposal) -> list[str]:
    name, version = proposal.study.contract.study, proposal.study.contract.version
    outcomes = proposal.rows.related(proposal.outcomes, known_data(session.state, history))
    drafts = looks_to_import(session.state, history, outcomes, proposal.rows)
    current = history.current(name)
    if current and version_order(version) <= version_order(current["version"]):
        if not differences(
            session, history, load_plan(session.registry, current), proposal.study.path
        ):
            return plan_reasons(session.trial(history, drafts), current)
        session.notify(
            f"This differs from {name} {current['version']}, so it needs a higher version."
        )
    fields = {"version": _HIGHEST, "plan": "", "outcomes": outcomes.to_json()}
    drafts.append(Draft("plan", name, summary_of(proposal.study) | fields))
    trial = session.trial(history, drafts)
    return plan_reasons(trial, trial.find(name))
