"""Who may amend, submit and open."""

from collections.abc import Iterator

from foreseal.errors import Refused
from foreseal.gate.session import Session
from foreseal.store.log import Entry
from foreseal.study.history import History

_RIGHT_BY_KIND = {"submission": "submit"} | dict.fromkeys(
    ("vintage", "opening", "unsealing", "result", "failure"), "open"
)


def require_access(session: Session, plan: Entry, right: str) -> None:
    signer = session.signer
    if not _allowed(plan, right, signer.public_key if signer else None):
        raise Refused(
            f"The plan of {plan['study']} lets only these keys {right}:",
            plan["access"][right],
            hint="sign with one of them: --key FILE",
        )


def sign_as_usual(session: Session, history: History) -> None:
    """An entry that belongs to no study is signed with a key that this user registered with."""
    for study in reversed(history.studies):
        if session.key is None:
            session.sign_as_registered(history, study)


def breaches(history: History) -> Iterator[str]:
    """Entries that the gate would have refused."""
    restricted = {plan["study"] for plan in history.all("plan") if any(plan["access"].values())}
    for study in sorted(restricted):
        plans = history.of(study, "plan")
        steps = [
            (entry, history.plan_of(entry), right)
            for kind, right in _RIGHT_BY_KIND.items()
            for entry in history.of(study, kind)
        ]
        for entry in plans:
            earlier = [plan for plan in plans if plan.before(entry)]
            steps += [(entry, plan, "amend") for plan in earlier[-1:]]
        for entry, plan, right in steps:
            if not _allowed(plan, right, entry["signer"]):
                yield f"{entry.key} is not signed by a key that the plan lets {right}"


def _allowed(plan: Entry, right: str, public_key: str | None) -> bool:
    keys = plan["access"][right]
    if keys is None or public_key is None:
        return keys is None
    from foreseal.trust.signing import fingerprint

    return fingerprint(public_key) in keys
