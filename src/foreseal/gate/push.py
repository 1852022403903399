"""`run --push`: the opening reaches git's remote before any outcome is handed over.

Clones cannot see each other's logs, and a CI job forgets its own. The remote's branch takes only
one of two racing pushes, so it serves as the lock that a shared folder or bucket has built in.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from foreseal.errors import Failed, InvalidInput, Mismatch, Refused
from foreseal.gate.session import Session
from foreseal.store.git import git, may_be_in_git
from foreseal.store.log import entry_key
from foreseal.store.names import name_key
from foreseal.store.registry import EVIDENCE, HEAD, WHEREABOUTS, file_key, object_key, signature_key

_OWN_FILES = (*EVIDENCE, WHEREABOUTS, HEAD, ".gitattributes", ".gitignore")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_PULL = (
    "`git pull --no-rebase`; if that stops at the registry, `foreseal reconcile` and `git commit`"
)
_OUTSIDE_CI = (
    "take this step outside CI, and push the registry; a job may be handed what the log records"
)


class PushRejected(Refused):
    """An opening was logged but not pushed, so nothing was handed over.

    Its name is part of the format, since a failure's ending follows from it.
    """


class Push:
    """The commits and pushes of one opening. Making it finds what would stop them."""

    def __init__(self, session: Session, study: str, *, wanted: bool) -> None:
        self._session, self._study = session, study
        self._branch: _Branch | None = None
        self._opened = False
        if wanted:
            self._branch = _ready_branch(session)
        else:
            refuse_unpushed(session, f"foreseal run {study} --push")

    def opening(self) -> None:
        """Push the opening that was just logged, or raise `PushRejected`."""
        if (branch := self._branch) is None:
            return
        try:
            branch.commit(f"Open the outcomes of {self._study}")
            branch.push("HEAD")
        except Failed as error:
            raise PushRejected(
                f"The opening did not reach {branch}, so no outcome was handed over, and nothing "
                "is spent. If the push was rejected, someone else pushed first.",
                error.message.splitlines(),
                hint=f"{_PULL}. Then run again, unless `foreseal status` shows that they ran it",
            ) from None
        self._opened = True

    def ending(self) -> None:
        """Push the result or the failure. It is in the log already, so this only ever warns."""
        if (branch := self._branch) is None:
            return
        try:
            branch.commit(f"Record how the opening of {self._study} ended")
            if self._opened:
                branch.push_beside_others()
        except Failed as error:
            if self._opened:
                self._session.notify(
                    f"The end of this run did not reach {branch}: {error.message}\n"
                    f"Nothing is lost while you keep {branch.folder}, which holds it. Commit that "
                    f"folder if need be; {_PULL}; then `git push`."
                )


@dataclass(frozen=True)
class _Branch:
    """The remote branch that a registry's folder is pushed to."""

    folder: Path
    remote: str
    ref: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.ref.removeprefix('refs/heads/')}"

    def commit(self, message: str) -> None:
        """Commit the registry's files alone. Whatever else is staged stays staged."""
        present = [name for name in _OWN_FILES if (self.folder / name).exists()]
        git(self.folder, "add", "--force", "--", *present)
        if changed := [name for name in present if self._is_staged(name)]:
            git(self.folder, "commit", "--only", "--message", message, "--", *changed)

    def push(self, commit: str) -> None:
        try:
            git(self.folder, "push", "--no-follow-tags", self.remote, f"{commit}:{self.ref}")
        except Failed:
            # The push may have landed, and only its reply been lost.
            if not self._holds(commit):
                raise

    def push_beside_others(self) -> None:
        """Push HEAD, merged with what others pushed meanwhile unless that conflicts.

        A CI job's folder is about to be deleted, so an unrelated commit must not strand a result.
        The merge is made outside the work tree, which `git pull` then brings up to it.
        """
        try:
            self.push("HEAD")
        except Failed:
            theirs = self._fetch()
            merging = ("merge-tree", "--write-tree", theirs, "HEAD")
            # Git refuses to merge two logs that have both grown, by the registry's attributes.
            if not (tree := _ask(self.folder, *merging)):
                raise
            parents = ("-p", theirs, "-p", "HEAD")
            merge = git(self.folder, "commit-tree", *parents, "-m", "Merge a run's end", tree)
            self.push(merge.decode().strip())

    def _is_staged(self, name: str) -> bool:
        return bool(git(self.folder, "diff", "--cached", "--name-only", "--", name))

    def _fetch(self) -> str:
        git(self.folder, "fetch", "--no-tags", self.remote, self.ref)
        return _ask(self.folder, "rev-parse", "FETCH_HEAD")

    def _holds(self, commit: str) -> bool:
        with suppress(Failed):
            git(self.folder, "merge-base", "--is-ancestor", commit, self._fetch())
            return True
        return False


def _ask(folder: Path, *arguments: str) -> str:
    """Return git's answer, which is empty if it has none."""
    return os.fsdecode(git(folder, *arguments, may_fail=True)).strip()


# Without --push


def _under_ci() -> bool:
    return os.environ.get("CI", "").strip().lower() not in ("", "0", "false")


def refuse_unpushed(session: Session, hint: str = _OUTSIDE_CI) -> None:
    """Refuse to log a release in a CI job's checkout, where the record would die with the job."""
    if (folder := session.folder) is None or not _under_ci():
        return
    if not may_be_in_git(folder):
        return
    try:
        shared = git(folder, "ls-files", "--", HEAD, "log") and git(folder, "remote")
    except Failed as error:
        raise Refused(
            "Under CI, git must say whether the registry is shared, and it cannot:",
            error.message.splitlines(),
            hint="make `git status` work in this checkout",
        ) from None
    if shared:
        raise Refused(
            "Under CI, an opening must be pushed, or the next checkout would not know of it.",
            hint=hint,
        )


# With it


def _ready_branch(session: Session) -> _Branch:
    """Return the branch to push to, once nothing that can be known now would stop the push."""
    if (folder := session.folder) is None:
        raise InvalidInput("--push is for a registry in git. A bucket is shared already.")
    try:
        git(folder, "rev-parse", "--show-toplevel")
    except Failed as error:
        raise Refused("--push needs the registry in a git work tree.", [error.message]) from None
    branch = _upstream(folder)
    _require_committable(folder)
    _require_visible(folder, session.history().log.length)
    _require_pushable(branch)
    unpushed = _ask(folder, "diff", "--name-only", "@{upstream}...HEAD", "--", ":/", ":(exclude).")
    if unpushed:
        session.notify(f"Your earlier commits that {branch} lacks will be pushed too.")
    return branch


def _upstream(folder: Path) -> _Branch:
    if not _ask(folder, "remote"):
        raise Refused(
            "--push needs a remote, and this repository has none.",
            hint="`git remote add origin URL`, then `git push -u origin HEAD`",
        )
    if not (name := _ask(folder, "symbolic-ref", "--short", "HEAD")):
        raise Refused(
            "--push needs a branch, and git's HEAD is detached, as in many CI checkouts.",
            hint="check out the branch that holds the registry: git switch BRANCH",
        )
    remote, ref = (_ask(folder, "config", f"branch.{name}.{key}") for key in ("remote", "merge"))
    if remote in ("", ".") or not ref:
        raise Refused(
            f"The branch {name} has no upstream on a remote to push to.",
            hint="git push -u origin HEAD",
        )
    return _Branch(folder, remote, ref)


def _require_committable(folder: Path) -> None:
    if not all(_ask(folder, "var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")):
        raise Refused(
            "Git has no identity to commit the opening under.",
            hint="`git config user.name NAME`, and `git config user.email ADDRESS`",
        )
    merging = any(_ask(folder, "rev-parse", "--verify", name) for name in _UNDER_WAY)
    if merging or _ask(folder, "ls-files", "--unmerged", "--", ":/"):
        raise Refused("A git merge is under way.", hint="finish it with `git commit`, or abort it")
    altered = ("diff", "--name-only", "--no-renames", "--diff-filter=MD", "HEAD", "--", *EVIDENCE)
    if names := _ask(folder, *altered).splitlines():
        raise Mismatch(
            "A registry only grows, and these committed files were changed or removed:",
            names,
            hint="put them back with `git checkout HEAD -- PATH`",
        )


def _require_visible(folder: Path, length: int) -> None:
    """Refuse an ignore line that would keep entries out of the team's own commits."""
    keys = [HEAD, entry_key(length + 1)]
    keys += [key_of("0" * 64) for key_of in (object_key, file_key, name_key, signature_key)]
    if hidden := _ask(folder, "check-ignore", "--no-index", "--", *keys).splitlines():
        lines = _ask(folder, "check-ignore", "--no-index", "--verbose", "--", *hidden).splitlines()
        raise Refused(
            "Git ignores part of the registry, by these lines:",
            dict.fromkeys(line.partition("\t")[0] for line in lines),
            hint=f"remove them, or add `!{folder.name}/` and `!{folder.name}/**` after them",
        )


def _require_pushable(branch: _Branch) -> None:
    folder, remote = branch.folder, branch.remote
    try:
        theirs = git(folder, "ls-remote", remote, branch.ref).decode().split()[:1]
        if theirs and _ask(folder, "merge-base", theirs[0], "HEAD") != theirs[0]:
            raise Refused(
                f"{branch} has commits that this checkout lacks, which may hold an opening.",
                hint=_PULL,
            )
        git(folder, "push", "--dry-run", "--no-follow-tags", remote, f"HEAD:{branch.ref}")
    except Failed as error:
        raise Refused(
            f"Git cannot push to {branch}:",
            error.message.splitlines(),
            hint="make `git push` work in this checkout; a CI job needs the right to write",
        ) from None
