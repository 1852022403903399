"""What all commands share: `--json`, the project's options, and the example in their help."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foreseal import progress
from foreseal.cli.terminal import plain, print_json, progress_bar, say, warn

if TYPE_CHECKING:
    from foreseal.gate.session import Logged
    from foreseal.project import Project
    from foreseal.records import Json, Keyed
    from foreseal.repair.merge import Merged

Study = Annotated[str, typer.Argument(metavar="STUDY", help="The study's name, or its file.")]
StudyVersion = Annotated[
    str, typer.Argument(metavar="STUDY[@VERSION]", help="The study's name, or its file.")
]
WhichResult = Annotated[
    str | None,
    typer.Option(metavar="WHICH", help="registered, latest, or the start of a result's digest."),
]
AnyStudy = Annotated[str | None, typer.Argument(metavar="STUDY", help="By default, every study.")]
StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Confirm steps that cannot be undone.")]
Distinct = Annotated[
    str | None,
    typer.Option(metavar="REASON", help="Why the data is not what it resembles. Reviewers see it."),
]
Exploratory = Annotated[bool, typer.Option("--exploratory", help="Go ahead without standing.")]
Identity = Annotated[Path | None, typer.Option(help="The age or SSH key that unseals outcomes.")]

_JSON = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
_REGISTRY = Annotated[
    str | None, typer.Option(metavar="PLACE", help="A folder or s3://bucket/prefix.")
]
_KEY = Annotated[Path | None, typer.Option(help="Sign with this Ed25519 SSH key.")]


@dataclass(frozen=True)
class Output:
    json: "Keyed | Json"
    show: Callable[[], None]
    exit_status: int = 0


def verb(
    example: str, *, signs: bool = False, unseals: bool = False
) -> Callable[[Callable[..., Output]], Any]:
    """Make a function a command. A first parameter `project` is built from the added options."""

    def decorate(function: Callable[..., Output]) -> Any:
        own = dict(inspect.signature(function).parameters)
        has_project = own.pop("project", None) is not None
        wanted = {
            "registry": (has_project, _REGISTRY),
            "key": (signs, _KEY),
            "identity": (unseals, Identity),
        }
        added = {name: kind for name, (needed, kind) in wanted.items() if needed}

        @wraps(function)
        def command(as_json: bool, **options: Any) -> None:
            if has_project:
                options["project"] = _project({name: options.pop(name) for name in added})
            if sys.stderr.isatty():
                progress.display.set(progress_bar)
            output = function(**options)
            if as_json:
                print_json(output.json)
            else:
                output.show()
            raise typer.Exit(output.exit_status)

        keyword = inspect.Parameter.KEYWORD_ONLY
        extra = [
            inspect.Parameter(n, keyword, default=None, annotation=k) for n, k in added.items()
        ]
        extra.append(inspect.Parameter("as_json", keyword, default=False, annotation=_JSON))
        parameters = [*own.values(), *extra]
        command.__dict__ = {"__signature__": inspect.Signature(parameters), "example": example}
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _project(options: dict[str, Any]) -> "Project":
    from foreseal.project import Project

    confirm = asking()
    return Project(
        **options,
        confirm=confirm,
        passphrase=ask_passphrase if confirm else None,
        notify=lambda message: warn(*f"warning: {message}".splitlines()),
    )


def asking() -> Callable[[str], bool] | None:
    """Return the way to ask the user, if there is a terminal to answer at."""
    return _confirm if sys.stdin is not None and sys.stdin.isatty() else None


def _confirm(question: str) -> bool:
    lines = [plain(line) for line in question.split("\n")]
    try:
        return typer.confirm(("\n" if lines[1:] else " ").join([*lines, "Go ahead?"]), err=True)
    except typer.Abort:
        return False


def ask_passphrase() -> str:
    return str(typer.prompt("Passphrase", hide_input=True, err=True))


def logged_output(sentence: str, done: "Logged | Merged") -> Output:
    return Output(done, lambda: say(*filter(None, [sentence, done.receipt])))
