"""A check that passed, failed or was not made, as `verify` and `audit` list them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from foreseal.errors import Mismatch


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["passed", "failed", "not checked"]
    summary: str
    problems: tuple[str, ...] = ()
    hint: str = ""


def outcome(name: str, problems: Iterable[str], summary: str, hint: str = "") -> Check:
    """Passed with `summary`, unless there are problems."""
    if found := tuple(dict.fromkeys(problems)):
        return Check(name, "failed", f"{len(found)} problem(s)", found, hint)
    return Check(name, "passed", summary)


def not_checked(name: str, why: str) -> Check:
    return Check(name, "not checked", why)


def require_passed(checks: Iterable[Check]) -> None:
    if failed := [check for check in checks if check.status == "failed"]:
        raise Mismatch(
            f"Verification failed: {', '.join(check.name.lower() for check in failed)}.",
            (problem for check in failed for problem in check.problems),
            hint=failed[0].hint,
        )
