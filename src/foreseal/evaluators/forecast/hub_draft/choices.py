"""Choosing one target and season of a hub, and all that a study of them must settle."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.hub_draft import contents
from foreseal.evaluators.forecast.hub_draft.config import (
    SCORED_TYPES,
    Ask,
    Choices,
    Hub,
    Season,
    Value,
    as_date,
    seasons_of,
    unit_of,
)
from foreseal.evaluators.forecast.hub_draft.contents import Source
from foreseal.evaluators.forecast.sizing import HORIZONS_IN_A_BLOCK
from foreseal.stats.least_sample import LEAST_ITEMS
from foreseal.times import zone_named

PARTICIPATION = 0.75
AWAITED_BASELINE = "hub-baseline"

_DAY = timedelta(days=1)
_TIME_TO_MATURE = timedelta(days=28)
_MOST_CANCELLED, _USUAL_PAIRS, _USUAL_BLOCKS, _LEAST_BLOCKS = 3, 20, 5, 2
_GRACE_HOURS = 48
_BASELINE = re.compile(r"baseline|naive|persistence", re.IGNORECASE)
_ENSEMBLE = re.compile(r"[-_](hub)?[-_]?ensemble$|^ensemble$", re.IGNORECASE)


class Timetable:
    """One season's times, from the next round that is still open if there is one."""

    def __init__(self, season: Season, form: str, today: date) -> None:
        self.whole, self.form = season, form
        dues = Counter(ask.due for ask in season.asks if ask.due is not None)
        self.has_due = bool(dues)
        due = max(dues, key=lambda days: (dues[days], days), default=0)
        self.deadline = due + 1
        """The days from an origin to the midnight that ends its last day."""
        coming = [at for at in season.rounds if at + due * _DAY >= today]
        self.is_prospective = bool(coming)
        self.season = season.since(coming[0]) if coming else season
        self.ask = self.season.asks[-1]
        self.origins, self.leads = list(self.season.rounds), self.season.leads
        self.every = math.gcd(*((at - season.first).days for at in season.rounds)) or 7

    @property
    def output_ids(self) -> list[Value]:
        """The levels or categories that every prediction must have, or else that it may have."""
        given = self.ask.task.output_type[self.form].output_type_id or Choices()
        is_all = self.form != "quantile" or not given.required
        return (given if is_all else Choices(given.required)).values

    @property
    def category_dates(self) -> list[date]:
        return [at for one in self.output_ids if (at := as_date(one))]

    @property
    def season_end(self) -> date | None:
        return None if self.ask.leads else max([self.season.last, *self.category_dates])

    @property
    def targets(self) -> list[date]:
        if self.season_end:
            return [self.season_end]
        return sorted({at + lead * _DAY for at in self.origins for lead in self.leads})

    @property
    def skipped(self) -> list[date]:
        days = range(0, (self.season.last - self.season.first).days, self.every)
        return [at for n in days if (at := self.season.first + n * _DAY) not in self.season.rounds]

    @property
    def release_lag(self) -> int:
        """The days until an outcome is out: on the next due day, once its own round has closed."""
        cycle, lead = min(self.every, 7), min(self.leads, default=0)
        lag = (self.deadline - 1 - lead) % cycle or cycle
        while lead + lag <= self.deadline:
            lag += cycle
        return lag

    @property
    def grace_hours(self) -> int:
        """The time for a hub's own models, which ends well before the next round closes."""
        return min(_GRACE_HOURS, 12 * self.every)

    @property
    def other_deadlines(self) -> dict[date, date]:
        """The last day of each round whose window differs from the usual one, by origin."""
        odd = (ask for ask in self.season.asks if ask.due != self.deadline - 1)
        return {one.origin: one.origin + one.due * _DAY for one in odd if one.due is not None}

    def held(self, source: Source) -> pl.DataFrame:
        """Return the planned outcomes that a source has rows for."""
        is_planned = pl.col("time").is_in(self.targets)
        if self.season_end:
            in_season = pl.col("time").is_between(self.season.first, self.season_end)
            is_settled = pl.col("dated").fill_null(self.season_end) >= self.season_end
            is_planned = in_season.fill_null(True) & is_settled
        keys = source.keys.filter(is_planned)
        locations = self.season.locations
        return keys.filter(pl.col("series").is_in(locations)) if locations else keys

    def cutoffs(self, source: Source | None, today: date) -> list[date]:
        """Return a cutoff for each week or round, and a last one after revisions have settled."""
        lag = self.release_lag * _DAY
        first, last = self.targets[0] + lag, self.targets[-1] + lag
        final = last + _TIME_TO_MATURE
        if not self.is_prospective:
            released: list[date] = sorted(self.held(source)["dated"].drop_nulls()) if source else []
            if released:
                first, final = max(first, released[0] + lag), max(final, released[-1] + lag)
            # Its outcomes are pinned when it is registered, so waiting would bring no more.
            final = min(final, max([today, first, *(at + lag for at in released[-1:])]))
        # Just before a round closes, a cutoff leaves the most room to delay the round before. It
        # must precede the round's first target too, or it would open that to the last teams.
        at = self.season.first + (min([self.deadline, *self.leads]) - 1) * _DAY
        step, interim = math.ceil(7 / self.every) * self.every * _DAY, []
        while not self.season_end and at < min(last + step, final):
            if at >= first:
                interim.append(at)
            at += step
        return [*interim, final]


@dataclass(frozen=True)
class Sample:
    """The least sample that a season can be held to, with some rounds cancelled and some missed."""

    block: int
    cancellable: int
    min_pairs: int
    min_blocks: int
    can_test: bool


def sample_for(times: Timetable, series: int) -> Sample:
    rounds = len(times.origins)
    cancellable = min(_MOST_CANCELLED, rounds // 4)
    if times.season_end:
        return Sample(1, cancellable, 1, _LEAST_BLOCKS, series >= LEAST_ITEMS)
    block = max(times.leads) // times.every + 1
    can_test = rounds >= _LEAST_BLOCKS * block
    cancellable = max(min(cancellable, rounds - _LEAST_BLOCKS * block), 0)
    pairs = max(min(_USUAL_PAIRS, int((rounds - cancellable) * PARTICIPATION)), 1)
    # Errors persist beyond the longest horizon, so a block is longer if the season allows.
    longer = max(block, HORIZONS_IN_A_BLOCK * (block - 1))
    if pairs // longer > _LEAST_BLOCKS:
        block = longer
    blocks = max(min(_USUAL_BLOCKS, pairs // block), _LEAST_BLOCKS)
    return Sample(block, cancellable, pairs, blocks, can_test)


@dataclass(frozen=True)
class Chosen:
    hub: Hub
    times: Timetable
    others: list[Season]
    """The target's other seasons."""
    where: dict[str, str]
    source: Source | None
    unread: list[str]
    series: list[str]
    cutoffs: list[date]
    sample: Sample
    comparator: str | None
    ensemble: str | None

    @property
    def own_models(self) -> list[str]:
        """The models that the hub builds once a round has closed, and those compared with them."""
        team = self.ensemble and self.ensemble.partition("-")[0]
        is_hubs = team and self.comparator and team == self.comparator.partition("-")[0]
        names = contents.model_names(self.hub) if is_hubs else []
        others = (name for name in names if name.partition("-")[0] == team)
        return sorted(
            {self.comparator or AWAITED_BASELINE, *filter(None, [self.ensemble]), *others}
        )

    @property
    def candidate(self) -> str | None:
        return self.ensemble if self.sample.can_test and self.ensemble != self.comparator else None


def choose(
    hub: Hub, target: str | None, form: str | None, season: str | None, now: datetime
) -> Chosen:
    today = now.astimezone(zone_named(hub.admin.timezone)).date()
    asks, form = _asks_for(hub, target, form, season, today)
    seasons = [Timetable(one, form, today) for one in seasons_of(asks)]
    # Categories that are dates, as of the peak week, belong to one season alone.
    seasons = [one for one in seasons if _has_its_categories(one)] or seasons
    times = seasons[_place([one.whole for one in seasons], season, today)]
    where = {name: str(one[0]) for name, one in times.ask.other_ids.items() if one[1:]}
    sources, unread = contents.sources(hub, times.ask, where)
    if not (season or times.is_prospective):
        served = (one for one in reversed(seasons) if _best_source(one, sources))
        times = next(served, times)
    _require_plannable(times)
    source, series = _best_source(times, sources), times.season.locations
    if source and not times.is_prospective:
        held = set(times.held(source)["series"])
        series = [code for code in series if code in held]
    return Chosen(
        hub,
        times,
        [one.whole for one in seasons if one is not times],
        where,
        source,
        unread,
        series,
        times.cutoffs(source, today),
        sample_for(times, len(series)),
        *_models(hub, times),
    )


def _asks_for(
    hub: Hub, target: str | None, form: str | None, season: str | None, today: date
) -> tuple[list[Ask], str]:
    """Return every round of one target and output type."""
    forms = [form] if form else SCORED_TYPES
    asks = [one for one in hub.asks if not one.task.output_type.keys().isdisjoint(forms)]
    if not asks or forms[0] not in SCORED_TYPES:
        offered = (
            name for name in SCORED_TYPES for one in hub.asks if name in one.task.output_type
        )
        raise InvalidInput(
            f"The hub has no {form or 'forecast'} output that a study can score.",
            dict.fromkeys(offered),
        )
    if target is None:
        seasons = seasons_of(asks)
        own = seasons[_place(seasons, season, today)].asks
        usual = [one for one in own if one.leads and "quantile" in one.task.output_type]
        if len({one.target for one in usual or own}) > 1:
            raise _which_target("The hub has several targets.", own)
        target = (usual or own)[0].target
    own = [one for one in asks if one.target == target]
    if not own:
        wanted = f"{form} forecasts" if form else "forecasts"
        raise _which_target(f"The hub has no {wanted} of {target!r}. It has forecasts of:", asks)
    seasons = seasons_of(own)
    offered_now = seasons[_place(seasons, season, today)].asks
    form = next(name for name in forms if any(name in one.task.output_type for one in offered_now))
    return [one for one in own if form in one.task.output_type], form


def _which_target(message: str, asks: Sequence[Ask]) -> InvalidInput:
    names = dict.fromkeys(repr(one.target) for one in asks if one.target)
    return InvalidInput(message, names, hint="choose one of these with --target")


def _place(seasons: Sequence[Season], wanted: str | None, today: date) -> int:
    """Return which season is meant: by default the one under way or next, or else the last."""
    if wanted is None:
        coming = (n for n, one in enumerate(seasons) if one.last >= today)
        return next(coming, len(seasons) - 1)
    year = re.fullmatch(r"([0-9]{4})([-/][0-9]{2}|[-/][0-9]{4})?", wanted)
    places = [
        place
        for place, one in enumerate(seasons)
        if (one.first.year == int(year[1]) if year else str(one.first) <= wanted <= str(one.last))
    ]
    if len(places) != 1:
        raise InvalidInput(
            f"{wanted!r} is not one season of this target. Its seasons are:",
            map(str, seasons),
            hint="give --season the year in which one starts, or a date within it",
        )
    return places[0]


def _has_its_categories(times: Timetable) -> bool:
    dates = times.category_dates
    return not dates or (min(dates) <= times.whole.last and times.whole.first <= max(dates))


def _require_plannable(times: Timetable) -> None:
    ask, season = times.ask, times.season
    if ask.leads:
        unit_of(ask)
    if (ask.leads and not times.leads) or (ask.locations and not season.locations):
        raise InvalidInput(
            f"The rounds of {season} share no location, or no horizon of zero or more."
        )
    given = ask.task.output_type[times.form]
    if times.form == "sample" and not given.output_type_id_params:
        raise InvalidInput("The hub does not say how many samples a prediction may have.")
    if times.form in ("quantile", "pmf", "cdf") and not times.output_ids:
        raise InvalidInput(f"The hub lists no output_type_id for its {times.form} forecasts.")


def _best_source(times: Timetable, sources: Sequence[Source]) -> Source | None:
    """Prefer the data that has most of a past season, and for a coming one the freshest."""
    if times.is_prospective:
        # Only oracle output has categories, or a season's outcome, whatever is fresher.
        if times.season_end or times.form == "pmf":
            sources = [one for one in sources if one.name.startswith("oracle") or len(one.keys)]
        return max(sources, key=lambda one: str(one.keys["time"].max() or ""), default=None)
    holding = (one for one in sources if len(times.held(one)))
    return max(holding, key=lambda one: len(times.held(one)), default=None)


def _models(hub: Hub, times: Timetable) -> tuple[str | None, str | None]:
    """Return the model to compare with, and the hub's ensemble, among those with this target."""
    names = sorted(contents.model_names(hub), key=len)
    baselines = [name for name in names if _BASELINE.search(name)]
    baselines.sort(key=lambda name: not name.lower().endswith("baseline"))
    # Teams have ensembles too. The hub's own shares its team's name with the baseline.
    teams = {"hub", "ensemble", *(name.lower().partition("-")[0] for name in baselines)}
    ensembles = [name for name in names if _ENSEMBLE.search(name)]
    ours = [name for name in ensembles if name.lower().partition("-")[0] in teams]
    ensembles = ours or (ensembles if len(ensembles) == 1 else [])

    def first_giving(models: Sequence[str]) -> str | None:
        asked = times.ask.target, times.form, times.origins
        return next((name for name in models if contents.gives(hub, name, *asked)), None)

    baseline, ensemble = first_giving(baselines), first_giving(ensembles)
    if times.is_prospective or not (baseline or ensemble):
        # A model that has not given this target yet may still do so.
        baseline = baseline or next(iter(baselines), None)
        ensemble = ensemble or next(iter(ensembles), None)
    return baseline or ensemble or first_giving(names), ensemble
