"""Volumes: a bundle holds each finished folder of the log as one file, with an entry on each line.

A zip costs as much for each member as checking an entry does. No entry holds a line end.
"""

import re
from collections.abc import Iterable

from foreseal.store.log import FOLDER_ENTRIES, Log, entry_key

_VOLUME = re.compile(r"log/([0-9]{5})\.jsonl")


def volume_count(log: Log) -> int:
    """Return how many folders come before the head's."""
    return log.length // FOLDER_ENTRIES


def in_volumes(log: Log) -> dict[str, list[bytes]]:
    """Return the keys of a bundled log's files, each with the pieces that make it up."""
    volumes: list[list[bytes]] = [[] for _ in range(volume_count(log))]
    loose = {}
    for entry in log.entries:
        number = entry.sequence // FOLDER_ENTRIES
        if entry.branch or number == len(volumes):
            loose[entry.key] = [entry.raw]
        else:
            volumes[number] += (entry.raw, b"\n")
    return {f"log/{number:05d}.jsonl": lines for number, lines in enumerate(volumes)} | loose


def sequences_in(key: str) -> range:
    """Return the numbers of the entries that a volume holds; none, for any other key."""
    if not (volume := _VOLUME.fullmatch(key)):
        return range(0)
    start = int(volume[1]) * FOLDER_ENTRIES
    return range(max(start, 1), start + FOLDER_ENTRIES)


def lines_in(keys: Iterable[str]) -> int:
    """Return how many entries the volumes among these files hold."""
    return sum(len(sequences_in(key)) for key in keys)


def split_volume(key: str, content: bytes) -> dict[str, bytes]:
    """Return a volume's entries by key. Surplus lines stay in the last, and so break the chain."""
    sequences = sequences_in(key)
    lines = content.removesuffix(b"\n").split(b"\n", len(sequences) - 1)
    return dict(zip(map(entry_key, sequences), lines, strict=False))
