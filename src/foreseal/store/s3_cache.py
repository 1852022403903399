"""Local copies of a bucket's small files, each valid for one ETag."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path


class ReadCache:
    """It only saves time, so a damaged or unwritable cache acts as an empty one."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def matching(self, tags: Mapping[str, str]) -> dict[str, bytes]:
        """The copies whose ETag is the one given for their key."""
        found = {}
        with suppress(sqlite3.Error, OSError), self._database() as database:
            query = "SELECT content, crc FROM copies WHERE key = ? AND tag = ?"
            for key, tag in tags.items():
                row = database.execute(query, (key, tag)).fetchone()
                if row and zlib.crc32(row[0]) == row[1]:
                    found[key] = row[0]
        return found

    def keep(self, copies: Mapping[str, tuple[str, bytes]]) -> None:
        rows = [(key, tag, raw, zlib.crc32(raw)) for key, (tag, raw) in copies.items()]
        with suppress(sqlite3.Error, OSError), self._database() as database:
            database.executemany("REPLACE INTO copies VALUES (?, ?, ?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._file, timeout=1)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(
                "CREATE TABLE IF NOT EXISTS copies (key PRIMARY KEY, tag, content, crc)"
            )
            yield database
