"""How many bits a column's cells hold, and when agreement between cells is beyond chance.

Each estimate is the shortest of a few plain descriptions, so whatever is constant, counted, sorted
or repeated holds next to nothing. docs/reference/standing.md gives the reason for each constant.
"""

from collections.abc import Callable
from math import e, log2
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foreseal.tables.fingerprints import TEXT, Floats

Mask = NDArray[np.bool_]
Places = NDArray[np.int64]

SUSPICIOUS = 24
"""Independent data agrees on this many bits once in 17 million times."""
CONCLUSIVE = 64
"""Measurements that have three quarters of their bits in common agree once in 65,000 times."""
NEARLY_ALL = 0.9
"""A copy with corrections avoids this share of the disagreements that chance would bring."""
SUBSTANTIAL = 0.2
"""The share of the compared rows that must agree, where the rest do not."""
FINE = 10
"""The bits in a cell from which even closely correlated measurements seldom come out equal."""
_NEVER_SHARED = 1 / 4
"""The share of a cell's bits that even closely correlated measurements draw for themselves."""
_BEYOND_LABELS = 4
"""With fewer bits in a cell, two good models or raters may agree far more often than that."""
_MOST_IN_A_CELL = 16
"""Further digits may only spell a ratio or a converted unit."""
_POWERS = 10.0 ** np.arange(24)[:, None]


def information(cells: Floats) -> float:
    """Estimate the bits that it takes to write down these cells, in this order."""
    cells = cells[~np.isnan(cells)]
    starts = run_starts(cells)
    if len(starts) < 2:
        return 0.0
    if period := _period(cells):
        return information(cells[:period])
    if cells.max() >= TEXT:
        is_sorted = len(np.unique(cells[starts])) == len(starts) < NEARLY_ALL * len(cells)
        bits = 0.0 if is_sorted else _unordered(cells)
    else:
        steps = np.rint(cells / max(resolution(cells), float(np.ptp(cells)) * 1e-7))
        bits = min(_unordered(steps), _unordered(np.diff(steps)))
    if 2 * len(starts) < len(cells):
        # Events and the quiet between them take turns, each with lengths of its own.
        lengths = np.diff(starts).astype(float)
        turns = information(lengths[::2]) + information(lengths[1::2])
        bits = min(bits, information(cells[starts]) + turns)
    return bits


def _unordered(cells: Floats) -> float:
    counts = np.unique(cells, return_counts=True)[1]
    bits = float(counts @ np.log2(len(cells) / counts))
    singles = int((counts == 1).sum())
    if 2 * singles > len(cells):
        # Values that seldom repeat could have been any others within their spread.
        spread = float(np.median(np.abs(cells - np.median(cells))))
        bits = max(bits, singles * min(_MOST_IN_A_CELL, log2(1 + 2 * spread)))
    return bits


def _period(cells: Floats) -> int | None:
    """Return the length of the stretch that the cells repeat at least twice, if there is one."""
    content = cells.tobytes()
    period, rest = divmod(content.find(content[: 8 * ((len(cells) + 1) // 2)], 8), 8)
    return period if period > 0 and not rest and (cells[period:] == cells[:-period]).all() else None


def run_starts(cells: NDArray[Any]) -> Places:
    """Return the places of the cells that differ from the one before, and of the first."""
    return np.flatnonzero(np.append(len(cells) > 0, cells[1:] != cells[:-1]))


def resolution(numbers: Floats) -> float:
    """Return the power of ten, at most 1, to which the numbers were rounded."""
    numbers = numbers[numbers != 0]
    scaled = np.abs(numbers[:: len(numbers) // 64 + 1]) * _POWERS
    is_whole = (np.abs(scaled - np.rint(scaled)) <= scaled * 1e-12).all(axis=1)
    return 10.0 ** -int((~is_whole).sum())


def distinct_share(cells: NDArray[Any]) -> float:
    return len(run_starts(np.sort(cells))) / max(1, len(cells))


def beyond_chance(
    agrees: Mask, cells: NDArray[Any], bits_in: Callable[[Places], float], searched: float = 0
) -> Places | None:
    """Return the places that show paired cells to be copies, or None if correlation could do it.

    `cells` are those of one side. `searched` is the bits that it took to choose this pairing.
    """
    agreed = np.flatnonzero(agrees)
    total, wrong = len(agrees), len(agrees) - len(agreed)
    if len(agreed) < max(2, SUBSTANTIAL * total):
        return None
    held = bits_in(agreed)
    bits = held - searched
    if not wrong:
        return agreed if bits >= SUSPICIOUS else None

    # Saying which cells are the exceptions takes bits too.
    fewer = min(wrong, len(agreed))
    bits -= fewer * log2(e * total / fewer)
    shares = np.unique(cells, return_counts=True)[1] / total
    if wrong <= (1 - NEARLY_ALL) * total * (1 - shares @ shares) and bits >= SUSPICIOUS:
        return agreed
    # Beyond a handful of labels, the more a cell holds, the fewer agree by correlation alone.
    in_a_cell = held / len(agreed)
    is_too_many = len(agreed) / total >= 2 ** (-in_a_cell * _NEVER_SHARED)
    if in_a_cell >= _BEYOND_LABELS and is_too_many and bits >= SUSPICIOUS:
        return agreed

    # The longest of many stretches is long by chance, so it needs twice the evidence.
    edges = np.concatenate([[-1], np.flatnonzero(~agrees), [total]])
    longest = int(np.diff(edges).argmax())
    stretch = np.arange(edges[longest] + 1, edges[longest + 1])
    if len(stretch) >= SUBSTANTIAL * total and bits_in(stretch) - searched >= 2 * CONCLUSIVE:
        return stretch
    return None


def unkeyed_bits(found: int, tried: int, among: NDArray[Any]) -> float:
    """Return the evidence in finding `found` of `tried` distinct rows among others, with no key.

    Fresh rows repeat known ones as often as those repeat each other, as Good and Turing showed.
    """
    counts = np.unique(among, return_counts=True)[1]
    copies = counts.min()  # A table may have been written out more than once.
    singles = int((counts == copies).sum()) if len(counts) >= 20 or copies == 1 else 0
    chance = 1 - singles / (counts.sum() / copies + 1)
    # Another sample may lie where rows are denser, so chance is given a margin.
    chance = min(4 * chance, (1 + chance) / 2)
    share = found / max(1, tried)
    if share <= chance:
        return 0.0
    missed = (tried - found) * log2((1 - share) / (1 - chance)) if found < tried else 0.0
    return found * log2(share / chance) + missed
