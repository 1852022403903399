"""The listings that hold the names of aliased files: making them, finding them, making them again.

A listing follows from its files alone, so whoever holds those needs no copy of it.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from foreseal import limits
from foreseal.registered.files import Located
from foreseal.store.canonical import digest_of
from foreseal.store.registry import Registry, data_key
from foreseal.store.state import State
from foreseal.study.aliases import alias, listing_bytes, members
from foreseal.study.artifacts import Digests
from foreseal.study.names import covers, fixed_part, is_glob

Listings = dict[str, bytes]
"""By digest."""
_EMPTY = digest_of(b"")


def pin_names(
    files: Located, digests: Digests, declared: Sequence[str], given: Sequence[str] = ()
) -> tuple[Digests, Listings]:
    """Return the digests as a public record has them, and the listings among those.

    The paths that were `given` in another way serve for files that no `declared` one stands for.
    """
    pins: Digests = {}
    groups: dict[str, list[str]] = {}
    left = sorted(digests)
    for written in (declared, given, ["."]):
        own = set(written).intersection(left)
        found = {path: _under(path, left) for path in written if path not in own}
        pins |= {name: digests[name] for name in digests if name in own}
        groups |= {path: names for path, names in found.items() if names}
        placed = own.union(*found.values())
        left = [name for name in left if name not in placed]
    listings = {}
    for path, names in groups.items():
        ordered, listing = _listing(names, files, digests)
        pins[alias(path)] = digest = digest_of(listing)
        listings[digest] = listing
        pins |= {alias(path, number): digests[name] for number, name in enumerate(ordered, 1)}
    return pins, listings


def kept_listing(registry: Registry, state: State | None, digest: str) -> bytes | None:
    """Return a listing that this user keeps, or that was shared or bundled."""
    for holder in (*([state.mirror] if state else []), registry):
        (listing,) = holder.backend.read_many([data_key(digest)])
        if listing and digest_of(listing) == digest:
            return listing
    return None


def keep_listing(state: State, listing: bytes) -> None:
    state.mirror.store({data_key(digest_of(listing)): listing})


def remade_listing(pins: Digests, path: str, files: Located, digests: Digests) -> bytes | None:
    """Make a pinned listing again, if these files include all of its own under their names."""
    wanted, names = Counter(members(pins, path)), []
    # A folder may have grown since, and a later file with equal bytes mostly has a later name.
    for name in _under(path, sorted(files)):
        if wanted.get(digest := digests[name]):
            wanted[digest] -= 1
            names.append(name)
    with suppress(OSError):
        _, listing = _listing(names, files, digests)
        if digest_of(listing) == pins[alias(path)]:
            return listing
    return None


def _under(path: str, names: list[str]) -> list[str]:
    """Pick from sorted names those that a folder or a pattern stands for."""
    if (top := fixed_part(path)) != ".":
        # The character after the slash is the zero.
        names = names[bisect_left(names, f"{top}/") : bisect_left(names, f"{top}0")]
    return [name for name in names if covers(path, name)] if is_glob(path) else names


def _listing(names: Iterable[str], files: Located, digests: Digests) -> tuple[list[str], bytes]:
    """Order sorted names by their files' digests, which says nothing of them, and list them."""
    ordered = sorted(names, key=digests.__getitem__)
    start = b""
    # A salt from the data stops guesses at the names, and is the same for all who hold it.
    if first := next((name for name in ordered if digests[name] != _EMPTY), None):
        with Path(files[first]).open("rb") as stream:
            start = stream.read(limits.MIB)
    return ordered, listing_bytes(ordered, digest_of(b"salt:" + start))
