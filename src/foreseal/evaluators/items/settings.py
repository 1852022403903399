"""An items study's settings, typed. schema.json says what each one means."""

from msgspec import Struct, field

from foreseal.evaluators.shared.settings import Better, Bootstrap
from foreseal.records import Word
from foreseal.study import settings


class Task(Word):
    SCORES = "scores"
    BINARY = "binary"
    MULTICLASS = "multiclass"
    REGRESSION = "regression"


class Failures(Word):
    UNSCORED = "unscored"
    WRONG = "wrong"


class Pooling(Word):
    ITEM = "item"
    EQUALLY = "equally"


class Decision(settings.Decision, frozen=True, kw_only=True):
    min_improvement: float
    max_subgroup_regression: float | None


class Protocol(settings.ProtocolSettings, frozen=True, kw_only=True):
    task: Task
    primary: str
    better: Better | None = None
    threshold: float | None
    positive: str | None
    classes: tuple[str | int, ...] | int | None
    failures: Failures
    wrong_score: dict[str, float]
    pooling: Pooling
    repeats: int | None
    seeds: int | None
    bootstrap: Bootstrap
    decision: Decision


class Function(Struct, frozen=True, kw_only=True):
    function: str
    fit: bool


class Features(Struct, frozen=True, kw_only=True):
    numbers: tuple[str, ...]
    text: tuple[str, ...]
    files: tuple[str, ...]


class Candidates(settings.CandidateSettings, frozen=True, kw_only=True):
    known: tuple[str, ...]
    functions: dict[str, Function]
    code: tuple[str, ...]
    weights: tuple[str, ...]
    features: Features


class Family(Struct, frozen=True, kw_only=True):
    metrics: tuple[str, ...]
    better: dict[str, Better]
    subgroups: tuple[str, ...]


class Split(Struct, frozen=True, kw_only=True):
    test: tuple[str, ...]
    train: tuple[str, ...]


class Seen(Word):
    DOCUMENTS = "documents"
    PROMPTS = "prompts"
    TARGETS = "targets"


class Reruns(Word):
    LATEST = "latest"
    REPEATS = "repeats"


class Logs(Struct, frozen=True, kw_only=True):
    tasks: tuple[str, ...] = ()
    score: str | dict[str, str] | None = None
    filter: str | dict[str, str] | None = None
    reruns: Reruns | None = None
    models: dict[str, str] = {}
    may_differ: tuple[Seen, ...] = ()


class Vintage(settings.VintageSettings, frozen=True, kw_only=True):
    items: tuple[str, ...]
    split: Split | None = None
    logs: Logs = field(default_factory=Logs)


class ItemsSettings(settings.Settings, frozen=True, kw_only=True):
    """The `columns` and `read` tables are absent here, since `tables.Declared` types them."""

    protocol: Protocol
    candidates: Candidates
    family: Family
    vintage: Vintage
