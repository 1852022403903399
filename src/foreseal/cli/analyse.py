"""Commands that open outcomes or show what came of them."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import foreseal
from foreseal.cli.results import result_output
from foreseal.cli.terminal import bullets, say, table, warn
from foreseal.cli.verbs import (
    Distinct,
    Exploratory,
    Output,
    Study,
    StudyVersion,
    WhichResult,
    Yes,
    logged_output,
    verb,
)
from foreseal.errors import InvalidInput

_MOST_ROWS = 50


@verb("foreseal vintage my-study truth.csv --cutoff 2027-02-01", signs=True)
def vintage(
    project: "foreseal.Project",
    study: Study,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="By default the plan's outcomes.")
    ] = None,
    cutoff: Annotated[
        str | None, typer.Option(help="By default the next without a vintage.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="A faulty release's available_at.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why releases are excluded.")] = None,
    yes: Yes = False,
) -> Output:
    """`run` logs the plan's outcome files itself if a due cutoff has no vintage."""
    if exclude and not reason:
        raise InvalidInput("An excluded release needs a --reason.")
    if reason and not exclude:
        raise InvalidInput("--reason says why a release is excluded, and no --exclude names one.")
    excluded = [{"available_at": time, "reason": reason} for time in exclude or ()]
    done = project.vintage(study, paths or (), cutoff=cutoff, exclude=excluded, yes=yes)
    sentence = f"Logged the vintage for {', '.join(done.analyses)}."
    return logged_output(sentence if done.entry else "That vintage is logged already.", done)


@verb("foreseal run my-study", signs=True, unseals=True)
def run(
    project: "foreseal.Project",
    study: Study,
    exploratory: Exploratory = False,
    distinct: Distinct = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Another user's unfinished run is dead.")
    ] = False,
    push: Annotated[
        bool, typer.Option("--push", help="Commit and push the opening first, then the result.")
    ] = False,
    unattended: Annotated[
        bool,
        typer.Option("--unattended", help="Exit 0 if nothing is due, and accept interim gaps."),
    ] = False,
    yes: Yes = False,
) -> Output:
    """It refuses whatever would not be confirmatory, and a refusal spends nothing."""
    from foreseal.gate.steps.run import NothingDue

    try:
        result = project.run(
            study,
            exploratory=exploratory,
            yes=yes,
            retry=retry,
            push=push,
            distinct=distinct,
            unattended=unattended,
        )
    except NothingDue as refusal:
        if not unattended:
            raise
        message = refusal.message
        return Output({"due": False, "message": message}, lambda: say(message))
    return result_output(result)


@verb("foreseal show my-study@1.0.0")
def show(project: "foreseal.Project", study: StudyVersion, result: WhichResult = None) -> Output:
    """By default the latest result, which points to the registered one."""
    return result_output(project.show(study, result=result))


@verb("foreseal export my-study -o results --format parquet", signs=True)
def export(
    project: "foreseal.Project",
    study: StudyVersion,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")],
    result: WhichResult = None,
    format: Annotated[str, typer.Option(help="csv or parquet.")] = "csv",
    yes: Yes = False,
) -> Output:
    """By default the registered result. It asks before it gives the logs of a blind failure."""
    done = project.export(study, output, result=result, format=format, yes=yes)

    def show() -> None:
        # The paths stay alone on standard output, for scripts.
        if done.digest:
            warn(f"{done.study} {done.version}, result {done.digest[:12]}: {done.standing}")
        say(*done)

    return Output({"files": list(done), **vars(done)}, show)


@verb("foreseal revisions my-study")
def revisions(
    project: "foreseal.Project",
    study: Study,
    old: Annotated[str | None, typer.Argument(help="A cutoff or a version.")] = None,
    new: Annotated[str | None, typer.Argument(help="By default the last vintage opened.")] = None,
) -> Output:
    frame = project.revisions(study, old, new)

    def show() -> None:
        say(f"{len(frame):,} outcomes were added, revised or removed.")
        table(
            frame.columns,
            ([v if v is None else str(v) for v in row] for row in frame.head(_MOST_ROWS).rows()),
        )
        if len(frame) > _MOST_ROWS:
            say("--json has them all.")

    def spelled(time: datetime | int) -> str | int:
        return time if isinstance(time, int) else time.isoformat()

    rows = [row | {"time": spelled(row["time"])} for row in frame.to_dicts()]
    return Output({"revisions": rows}, show)


@verb("foreseal benchmark manifest.toml", signs=True)
def benchmark(project: "foreseal.Project", manifest: Path, yes: Yes = False) -> Output:
    """The manifest lists each task's study, tier and track."""
    done = project.benchmark(manifest, yes=yes)
    return logged_output(f"The benchmark {done.benchmark} is pinned as {done.digest}.", done)


@verb("foreseal leaderboard my-benchmark")
def leaderboard(project: "foreseal.Project", benchmark: str) -> Output:
    board = project.leaderboard(benchmark)

    def show() -> None:
        say(f"{board.benchmark} ({board.digest})")
        bullets(board.notes)
        for name in ("tasks", "standings", "apart", "drift"):
            if rows := [row for row in board[name] if not row.get("cutoff")]:
                say("", name.capitalize())
                table(list(rows[0]), (list(row.values()) for row in rows))

    return Output(board.to_json(), show)
