"""`round`: move a coming round's deadline, or cancel the round."""

from datetime import datetime

from foreseal.errors import InvalidInput, Refused
from foreseal.gate.counting import recount
from foreseal.gate.notes import add_note
from foreseal.gate.preview import preview
from foreseal.gate.session import Draft, Logged, Session
from foreseal.gate.steps.stamp import stamp_if_required
from foreseal.registered.choice import require_current
from foreseal.registered.rounds import forecasters, judge, judged_changes
from foreseal.report.rounds import RoundChange, round_changes
from foreseal.store.registry import Content
from foreseal.study.artifacts import Topic
from foreseal.study.entries import RoundEntry
from foreseal.study.history import History
from foreseal.study.settings import Right
from foreseal.words import listed


class RoundChanged(Logged):
    """A change to a round, as the record shows it."""

    change: RoundChange


_INSTEAD = "keep within those bounds, or leave the round and say what happened with `foreseal note`"


def change_round(
    session: Session,
    study: str,
    origin: str,
    deadline: datetime | None,
    cancel: bool,
    reason: str,
) -> RoundChanged:
    if cancel == (deadline is not None):
        raise InvalidInput("Give either a new --deadline, or --cancel.")
    registry, plan, content = session.registry, session.current_plan(study), Content()
    session.require_right(plan.entry, Right.AMEND)
    planned = plan.evaluator.round(plan.contract, origin)
    note = add_note(content, Topic.REASON, reason)
    change = RoundEntry(
        study=plan.study, plan=plan.digest, origin=planned.origin, deadline=deadline, note=note
    )
    drafts = [Draft(change, content)]

    def require_in_time(history: History) -> list[str]:
        """Try the entry against the rules, and return the models that have forecast the round."""
        trial = session.trial(history, drafts)
        earlier = judged_changes(history, registry, plan.study)
        judged = judge(registry, trial, plan, trial.all(RoundEntry)[-1], earlier)
        if judged.faults:
            what = "be cancelled" if cancel else "have that deadline"
            raise Refused(
                f"The round of {planned.name} cannot {what}:", judged.faults, hint=_INSTEAD
            )
        return forecasters(registry, trial, judged) if cancel else []

    def decide(history: History) -> list[Draft]:
        require_current(history, plan.entry)
        if refusal := session.log_ahead(history.log):
            raise refusal
        if models := require_in_time(history):
            effect = (
                f"The predictions of {listed(models, 8)} for this round are logged. They would "
                "not be scored, and the report would say so."
            )
            preview(session, history, drafts, [effect])
            # The deadline may have passed while the question was open.
            require_in_time(history)
        return drafts

    entry = session.append(decide)
    assert entry is not None
    stamp_if_required(session, plan, plan.entry)
    recount(session, plan)
    changes = round_changes(session.history(), registry, plan.study)
    logged = next(one for one in reversed(changes) if one.entry == entry.sequence)
    return RoundChanged(**Logged.at(entry), change=logged)
