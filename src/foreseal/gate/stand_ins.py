"""Data that takes the outcomes' place in a step which logs nothing."""

from foreseal.errors import Refused
from foreseal.gate import leaks
from foreseal.gate.proposals import Proposal
from foreseal.gate.studyfile import Located, locate
from foreseal.gate.vintages import (
    as_paths,
    rows_within,
)
from foreseal.study.footprint import Footprint
from foreseal.study.history import History
from foreseal.study.opened import Data
from foreseal.study.unopened import unopened, unopened_of


def refuse_real_outcomes(history: History, proposal: Proposal, files: Located, what: str) -> None:
    """This study's outcomes, and any study's unopened ones, may not stand in."""
    study, rows = proposal.study, proposal.rows
    name, own = study.contract.study, proposal.outcomes
    if not study.pins_outcomes:
        own = own.joined(
            [leaks.footprint_of(locate(study.path, study.declared("outcomes"))[0], rows)]
        )
    earlier = [(plan, unopened_of(history, plan)) for plan in history.of(name, "plan")]
    waiting = [(plan["study"], data) for plan, data in (*earlier, *unopened(history)) if data]
    whole = leaks.footprint_of(files, rows)
    read = study.evaluator.glance(study.contract, Data(as_paths(files))).rows
    for owner, outcomes in ((name, own), *waiting):
        data = whole
        if read is not None and outcomes.span.first:
            # Its times are known, so real history beside made-up outcomes is a fair stand-in.
            data = Footprint(None, frozenset(rows.add_values(rows_within(read, outcomes.span))))
        if rows.alike(data, outcomes):
            whose = "real" if owner == name else "unopened"
            raise Refused(
                f"{what} holds the {whose} outcomes of {owner}, and this step logs nothing.",
                hint="use other data",
            )
