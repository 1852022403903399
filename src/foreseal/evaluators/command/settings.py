"""A command study's settings, typed. schema.json says what each one means."""

from msgspec import Struct

from foreseal.evaluators.shared.settings import Better
from foreseal.records import Word
from foreseal.study import settings
from foreseal.study.verdict import Claim


class Judging(Word):
    BY_CANDIDATE = "by_candidate"
    PRIMARY_AS_WRITTEN = "primary_as_written"
    """What command/1 did: one test judges every candidate, and nothing but tests is read."""


class Decision(settings.Decision, frozen=True, kw_only=True):
    primary: str
    better: Better
    judging: Judging


class Protocol(settings.ProtocolSettings, frozen=True, kw_only=True):
    command: tuple[str, ...] | None
    function: str | None
    decision: Decision


class OwnHypothesis(Struct, frozen=True, kw_only=True):
    """What a test states for itself. None leaves it to the rest of the plan."""

    better: Better | None = None
    claim: Claim | None = None
    margin: float | None = None
    candidate: str | None = None
    comparator: str | None = None
    required: bool | None = None


class Family(Struct, frozen=True, kw_only=True):
    tests: tuple[str, ...]
    hypotheses: dict[str, OwnHypothesis]


class CommandSettings(settings.Settings, frozen=True, kw_only=True):
    protocol: Protocol
    family: Family
