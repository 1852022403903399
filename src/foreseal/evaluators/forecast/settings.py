"""A forecast study's settings, typed. schema.json says what each one means."""

from msgspec import Struct, field

from foreseal.evaluators.shared import settings as shared
from foreseal.evaluators.shared.ranking import Ranking
from foreseal.records import Word
from foreseal.study import settings


class Scale(Word):
    LEVEL = "level"
    LOG1P = "log1p"
    LOG_RETURN = "log_return"


class Unit(Word):
    VALUE = "value"
    LOG_RETURN = "log_return"


class Provenance(Word):
    REQUIRED = "required"
    NONE = "none"


class Revisions(Word):
    LATEST = "latest"
    FIRST = "first"


class HubPoint(Word):
    MEDIAN = "median"
    MEAN = "mean"


class Judged(Word):
    """What the direction guardrail compares with its margin."""

    ESTIMATE = "estimate"
    BOUND = "bound"


class Output(Word):
    POINT = "point"
    QUANTILES = "quantiles"
    BOTH = "both"
    DISTRIBUTION = "distribution"


class Form(Word):
    """How a distribution is given, in the words of hubverse's output types."""

    PMF = "pmf"
    CDF = "cdf"
    SAMPLE = "sample"


class Participants(Word):
    """Whose predictions a study takes."""

    REGISTERED = "registered"
    OPEN = "open"


class Over(Word):
    """What the bootstrap takes to be independent."""

    ORIGINS = "origins"
    SERIES = "series"


class Weighed(Word):
    """What weighs the same in a pooled score."""

    HORIZONS = "horizons"
    ATTEMPTS = "attempts"


class Measure(Word):
    """What a rule for strata measures over its window."""

    TREND = "trend"
    VOLATILITY = "volatility"


class Interval(Struct, frozen=True, kw_only=True):
    first: str
    last: str


class Origins(Struct, frozen=True, kw_only=True):
    first: str | None
    last: str | None
    from_end: int | None
    count: int | None
    every: str
    skipped: tuple[str, ...] = field(name="except")


class Units(Struct, frozen=True, kw_only=True):
    predictions: Unit
    outcomes: Unit


class Hub(Struct, frozen=True, kw_only=True):
    target: str | None
    where: dict[str, str]
    point: HubPoint


class Distribution(Struct, frozen=True, kw_only=True):
    form: Form = field(name="type")
    categories: tuple[str, ...]
    ordered: bool
    thresholds: tuple[float, ...]
    samples: int | None
    floor: float | None

    @property
    def width(self) -> int:
        """How many values one prediction has room for."""
        return self.samples or len(self.categories or self.thresholds)


class Folds(Struct, frozen=True, kw_only=True):
    train_from: str
    fold: str
    purge: str
    embargo: str
    choices: tuple[str, ...]


class Shadow(Struct, frozen=True, kw_only=True):
    first: str
    days: int
    min_pairs: int
    cutoff: str | None


class Bootstrap(shared.Bootstrap, frozen=True, kw_only=True):
    over: Over
    cluster: str | None
    block: int


class Decision(shared.Decision, frozen=True, kw_only=True):
    min_pairs: int
    min_participation: float | None
    adverse_origin: float | None
    max_horizon_regression: float | None
    max_direction_regression: float | None
    direction_guardrail: Judged
    direction_dead_zone: float


class Protocol(settings.ProtocolSettings, frozen=True, kw_only=True):
    origins: Origins
    horizons: tuple[str, ...]
    season_end: str | None
    series: tuple[str, ...] | None
    step: str
    season: int | None
    time_zone: str
    holidays: tuple[str, ...]
    scale: Scale
    units: Units
    quantiles: tuple[float, ...]
    distribution: Distribution | None
    primary: str
    pooling: Weighed
    ranking: Ranking
    provenance: Provenance
    deadline: str | None
    max_cancelled_rounds: int
    public_outcomes: bool | None
    cutoff: str | None
    cutoff_schedule: tuple[str, ...] | None
    revisions: Revisions
    hub: Hub | None
    walk_forward: Folds | None
    selection: Interval | None
    shadow: Shadow | None
    bootstrap: Bootstrap
    decision: Decision


class Candidates(settings.CandidateSettings, frozen=True, kw_only=True):
    participants: Participants
    grace: dict[str, str]
    outputs: dict[str, Output]
    functions: dict[str, str]
    code: tuple[str, ...]
    weights: tuple[str, ...]


class StrataRule(Struct, frozen=True, kw_only=True):
    rule: Measure
    window: str


class Family(Struct, frozen=True, kw_only=True):
    metrics: tuple[str, ...]
    strata: dict[str, tuple[str, ...]]
    membership: str | None
    series_weights: str | None
    rules: dict[str, StrataRule]
    count_duplicates: bool


class Vintage(settings.VintageSettings, frozen=True, kw_only=True):
    exclude: tuple[settings.Exclusion, ...]
    release_lag: str | None


class ForecastSettings(settings.Settings, frozen=True, kw_only=True):
    """The `columns` and `read` tables are absent here, since `tables.Declared` types them."""

    protocol: Protocol
    candidates: Candidates
    family: Family
    vintage: Vintage
