"""Holding the data that a reviewer supplies to what the authors pinned."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from foreseal.registered.files import Located, digests_of, files_at
from foreseal.registered.listings import Listings, remade_listing
from foreseal.study.aliases import alias, listed_paths, members, unaliased
from foreseal.study.artifacts import Digests
from foreseal.study.names import fixed_part
from foreseal.tables.folders import is_partition
from foreseal.words import count, listed


@dataclass
class Supplied:
    """What became of each file that the reviewer gave."""

    paths: Located = field(default_factory=dict)
    """The pinned ones, by digest."""
    listings: Listings = field(default_factory=dict)
    """The pinned ones that follow from those."""
    problems: list[str] = field(default_factory=list)
    unused: int = 0
    """Files of a folder that are neither pinned nor named like a pinned one."""


def compare_supplied(
    given: Sequence[Path], pins: Sequence[Digests], outputs: Sequence[Digests]
) -> Supplied:
    """Find the pinned files among those given, and name each that differs from its pin.

    No replay needs the listings among the `outputs` of runs.
    """
    every = [*pins, *outputs]
    pinned = {digest for files in every for digest in files.values()}
    by_name = {_own_name(name): d for files in every for name, d in unaliased(files).items()}
    supplied = Supplied()
    everything: Digests = {}
    for path in given:
        files = files_at([path])
        digests = digests_of(files)
        everything |= {files[name]: digest for name, digest in digests.items()}
        supplied.paths |= {
            digest: files[name] for name, digest in digests.items() if digest in pinned
        }
        others = {name: digest for name, digest in digests.items() if digest not in pinned}
        namesakes = [name for name in others if _own_name(name) in by_name]
        supplied.problems += [
            f"{files[name]} differs from the pinned {_own_name(name)} (pinned "
            f"{by_name[_own_name(name)][:12]}, given {others[name][:12]})"
            for name in namesakes
        ]
        if len(others) == len(digests) and not namesakes:
            what = "holds none" if path.is_dir() else "differs from every one"
            supplied.problems.append(f"{path} {what} of the files that the study pins")
        supplied.unused += len(others) - len(namesakes)
    _compare_folders(supplied, pins, everything)
    return supplied


def _compare_folders(supplied: Supplied, pins: Sequence[Digests], given: Digests) -> None:
    """Find the listings that follow from the files given by path, and say why others do not."""
    folders = {(path, files[alias(path)]): files for files in pins for path in listed_paths(files)}
    explained = {digest for files in pins for digest in unaliased(files).values()}
    doubtful = []
    for (path, digest), files in folders.items():
        if listing := _remade(files, path, given):
            supplied.listings[digest] = listing
            explained.update(members(files, path))
        else:
            doubtful.append((path, members(files, path)))
    strays = [file for file, digest in given.items() if digest not in supplied.paths]
    misfits = (_misfit(path, wanted, given, explained, strays) for path, wanted in doubtful)
    supplied.problems += dict.fromkeys(problem for found in misfits for problem in found)


def _remade(pins: Digests, path: str, given: Digests) -> bytes | None:
    """Make a listing again from files given by path. Their folder may be called anything."""
    wanted, top = members(pins, path), fixed_part(path)
    known, by_folder, below = set(wanted), defaultdict(list), defaultdict(list)
    for file in (file for file, digest in given.items() if digest in known):
        folder, name = os.path.split(file)
        by_folder[folder].append((name, file))
    for folder in by_folder:
        whole = Path(os.path.abspath(folder))  # noqa: PTH100
        for root in (whole, *whole.parents):
            below[root].append((PurePosixPath(top, *whole.parts[len(root.parts) :]), folder))
    for folders in below.values():
        if sum(len(by_folder[folder]) for _, folder in folders) >= len(wanted):
            files = {
                unicodedata.normalize("NFC", f"{place}/{name}".removeprefix("./")): file
                for place, folder in folders
                for name, file in by_folder[folder]
            }
            digests = {name: given[file] for name, file in files.items()}
            if listing := remade_listing(pins, path, files, digests):
                return listing
    return None


def _misfit(
    path: str, wanted: list[str], given: Digests, explained: set[str], strays: list[str]
) -> Iterator[str]:
    """Say how the files given differ from a pinned folder, unless they are just not all of it."""
    # A file that fits one pin may be in another version's folder too, under another name.
    known = set(wanted) - explained
    found = [file for file, digest in given.items() if digest in known]
    lacking = (Counter(wanted) - Counter(given.values())).total()
    if found and not lacking:
        yield f"the files given for {path} have the pinned bytes, but other names or folders"
    elif lacking and (found or explained.isdisjoint(wanted)):
        kinds, folder = {Path(file).suffix for file in found}, Path(fixed_part(path)).name
        alike = (f for f in map(Path, strays) if f.suffix in kinds or folder in f.parts[:-1])
        if changed := list(map(str, alike)):
            yield (
                f"{path} lacks {lacking:,} of its {count(len(wanted), 'pinned file')}, and these "
                f"differ from every one: {listed(changed, 10)}"
            )


def _own_name(name: str) -> str:
    """Return a file's name below its `key=value` folders, since all parts may have one name."""
    *folders, file = name.split("/")
    return "/".join([*filter(is_partition, folders), file])
