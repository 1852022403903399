"""The built-in evaluators, each pinned by a method version whose numbers never change."""

from importlib import import_module

from foreseal.errors import InvalidInput
from foreseal.evaluators.interface import Evaluator

CURRENT_METHODS = {"command": "command/1", "forecast": "forecast/1", "events": "events/1"}


def evaluator_for(method: str) -> Evaluator:
    if method not in CURRENT_METHODS.values():
        raise InvalidInput(f"This release does not have the method {method!r}.", hint="upgrade")
    evaluator: Evaluator = import_module(f"{__name__}.{method.partition('/')[0]}").EVALUATOR
    return evaluator
