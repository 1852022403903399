"""The files that a name in a study file, or on the command line, stands for."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from foreseal import limits
from foreseal.errors import InvalidInput
from foreseal.store.folder import files_below
from foreseal.store.hashing import hash_files, read_small
from foreseal.store.receipts import is_head
from foreseal.store.registry import HEAD
from foreseal.store.state import state_folders_among
from foreseal.study.names import covers, fixed_part, is_glob, may_match_below
from foreseal.tables.folders import is_partition, is_side_file, refuse_pointers
from foreseal.words import listed

SEAL_SUFFIX = ".seal.json"

Located = dict[str, str]
"""Paths on this machine, by the name that an artifact gives them."""
Notify = Callable[[str], None]


@dataclass
class Listing:
    """What some names stand for."""

    found: Located = field(default_factory=dict)
    absent: Located = field(default_factory=dict)
    """The names that stand for no file."""
    passed_over: Located = field(default_factory=dict)
    """Hidden files, other programs' side files, and broken links."""

    def add_folder(self, folder: Path, name: str, glob: str | None = None) -> bool:
        """Add a folder's files, less registries and state folders, and tell if there were any."""
        prefix, root = "" if name == "." else f"{name}/", f"{folder}/"

        def named(file: str) -> str:
            return unicodedata.normalize("NFC", prefix + file)

        def enter(inner: str) -> bool:
            return glob is None or may_match_below(glob, named(inner))

        others: list[str] = []
        below = files_below(folder, is_side_file, enter, others)
        heads = (file for file in below if file.endswith(HEAD) and is_head(read_small(root + file)))
        ours = (*(head.removesuffix(HEAD) for head in heads), *state_folders_among(below))

        def located(files: list[str]) -> Located:
            kept = {named(file): root + file for file in sorted(files) if not file.startswith(ours)}
            return {n: path for n, path in kept.items() if covers(glob, n)} if glob else kept

        self.found |= (inside := located(below))
        self.passed_over |= located(others)
        return bool(inside)

    def checked(self, notify: Notify | None = None) -> Located:
        """Return the files, unless one is a pointer, and say what was passed over."""
        passed = {name: path for name, path in self.passed_over.items() if name not in self.found}
        links = {name: path for name, path in passed.items() if not Path(path).exists()}
        refuse_pointers(self.found | self.absent | links)
        if notify:
            say_passed_over(notify, [name for name in passed if not name.endswith("__pycache__")])
        return self.found


def say_passed_over(notify: Notify, names: Sequence[str]) -> None:
    if names:
        shown = (name if name.isprintable() else repr(name) for name in names)
        notify(f"Passed over, as holding no data: {listed(shown, 20)}.")


def list_files(study_file: Path, names: Iterable[str]) -> Listing:
    """List the files, folders and globs that a study file names. A name that exists is no glob."""
    listing = Listing()
    for name in names:
        path, own = on_disk(study_file.parent, name), Listing()
        if path.is_file():
            own.found[name] = str(path)
        else:
            if path.is_dir():
                own.add_folder(path, name)
            elif is_glob(name) and (top := on_disk(study_file.parent, fixed_part(name))).is_dir():
                own.add_folder(top, fixed_part(name), name)
            # Comments in the study file are not changes, even if its folder is pinned.
            own.found.pop(study_file.name, None)
        if not own.found:
            listing.absent[name] = str(path)
        for seal in [n for n in own.found if n.endswith(SEAL_SUFFIX) and not path.is_dir()]:
            own.add_folder(Path(sealed_folder(own.found[seal])), sealed_folder(seal))
        listing.found |= own.found
        listing.passed_over |= own.passed_over
        limits.require_within("The number of pinned files", len(listing.found), limits.PINNED_FILES)
    return listing


def locate(study_file: Path, names: Iterable[str], pinned: Collection[str] = ()) -> Located:
    """Return the files that these names stand for, with any `pinned` that would be passed over.

    Release 0.1.0 pinned most side files.
    """
    found = list_files(study_file, names).found
    for name in pinned:
        is_side = name not in found and any(map(is_side_file, name.split("/")))
        if is_side and (path := on_disk(study_file.parent, name)).is_file():
            found[name] = str(path)
    return found


def on_disk(folder: Path, name: str) -> Path:
    """Find a file by its portable name. One copied from macOS keeps its accents decomposed."""
    path, decomposed = folder / name, folder / unicodedata.normalize("NFD", name)
    return decomposed if decomposed != path and decomposed.exists() else path


def sealed_folder(statement: str) -> str:
    return f"{statement.removesuffix(SEAL_SUFFIX)}.sealed"


def files_at(paths: Iterable[Path], notify: Notify | None = None) -> Located:
    """List the files, and the folders' files, that a user names on the command line."""
    files: Located = {}
    for number, path in enumerate(paths, 1):
        found = files_as(path, _name_at(path), notify)
        files |= {f"{number}/{n}" if n in files else n: file for n, file in found.items()}
    return files


def names_at(paths: Iterable[Path]) -> list[str]:
    """Return each name that `files_at` may give to these paths themselves."""
    names = list(map(_name_at, paths))
    return [*names, *(f"{number}/{name}" for number, name in enumerate(names[1:], 2))]


def _name_at(path: Path) -> str:
    return "/".join([*_partitions_above(path), path.name or "."]).removesuffix("/.")


def files_as(path: Path, name: str, notify: Notify | None = None) -> Located:
    """List a file or a folder under another name."""
    listing = Listing()
    if path.is_dir():
        listing.add_folder(path, name.removesuffix("/."))
    else:
        (listing.found if path.exists() else listing.absent)[name] = str(path)
    if not listing.checked(notify):
        raise InvalidInput(f"{path} does not exist, or holds no files.")
    return listing.found


def _partitions_above(path: Path) -> list[str]:
    """Return the `key=value` folders that a relative path spells, or that lie just above a path."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    above = list(whole.parent.parts if path.name else whole.parts)
    spelled = 0 if path.is_absolute() else sum(part != ".." for part in path.parent.parts)
    outer, inner = above[: len(above) - spelled], above[len(above) - spelled :]
    return [*reversed([*takewhile(is_partition, reversed(outer))]), *filter(is_partition, inner)]


def digests_of(files: Located) -> dict[str, str]:
    return dict(zip(files, hash_files(list(files.values())), strict=True))


def as_paths(files: Mapping[str, str]) -> dict[str, Path]:
    return {name: Path(path) for name, path in files.items()}


def name_predictions(
    sources: Sequence[Any], notify: Notify | None = None, *, by_file: bool = False
) -> dict[str, Any]:
    """Name the files of these paths and globs, and these frames.

    With `by_file`, the caller refuses each pointer among them, so no file is opened for that.
    """
    from foreseal.tables.sources import is_beside

    named: dict[str, Any] = {}
    passed_over: list[str] = []
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | os.PathLike):
            named[f"frame {number}"] = source
            continue
        top, listing = _list_predictions(Path(os.path.expanduser(source)))  # noqa: PTH111
        (replace(listing, found={}) if by_file else listing).checked()
        if listing.absent:
            raise InvalidInput(f"{source} does not exist.")
        passed_over += listing.passed_over
        folders: dict[str, str] = {}
        for inner, path in listing.found.items():
            folder, _, own = inner.rpartition("/")
            if folder not in folders:
                folders[folder] = _with_its_folders(top / inner).removesuffix(own)
            name, file = folders[folder] + own, Path(path).absolute()
            named[name if named.get(name, file) == file else f"{number}/{name}"] = file
    if not named:
        raise InvalidInput("There are no files to submit.")
    if notify:
        beside = (name for name, source in named.items() if is_beside(name, source))
        say_passed_over(notify, [*passed_over, *beside])
    return named


def _list_predictions(path: Path) -> tuple[Path, Listing]:
    """Return a folder, and what a path or a glob stands for in it."""
    listing, top = Listing(), Path(fixed_part(path.as_posix()))
    if path.is_dir():
        listing.add_folder(path, ".")
        return path, listing
    if path.exists():
        listing.found[path.name] = str(path)
        return path.parent, listing
    if not (top.is_dir() and listing.add_folder(top, ".", path.relative_to(top).as_posix())):
        listing.absent[str(path)] = str(path)
    return top, listing


def _with_its_folders(file: Path) -> str:
    """Name a file with its `key=value` folders, and the nearest other, which may be its model's."""
    above = Path(os.path.abspath(file)).parent.parts[1:]  # noqa: PTH100
    nearest = [folder for folder in above if not is_partition(folder)][-1:]
    return "/".join([*nearest, *_partitions_above(file), file.name])
