"""A registry kept in git: reconciling a merge, the pre-commit hook, and what would spoil it."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from foreseal.errors import Failed, InvalidInput, Mismatch, Refused
from foreseal.gate.destinations import pinned_places
from foreseal.gate.session import Session
from foreseal.registered.artifacts import read_history
from foreseal.registered.plans import load_plan
from foreseal.registered.worktree import find_study_file
from foreseal.repair import pre_commit
from foreseal.store.folder import Folder, writing
from foreseal.store.git import git, ignore_lines, may_be_in_git
from foreseal.store.log import Entry, entry_key, fork_key
from foreseal.store.registry import EVIDENCE, HEAD, TIDIED, Registry
from foreseal.store.whitespace import CAUSE, is_tidied
from foreseal.study.history import History

_HOOK_MARK = "# Refuses a changed or removed foreseal log entry."
_IGNORED = "Git leaves part of the registry out of commits, by these ignore lines:"


def reconcile_merge(session: Session) -> list[Entry]:
    """Where git stopped at a conflict, keep this branch's chain and merge the other's into it."""
    # `verify` loads this module, and needs none of the gate's recognition.
    from foreseal.repair.merge import reconcile

    folder = _folder(session)
    # Git can leave the name of a finished rebase behind, so that one needs a conflict too.
    stopped = git(folder, "ls-files", "--unmerged")
    names = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD") if stopped else ("MERGE_HEAD",)
    other = next((n for n in names if git(folder, "rev-parse", "--verify", n, may_fail=True)), "")
    if not other:
        raise InvalidInput("No git merge or rebase is under way.", hint="name the other registry")
    with session.state.scratch() as scratch:
        ours, theirs = (_checkout(folder, name, scratch) for name in ("HEAD", other))
        ours_log, their_log = read_history(ours).log, read_history(theirs).log
        # Whatever could refuse goes first, while the work tree is as git left it.
        session.sign_as_usual(History(ours_log))
        _ = session.signer
        chain = {entry.key: entry.raw for entry in ours_log.entries if entry.branch == 0}
        registry = session.registry
        # Their entries are safe under forks/ before any leaves the numbered chain.
        only_theirs = [e for e in their_log.entries if e.digest not in ours_log.by_digest]
        registry.store({fork_key(entry.digest): entry.raw for entry in only_theirs})
        for key, raw in chain.items():
            if registry.find(key) != raw:
                registry.backend.replace(key, raw)
        for entry in reversed(only_theirs):
            beyond_ours = entry.branch == 0 and entry.key not in chain
            if beyond_ours and registry.find(entry.key) == entry.raw:
                (folder / entry.key).unlink()
        registry.mark_head(ours_log.head)
        added = reconcile(session, theirs)
    git(folder, "add", "--all", "--", ".")
    return added


# The hook's check


def check_staged(session: Session) -> None:
    """Refuse a commit that would drop, damage or leave out evidence."""
    folder = _folder(session)
    # Git removes a folder with its last file, and a branch may have no registry at all.
    place = next(path for path in (folder, *folder.parents) if path.is_dir())
    paths = [str((folder / part).relative_to(place)) for part in EVIDENCE]
    staged = {
        line.split("\t", 1)[1]: line.split()[1]
        for line in _listed(place, "ls-files", "--stage", "-z", "--", *paths)
    }
    entries = {blob for path, blob in staged.items() if path.startswith(("log/", "forks/"))}
    fresh, altered = set(staged), []
    for parent in ("HEAD", "MERGE_HEAD"):
        for line in _listed(place, "ls-tree", "-r", "-z", parent, "--", *paths, may_fail=True):
            path, blob = line.split("\t", 1)[1], line.split()[2]
            # A merge may move an entry between log/ and forks/, but never change it.
            moved = path.startswith(("log/", "forks/")) and blob in entries
            if staged.get(path) == blob:
                fresh.discard(path)
            elif not moved:
                altered.append((parent, path))
    if place != folder:
        _require_only_growth([f"{path} would be removed" for _, path in altered])
        return
    with session.state.scratch() as scratch:
        tree = git(folder, "write-tree").decode().strip()
        has_head = bool(git(folder, "ls-files", "--", HEAD))
        to_commit = (
            _checkout(folder, tree, scratch) if has_head else Registry(Folder(scratch / tree))
        )
        _require_unaltered(folder, to_commit, altered, scratch)
        if hidden := _ignore_lines(folder):
            raise Mismatch(_IGNORED, hidden, hint=_unignore(folder))
        if entries and not has_head:
            raise Mismatch(f"The registry's {HEAD} file is missing from the commit.")
        history = read_history(to_commit)
        content = [key for key in fresh if key.startswith(("objects/", "files/", "names/"))]
        if faults := to_commit.faults(sorted(content)):
            hint = "`foreseal recover`, and git add"
            raise Mismatch("These files would be committed damaged:", faults.values(), hint=hint)
        if pre_commit.is_running():
            _stop_fixers(session, to_commit, history)


def _require_unaltered(
    folder: Path, to_commit: Registry, altered: list[tuple[str, str]], scratch: Path
) -> None:
    """Refuse changes to committed files, except one that undoes a whitespace fixer's."""
    parents = {name: _checkout(folder, name, scratch) for name in {name for name, _ in altered}}
    problems, tidied = [], False
    for parent, key in altered:
        old, new = parents[parent].find(key), to_commit.find(key)
        if old is None or new is None or not is_tidied(new, old):
            problems.append(f"{key} would be {'removed' if new is None else 'changed'}")
        elif not (old == new + b"\n" if key.startswith("log/") else to_commit.holds(key)):
            problems.append(f"{key} would be changed in its whitespace, {CAUSE}")
            tidied = True
    _require_only_growth(problems, TIDIED if tidied else "")


def _require_only_growth(problems: list[str], hint: str = "") -> None:
    if problems:
        usual = "put them back with `git checkout HEAD -- PATH`, or `foreseal recover` and git add"
        raise Mismatch("A registry only grows.", problems, hint=hint or usual)


def _stop_fixers(session: Session, to_commit: Registry, history: History) -> None:
    """Fail the commit that a fixer is about to fail, while the files are still whole."""
    top = _top(_folder(session))
    if not (fixers := pre_commit.fixers(top)):
        return
    places = _exact_places(session, to_commit, history)
    staged = _listed(top, "diff", "--cached", "--name-only", "--diff-filter=d", "-z")
    problems = [
        f"{path}, by {fixer.name}"
        for path in staged
        if any(f"{path}/".startswith(f"{place}/") for place in places)
        for fixer in fixers
        if fixer.would_change(top, path)
    ]
    if problems:
        raise Refused(
            "Every byte of these files is pinned, and pre-commit would rewrite them:",
            problems,
            hint=_exclude(places),
        )


# What would spoil a commit


def warn_of_spoilers(session: Session) -> None:
    """Say if git would leave part of the registry out, or pre-commit would rewrite it."""
    folder = session.folder
    if not folder or not may_be_in_git(folder):
        return
    # The step itself has succeeded, and needs no git.
    with suppress(Failed):
        if hidden := _ignore_lines(folder):
            session.notify("\n".join([_IGNORED, *hidden, f"To commit it, {_unignore(folder)}."]))
        first = (folder / entry_key(1)).relative_to(top := _top(folder)).as_posix()
        if names := [fixer.name for fixer in pre_commit.fixers(top) if fixer.reaches(first)]:
            places = _exact_places(session, session.registry, session.history())
            session.notify(
                f"pre-commit's {' and '.join(names)} would rewrite the registry and pinned files.\n"
                f"Before you commit, {_exclude(places)}"
            )


def _ignore_lines(folder: Path) -> list[str]:
    """Return the lines, with their files, by which git leaves evidence out of commits."""
    ignored = ("ls-files", "--others", "--ignored", "--exclude-standard", "-z")
    paths = _listed(folder, *ignored, "--", HEAD, ".gitattributes", *EVIDENCE)
    evidence = (path for path in paths if "/." not in path)
    # One file stands for each folder, since a command line is short.
    samples = {path.partition("/")[0]: path for path in evidence}
    return ignore_lines(folder, samples.values()) if samples else []


def _unignore(folder: Path) -> str:
    if git(folder, "check-ignore", "--no-index", "--", str(folder), may_fail=True):
        return "narrow that line, or move the registry: git never looks inside an ignored folder"
    return "run `foreseal hook` or `foreseal recover`, which make its own .gitignore outrank others"


def _exact_places(session: Session, registry: Registry, history: History) -> list[str]:
    """Return the registry and what its plans pin, as paths from the top of the work tree."""
    paths = [folder := _folder(session)]
    for study in history.studies:
        with suppress(InvalidInput, Mismatch):
            plan = load_plan(registry, history.find(study))
            if study_file := find_study_file(session, history, plan.binding):
                # The study file is pinned by its meaning, so it may be tidied.
                paths += [p.resolve() for p in pinned_places(plan, study_file) if p != study_file]
    top = _top(folder)
    return [path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top)]


def _exclude(places: list[str]) -> str:
    return f"put this at the top of {pre_commit.CONFIG}: {pre_commit.exclude_line(places)}"


# Installing the hook


def install_hook(session: Session) -> Path:
    folder = _folder(session)
    registry = folder.relative_to(top := _top(folder)).as_posix()
    session.registry.outrank_ignore_lines()
    hook = (folder / _line(folder, "rev-parse", "--git-path", "hooks/pre-commit")).resolve()
    python = Path(sys.executable).as_posix()
    line = shlex.join([python, "-m", "foreseal", "hook", "--check", "--registry", registry])
    text = os.fsdecode(hook.read_bytes()) if hook.exists() else f"#!/bin/sh\n{_HOOK_MARK}\n"
    if pre_commit.HOOK_MARK in text:
        places = _exact_places(session, session.registry, session.history())
        raise Refused(
            "The pre-commit framework runs this repository's hooks, so none was installed.",
            [pre_commit.local_hook(registry)],
            hint=f"make that the first item under `repos:`, and {_exclude(places)}",
        )
    if _is_shared(top, hook):
        raise Refused(
            f"Other repositories or clones may use the hooks in {hook.parent}, as with a global "
            "core.hooksPath, so none was installed.",
            hint="give this one its own with `git config core.hooksPath .git/hooks`, which turns "
            f"the shared ones off here; or have your hook run this, in this repository: {line}",
        )
    if _HOOK_MARK not in text:
        raise Refused(f"{hook} exists already.", hint=f"add this line to it: {line}")
    # Other registries keep their lines; this one's is renewed, as Python may have moved.
    ending = f" --registry {shlex.quote(registry)} || exit"
    lines = [kept for kept in text.splitlines() if not kept.endswith(ending)]
    with writing(hook) as stream:
        stream.write(os.fsencode("\n".join([*lines, f"{line} || exit\n"])))
    hook.chmod(0o755)
    warn_of_spoilers(session)
    return hook


def _is_shared(top: Path, hook: Path) -> bool:
    """Whether a hook would serve more than this clone."""
    if hook.is_relative_to((top / _line(top, "rev-parse", "--git-common-dir")).resolve()):
        return False
    setting = git(top, "config", "--show-scope", "core.hooksPath", may_fail=True)
    if not setting.startswith((b"local", b"worktree")) or not hook.is_relative_to(top):
        return True
    return bool(git(top, "ls-files", "--", str(hook.parent)))


def _top(folder: Path) -> Path:
    return Path(_line(folder, "rev-parse", "--show-toplevel")).resolve()


def _line(folder: Path, *arguments: str) -> str:
    return os.fsdecode(git(folder, *arguments)).strip()


def _listed(folder: Path, *arguments: str, may_fail: bool = False) -> list[str]:
    """Return the items that git prints with `-z`."""
    return os.fsdecode(git(folder, *arguments, may_fail=may_fail)).split("\0")[:-1]


def _folder(session: Session) -> Path:
    if session.folder is None:
        raise InvalidInput("Only a registry in a folder can be kept in git.")
    return session.folder


def _checkout(folder: Path, revision: str, scratch: Path) -> Registry:
    """Unpack the registry as a revision holds it."""
    import zipfile

    if git(folder, "ls-tree", revision, "--", HEAD):
        archive = scratch / f"{revision}.zip"
        git(folder, "archive", "--format=zip", "-0", "-o", str(archive), revision, ":(exclude)data")
        with zipfile.ZipFile(archive) as files:
            files.extractall(scratch / revision)
    elif git(folder, "ls-tree", revision, "--", "log"):
        raise Mismatch(f"The registry's {HEAD} file is missing from the commit.")
    return Registry(Folder(scratch / revision))
