"""A backend on any S3-compatible store that honours create-if-absent."""

import io
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, BinaryIO

from foreseal.errors import Failed, InvalidInput, Refused, missing_extra
from foreseal.store.canonical import digest_in, digest_of
from foreseal.store.hashing import hash_stream
from foreseal.store.s3_cache import ReadCache

try:
    import obstore
    from obstore.exceptions import AlreadyExistsError, BaseError
    from obstore.store import S3Store
except ImportError:
    raise missing_extra("s3", "A registry in a bucket") from None

_ADDRESS = re.compile(r"s3://([A-Za-z0-9._-]+)(?:/(.*))?")
_PROBE = ".create-if-absent"
_WHOLE = "whole:"
_CONNECTIONS = 16
_WORTH_A_LISTING = 16
_LISTING_SECONDS = 5
_SMALL_FILES = ("objects", "names", "forks")
_MISSES_BEFORE_ALL = 4
_UPLOADS = 4
_LARGEST_COPY = 64 << 20
_CREATE_TRIES = 5
_PART_BYTES = 8 << 20
_REQUEST_TIME = timedelta(minutes=2)

_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
# With none of these, obstore would ask the cloud's metadata address unbidden.
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)


class Bucket:
    """A prefix in a bucket. Without a folder for its cache, every read is of the store's bytes."""

    def __init__(self, url: str, cache: Path | None) -> None:
        self.location = url.rstrip("/")
        endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS)), "")
        self._store = _connect(self.location, endpoint)
        name = digest_of(os.fsencode(f"{endpoint} {self.location}"))[:32]
        self._cache = ReadCache(cache and cache / f"{name}.sqlite")
        self._misses: Counter[str] = Counter()
        self._listings: dict[str, tuple[float, dict[str, str]]] = {}
        self._probed = False

    def keys(self, folder: str) -> list[str]:
        tags = self._list(folder)
        self._listings[folder] = (time.monotonic(), tags)
        return list(tags)

    def exists(self, key: str) -> bool:
        with _failures(self.location), suppress(FileNotFoundError):
            self._store.head(key)
            return True
        return False

    def read(self, key: str) -> bytes:
        if (found := self._get(key)) is None:
            raise FileNotFoundError(f"{self.location}/{key}")
        return found[1]

    def read_many(self, keys: Sequence[str]) -> Iterable[bytes | None]:
        """A cached copy serves only while the store lists its key with the same ETag."""
        tags = self._current_tags(keys)
        found = self._cache.matching(tags) if tags else {}
        fetched = self._get_many([key for key in keys if key not in found])
        if tags and fetched:
            self._cache.keep(fetched)
        found |= {key: content for key, (_, content) in fetched.items()}
        return [found.get(key) for key in keys]

    def recall(self, key: str) -> bytes | None:
        """Read a file that is named by its digest, from a local copy if one has that digest."""
        if copy := self._true_copies([key]):
            return copy[key]
        folder, wanted = key.partition("/")[0], [key]
        self._misses[folder] += 1
        if folder in _SMALL_FILES and self._misses[folder] == _MISSES_BEFORE_ALL:
            # A command that has missed this many goes on to ask for the rest, one by one.
            others = self._list(folder).keys() - {key}
            wanted += others - self._true_copies(others).keys()
        fetched = self._get_many(wanted)
        self._cache.keep({k: copy for k, copy in fetched.items() if len(copy[1]) <= _LARGEST_COPY})
        return fetched[key][1] if key in fetched else None

    def read_as_of(self, key: str, head: str) -> bytes | None:
        """Read a file that changes only when the log does, once for each head of the log."""
        if (raw := self._cache.matching({key: head}).get(key)) is None:
            _, raw = self._get(key) or ("", b"")
            self._cache.keep({key: (head, raw)})
        return raw or None

    def upload(self, files: Mapping[str, Path]) -> None:
        """Store files under keys that name their digests, unless they are there and whole.

        The cache notes the ETag under which each was found whole, and none of its bytes.
        """
        listed = {k: tag for folder in _folders(files) for k, tag in self._list(folder).items()}
        known = self._cache.copies(_WHOLE + key for key in files)
        doubtful = [
            key
            for key in files
            if not listed.get(key) or known.get(_WHOLE + key) != (listed[key], b"")
        ]
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            there = [key for key in doubtful if key in listed]
            checked = zip(there, pool.map(self._is_whole, there), strict=True)
            tags = {key: listed[key] for key, whole in checked if whole}
        if absent := [key for key in doubtful if key not in tags]:
            self._before_writing()
            with ThreadPoolExecutor(_UPLOADS) as pool:
                written = pool.map(self._put, absent, [files[key] for key in absent])
                tags.update(zip(absent, written, strict=True))
        self._cache.keep({_WHOLE + key: (tag, b"") for key, tag in tags.items()})

    def open(self, key: str) -> BinaryIO:
        with _failures(self.location):
            reader = obstore.open_reader(self._store, key, buffer_size=_PART_BYTES)
        return io.BufferedReader(_Download(reader, self.location))

    def create(self, key: str, content: bytes) -> bool:
        self._before_writing()
        # Looking first keeps writers who have lost already out of the server's queue for the key.
        found, tries = self._get(key), 0
        while found is None:
            try:
                self._store.put(key, content, mode="create")
                return True
            except (BaseError, OSError) as error:
                found, tries = self._get(key), tries + 1
                if found is None and tries == _CREATE_TRIES:
                    raise _failure(self.location, error) from None
                time.sleep(0 if found else 0.05 * 2**tries)
        # A write may have landed and only its reply been lost. Every entry holds a nonce, so
        # equal bytes are our own.
        return found[1] == content

    def replace(self, key: str, content: bytes | Path) -> None:
        self._before_writing()
        self._put(key, content)

    def _put(self, key: str, content: bytes | Path) -> str:
        with _failures(self.location, OSError):
            reply = self._store.put(key, content, chunk_size=_PART_BYTES, max_concurrency=4)
        return (reply["e_tag"] or "").strip('"')

    def _is_whole(self, key: str) -> bool:
        with suppress(FileNotFoundError), self.open(key) as stream:
            return hash_stream(stream) == digest_in(key)
        return False

    def _true_copies(self, keys: Iterable[str]) -> dict[str, bytes]:
        copies = self._cache.copies(keys).items()
        return {key: raw for key, (_, raw) in copies if digest_of(raw) == digest_in(key)}

    def _get_many(self, keys: Sequence[str]) -> dict[str, tuple[str, bytes]]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            replies = zip(keys, pool.map(self._get, keys), strict=True)
            return {key: reply for key, reply in replies if reply}

    def _before_writing(self) -> None:
        self._listings.clear()
        if self._probed:
            return
        with _failures(self.location, OSError):
            try:
                for _ in range(2):
                    self._store.put(_PROBE, b"", mode="create")
            except AlreadyExistsError:
                self._probed = True
                return
        raise Refused(
            f"{self.location} ignores create-if-absent, so two writers could both open a plan.",
            hint="use a store that honours If-None-Match on writes",
        )

    def _get(self, key: str) -> tuple[str, bytes] | None:
        with _failures(self.location), suppress(FileNotFoundError):
            reply = self._store.get(key)
            return (reply.meta["e_tag"] or "").strip('"'), bytes(reply.bytes())
        return None

    def _list(self, folder: str) -> dict[str, str]:
        with _failures(self.location, OSError):
            items = self._store.list(folder).collect()
        # As on a disk, hidden names are left out; so are the empty markers of folders.
        return {
            item["path"]: (item["e_tag"] or "").strip('"')
            for item in items
            if "/." not in f"/{item['path']}" and (item["size"] or _names_a_file(item["path"]))
        }

    def _current_tags(self, keys: Sequence[str]) -> dict[str, str]:
        """A listing that `keys` has just made is used, once."""
        tags: dict[str, str] = {}
        for folder in _folders(keys):
            made, listing = self._listings.pop(folder, (None, {}))
            if made is not None and time.monotonic() - made < _LISTING_SECONDS:
                tags |= listing
            elif len(keys) >= _WORTH_A_LISTING:
                tags |= self._list(folder)
        return {key: tags[key] for key in keys if tags.get(key)}


class _Download(io.RawIOBase):
    def __init__(self, reader: Any, location: str) -> None:
        self._reader, self._location = reader, location

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _failures(self._location, OSError):
            chunk = memoryview(self._reader.read(len(buffer)))
        buffer[: len(chunk)] = chunk
        return len(chunk)


def _folders(keys: Iterable[str]) -> set[str]:
    return {key.partition("/")[0] for key in keys if "/" in key}


def _names_a_file(key: str) -> bool:
    return re.search(r"(\.[a-z]+|[0-9a-f]{64})$", key) is not None


def _connect(url: str, endpoint: str) -> S3Store:
    address = _ADDRESS.fullmatch(url)
    if address is None:
        raise InvalidInput(f"{url} is not an address such as s3://bucket/prefix.")
    if endpoint and not re.fullmatch(r"https?://[!-~]+", endpoint):
        raise InvalidInput(f"The S3 endpoint {endpoint!r} is not an http or https address.")
    anonymous = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() == "true"
    if not anonymous and not any(all(map(os.environ.get, names)) for names in _CREDENTIALS):
        raise InvalidInput(
            f"No credentials are set for {url}.",
            hint="set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_SKIP_SIGNATURE=true to read a public bucket",
        )
    try:
        return S3Store(
            address[1],
            prefix=address[2] or None,
            client_options={"allow_http": endpoint.startswith("http:"), "timeout": _REQUEST_TIME},
            retry_config={"max_retries": 5},
        )
    except (BaseError, ValueError) as error:
        raise InvalidInput(f"{url} cannot be used.", str(error).splitlines()[:1]) from None


@contextmanager
def _failures(location: str, *also: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (BaseError, *also)
    try:
        yield
    except caught as error:
        raise _failure(location, error) from None


def _failure(location: str, error: Exception) -> Failed:
    return Failed(
        f"The store at {location} failed.",
        [str(error).partition("\n\nDebug source")[0][:600]],
        hint="check AWS_ENDPOINT_URL, the keys, and that the bucket exists; then try again",
    )
