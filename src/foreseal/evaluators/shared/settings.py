"""The settings that several evaluators have in common."""

from msgspec import Struct

from foreseal.records import Word
from foreseal.study import settings


class Better(Word):
    HIGHER = "higher"
    LOWER = "lower"


class PValue(Word):
    STUDENTIZED = "studentized"
    PERCENTILE = "percentile"


class Bootstrap(Struct, frozen=True, kw_only=True):
    replicates: int
    seed: int


class Decision(settings.Decision, frozen=True, kw_only=True):
    p_value: PValue
    min_blocks: int
    min_improvement: float
