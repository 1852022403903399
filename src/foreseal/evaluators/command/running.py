"""Running the analysis in its staged folder, and collecting what it leaves."""

import os
import stat
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from foreseal import limits
from foreseal.errors import InvalidInput, Mismatch
from foreseal.evaluators.command.disclosure import without_private_scores
from foreseal.evaluators.command.findings import findings_from
from foreseal.evaluators.command.reported import RESULT
from foreseal.evaluators.command.settings import CommandSettings
from foreseal.records import Json
from foreseal.sandbox.failures import CodeFailed
from foreseal.sandbox.pinned import PinnedFunction
from foreseal.sandbox.pinned_child import to_json
from foreseal.sandbox.process import UsersProcess
from foreseal.study.blind import What
from foreseal.study.contract import WHOLE_RESULT, Contract
from foreseal.study.findings import Findings
from foreseal.study.opened import OpenedPlan

Logs = Mapping[str, Path]


@dataclass(frozen=True)
class StagedPlan:
    """The opened plan as a pinned function receives it. Files are keyed as in the study file."""

    contract: Contract
    tests: tuple[str, ...]
    outcomes: Mapping[str, Path]
    inputs: Mapping[str, Path]


def run(opened: OpenedPlan) -> Findings:
    plan = _stage(opened)
    function = CommandSettings.of(opened.contract).protocol.function
    before = _files(opened.folder)
    try:
        record, logs = _call(opened, function, plan) if function else _start(opened)
        failure = None
    except CodeFailed as error:
        record, logs, failure = error.record, error.outputs, error

    outputs = dict(logs)
    for path in sorted(Path(path) for path, _ in _files(opened.folder).items() - before.items()):
        if path not in logs.values():
            name = os.fsencode(path.relative_to(opened.folder).as_posix()).decode(errors="replace")
            outputs[name if name == RESULT else f"files/{name}"] = path
    if failure:
        failure.outputs = outputs
        raise failure
    if RESULT not in outputs:
        raise CodeFailed(f"The command wrote no {RESULT}.", record, outputs, What.NO_RESULT)
    try:
        size = outputs[RESULT].stat().st_size
        limits.require_within(f"The size of {RESULT} in bytes", size, limits.DOCUMENT_BYTES)
        findings = findings_from(outputs[RESULT].read_bytes(), opened)
    except InvalidInput as error:
        raise CodeFailed(error.message, record, outputs, What.BAD_RESULT) from None
    if findings.disclosure:
        # result.json is public, so the scores that count as data stay only in the original.
        whole = outputs[WHOLE_RESULT] = outputs[RESULT]
        with tempfile.NamedTemporaryFile(dir=opened.folder, delete=False) as public:
            public.write(without_private_scores(whole.read_bytes(), findings))
        outputs[RESULT] = Path(public.name)
    return replace(findings, unreplayed=record, outputs=outputs)


def _stage(opened: OpenedPlan) -> StagedPlan:
    root = opened.folder.resolve()

    @cache
    def made(inner: str) -> Path | None:
        """Make a folder within the staged one, once for all its files."""
        if not (folder := root / inner).resolve().is_relative_to(root):
            return None
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def moved(files: Mapping[str, Path]) -> dict[str, Path]:
        staged = {}
        for name, source in files.items():
            inner, file = os.path.split(name)
            # A seal's statement, or a bundle, may come from anyone.
            if file in ("", ".", "..") or (folder := made(inner)) is None:
                raise Mismatch(f"The data's path {name!r} leads out of the staged folder.")
            staged[name] = target = folder / file
            os.replace(source, target)  # noqa: PTH105 (Path.replace parses the target again.)
        return staged

    data = opened.data[opened.analyses[0].id]
    tests = tuple(test.id for test in opened.tests)
    plan = StagedPlan(opened.contract, tests, moved(data.outcomes), moved(data.inputs))
    if (opened.folder / RESULT).is_file():
        (opened.folder / RESULT).unlink()
    return plan


def _start(opened: OpenedPlan) -> tuple[Json, Logs]:
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = UsersProcess(opened, (), stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        record = process.finish(None).to_json()
        logs = {"logs/stdout.log": process.keep(stdout), "logs/stderr.log": process.keep(stderr)}
    if record["exit_status"]:
        message = f"The command exited with status {record['exit_status']}."
        raise CodeFailed(message, record, logs, What.EXITED, process.notes)
    return record, logs


def _call(opened: OpenedPlan, function: str, plan: StagedPlan) -> tuple[Json, Logs]:
    with PinnedFunction(opened, function, adapter=f"{__name__}:{writing_result.__name__}") as child:
        error = child.call(plan).error
    if error:
        raise child.failure(f"{function} raised {error}.", What.RAISED)
    return child.record.to_json(), {"logs/function.log": child.log}


def writing_result(function: Callable[[StagedPlan], Any], setup: None) -> Callable[[Any], Any]:
    """Wrap the function, in the child, to write what it returns where a command would."""
    result = Path(RESULT).absolute()
    return lambda plan: result.write_text(to_json(function(plan)), encoding="utf-8")


def _files(folder: Path) -> dict[str, tuple[int, int]]:
    """Return each regular file's size and time. A link could point anywhere, so is no output."""
    paths = (f"{parent}{os.sep}{name}" for parent, _, names in os.walk(folder) for name in names)
    states = ((path, os.lstat(path)) for path in paths)
    return {path: (s.st_size, s.st_mtime_ns) for path, s in states if stat.S_ISREG(s.st_mode)}
