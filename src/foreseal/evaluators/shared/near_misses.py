"""Naming the likely cause when given keys nearly meet the wanted ones.

numpy and polars are imported late, because `look` compares names without them.
"""

import re
from collections.abc import Iterable
from itertools import permutations
from typing import TYPE_CHECKING
from unicodedata import normalize

from foreseal.times import DAY, SECOND, from_micros, row_number

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

    Times = NDArray[np.int64]

UNITS = {
    "week": 7 * DAY,
    "day": DAY,
    "hour": DAY // 24,
    "minute": 60 * SECOND,
    "second": SECOND,
}
_SAMPLE = 2000


def loosely(name: str) -> str:
    """Return a name without what spreadsheets and typists change: case, spaces, zeros, a stop."""
    plain = " ".join(normalize("NFKC", name).casefold().split())
    return re.sub(r"^0+(?=[0-9])|(?<=[0-9])\.0$|\.$", "", plain)


def misspelled(wanted: Iterable[str], given: Iterable[str]) -> dict[str, str]:
    """Return each given name that is not wanted but nearly so, with the one that was meant."""
    wanted = set(wanted)
    if not (others := set(given) - wanted):
        return {}
    meant = {loosely(name): name for name in sorted(wanted)}
    return {name: meant[key] for name in sorted(others) if (key := loosely(name)) in meant}


def of_names(wanted: Iterable[str], given: Iterable[str]) -> str | None:
    """Return a sentence on why some wanted names are not given, if others nearly meet them."""
    wanted, given = set(wanted), set(given)
    if not (near := misspelled(wanted - given, given - wanted)):
        return None
    name, meant = next(iter(near.items()))
    more = f", and {len(near) - 1:,} more are as close" if len(near) > 1 else ""
    return f"{name!a} is given for {meant!a}, which differs by {_difference(name, meant)}{more}."


def _difference(name: str, meant: str) -> str:
    if name.casefold() == meant.casefold():
        return "letter case"
    if name.split() == meant.split():
        return "spaces"
    if name.lstrip("0") == meant.lstrip("0"):
        return "a leading zero (spreadsheets drop those from numbers)"
    if name.removesuffix(".0") == meant.removesuffix(".0"):
        return "'.0' (it was stored as a number)"
    return "spelling alone"


def of_horizons(wanted: Iterable[int], given: Iterable[int]) -> str | None:
    """Return a sentence on why wanted horizons, in microseconds, are not given, if a unit is."""
    wanted, given = set(wanted), set(given)
    missing, stray = wanted - given, given - wanted
    for (read, size), (meant, other) in permutations(UNITS.items(), 2):
        found = sorted(h for h in stray if h % size == 0 and h // size * other in missing)
        if found and (len(found) == len(stray) or not (wanted & given) - {0}):
            number = found[0] // size
            return (
                "Horizons seem to be in another unit:"
                f" {_amount(number, read)} is given for {_amount(number, meant)}."
            )
    return None


def _amount(number: float, unit: str) -> str:
    return f"{number:,.12g} {unit}{'' if number == 1 else 's'}"


def of_times(wanted: "pl.Series", given: "pl.Series") -> str | None:
    """Return a sentence on why some wanted times are not given, if others nearly meet them.

    Times that merely start earlier, end sooner, have gaps or are more frequent are no near miss.
    """
    want, have = _distinct(wanted), _distinct(given)
    # Row numbers have no zone, unit or order of day and month to get wrong.
    if not len(want) or not len(have) or row_number(from_micros(want[0])) is not None:
        return None
    missing, stray = want[~_among(want, have)], have[~_among(have, want)]
    if not len(missing) or not len(stray):
        return None
    return (
        _drift(want, have, missing, stray)
        or _other_unit(missing, stray)
        or _swapped(missing, stray)
        or _shift(want, have, missing, stray)
    )


def _drift(want: "Times", have: "Times", missing: "Times", stray: "Times") -> str | None:
    missing = _sample(missing)
    offsets = _offsets(missing, stray)
    close = abs(offsets) < min(SECOND, _spacing(want) / 10, _spacing(have) / 10)
    if not close.any():
        return None
    time, offset = missing[close][0], offsets[close][0]
    return (
        f"Times are off by up to {abs(offsets[close]).max() / 1000:g} ms, as when a spreadsheet"
        f" fills them down: {_example(time + offset, time)}."
    )


def _other_unit(missing: "Times", stray: "Times") -> str | None:
    stray = _sample(stray)
    for factor in (10**3, 10**6, 10**9):
        small = stray[abs(stray) < 2**62 // factor]
        for read, meant in ((small, small * factor), (stray, stray // factor)):
            # Zero is the same in every unit.
            if (found := _among(meant, missing) & (meant != 0)).any():
                return (
                    f"Times since 1970 seem to be read in a unit that is off by {factor:,} times:"
                    f" {_example(read[found][0], meant[found][0])}."
                )
    return None


def _swapped(missing: "Times", stray: "Times") -> str | None:
    # A stretch of earlier or later times holds some swapped dates by chance, but other days too.
    stray = _sample(stray)
    moments = stray.astype("datetime64[us]")
    years, months, days = (moments.astype(f"datetime64[{unit}]") for unit in "YMD")
    month, day = (months - years).astype("int64"), (days - months).astype("int64")
    dates = (years.astype("datetime64[M]") + day).astype("datetime64[D]") + month
    meant = (dates + (moments - days)).astype("int64")
    found = (day < 12) & _among(meant, missing)
    if 2 * found.sum() <= len(stray):
        return None
    return f"Day and month seem to be swapped: {_example(stray[found][0], meant[found][0])}."


def _shift(want: "Times", have: "Times", missing: "Times", stray: "Times") -> str | None:
    import numpy as np

    shift = int(have[0] - want[0])
    if len(want) == 1 or not np.array_equal(want + shift, have):
        offsets = _offsets(_sample(missing), stray)
        offsets = offsets[abs(offsets) < _spacing(want)]
        if not len(offsets):
            return None
        shifts, counts = np.unique(offsets, return_counts=True)
        shift = int(min(shifts[counts == counts.max()], key=abs))
        met = _sample(want[_among(want, have)])
        # Times that are more frequent, or that end just before, lie near some wanted ones anyway.
        is_finer = 2 * _among(met + shift, have).sum() > len(met) or (
            len(met) > 0 and 2 * _spacing(have) <= _spacing(want)
        )
        is_chance = counts.max() == 1 and min(len(missing), len(stray)) > 1
        # The neighbour of a lone gap lies whole steps away, or about a step where steps vary.
        is_gap = counts.max() == 1 and (
            (len(have) > 1 and shift % _spacing(have) == 0)
            or (len(met) > 0 and 2 * abs(shift) > _spacing(want))
        )
        if is_finer or is_chance or is_gap or 2 * counts.max() < len(offsets):
            return None
    unit = next((name for name, size in UNITS.items() if shift % size == 0), "second")
    amount = _amount(abs(shift) / UNITS[unit], unit)
    time = missing[_among(missing + shift, have)][0]
    zone = ", as in another time zone" if abs(shift) < DAY and shift % (900 * SECOND) == 0 else ""
    return (
        f"Times are {amount} {'later' if shift > 0 else 'earlier'} than expected{zone}:"
        f" {_example(time + shift, time)}."
    )


def _distinct(times: "pl.Series") -> "Times":
    if times.null_count() == len(times):
        times = times.clear().cast(int)
    else:
        times = times.drop_nulls().dt.epoch("us")
    return times.sort().unique(maintain_order=True).to_numpy()


def _among(times: "Times", ordered: "Times") -> "NDArray[np.bool_]":
    found: NDArray[np.bool_] = ordered.take(ordered.searchsorted(times), mode="clip") == times
    return found


def _sample(times: "Times") -> "Times":
    return times[:: len(times) // _SAMPLE + 1]


def _spacing(times: "Times") -> int:
    """Return the usual gap between times; a week if there is only one."""
    gaps = _sample(times[1:] - times[:-1])
    return int(sorted(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else 7 * DAY


def _offsets(times: "Times", ordered: "Times") -> "Times":
    """Return how far the nearest of `ordered` lies after each time."""
    import numpy as np

    places = ordered.searchsorted(times)
    before, after = (ordered.take(at, mode="clip") - times for at in (places - 1, places))
    return np.where(abs(before) <= abs(after), before, after)


def _example(given: int, wanted: int) -> str:
    import numpy as np

    def written(time: int) -> str:
        unit = "s" if time % SECOND == 0 else "ms" if time % 1000 == 0 else "us"
        return f"{np.datetime64(int(time), 'us').astype(f'datetime64[{unit}]')}Z"

    return f"{written(given)} is given for {written(wanted)}"
