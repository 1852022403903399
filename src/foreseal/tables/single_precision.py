"""The decimal that a float32 prints as, found by arithmetic, which is quicker than printing it.

Take the finest power of ten that is wider than the gap between neighbouring floats. If a multiple
of it rounds to the float, no other does, and it is the shortest decimal. Otherwise the nearest
multiple of the next power is.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_CACHED = 1 << 14
_FRACTION_BITS = 23
_GAPS = 2.0 ** (np.arange(512) % 256 - 127 - _FRACTION_BITS)
"""The gap between floats, by their bits of sign and exponent."""
_PLACES = np.ceil(-np.log10(_GAPS)).astype(int) - 1
# With more places, a product of a float32 and its scale might not be exact in a float64.
_SCALES = np.array([10 ** int(n) if 0 <= n <= 11 else np.nan for n in _PLACES], float)


def printed_values(
    narrow: NDArray[np.float32], out: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Return each number as its shortest decimal would be read: 0.7, and not 0.699999988."""
    wide = np.empty(len(narrow)) if out is None else out
    with np.errstate(invalid="ignore"):
        for start in range(0, len(narrow), _CACHED):
            some, found = narrow[start : start + _CACHED], wide[start : start + _CACHED]
            exponents = some.view(np.uint32) >> np.uint32(_FRACTION_BITS)
            exact, scales = some.astype(np.float64), _SCALES.take(exponents, mode="wrap")
            _round(exact, scales, found)
            scales *= (found.astype(np.float32) != some) * np.uint8(9) + np.uint8(1)
            _round(exact, scales, found)
    if len(others := np.flatnonzero(np.isnan(wide))):
        wide[others] = rest = narrow[others]
        others = others[np.abs(rest) > 0]
        wide[others] = pl.Series(narrow[others]).cast(pl.String).cast(pl.Float64).to_numpy()
    return wide


def _round(
    numbers: NDArray[np.float64], scales: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    np.rint(np.multiply(numbers, scales, out=out), out=out)
    out /= scales
