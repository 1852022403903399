"""Commands for the time before the outcomes."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import foreseal
from foreseal.cli.results import result_output, show_counts
from foreseal.cli.terminal import aligned, bullets, cell, complain, error_fields, say, table
from foreseal.cli.verbs import (
    Distinct,
    Exploratory,
    Output,
    Study,
    StudyFile,
    Yes,
    logged_output,
    verb,
)
from foreseal.errors import InvalidInput
from foreseal.words import spaced

_MOST_TESTS = 30
_MOST_SIDE_BY_SIDE = 3


@verb("foreseal check study.toml")
def check(
    project: "foreseal.Project",
    study_file: StudyFile,
    pilot: Annotated[
        list[Path] | None,
        typer.Option(help="Size the plan on this data, or a pilot's result.json."),
    ] = None,
    family: Annotated[
        bool, typer.Option("--family", help="List every test of a large family.")
    ] = False,
    distinct: Distinct = None,
) -> Output:
    """It refuses a plan that could not end as eligible."""
    report = project.check(study_file, pilot=pilot or (), distinct=distinct)
    tests = report.tests

    def show() -> None:
        never = Counter(test.never for test in tests if test.never)
        say(f"{report.study} {report.version} is a valid plan.")
        _show_nested(report.facts | report.estimates)
        show_counts(report.counts)
        size = f"The family has {len(tests):,} tests, of which {never.total():,} can never run."
        say("", size if tests else "It has no candidate, so it is a leaderboard and tests nothing.")
        if repeated := sum(test.same_as is not None for test in tests):
            say(
                f"It counts as {len(tests) - repeated:,}, since tests that are the same count once."
            )
        bullets(f"{count}: {reason}" for reason, count in never.items())
        shown = tests if family else tests[:_MOST_TESTS]
        if shown:
            table(("test", "can never run"), ((test.id, test.never) for test in shown))
        if len(shown) < len(tests):
            say(f"... and {len(tests) - len(shown):,} more: --family lists them")
        say(*(f"warning: {warning}" for warning in report.warnings))
        _show_reasons(report.reasons)
        if report.resemblances:
            say("`register` will need --distinct or --exploratory, since its outcomes resemble:")
            bullets(report.resemblances)

    return Output(report, show)


def _show_nested(fields: dict[str, Any], indent: str = "  ") -> None:
    for name, value in fields.items():
        label = f"{indent}{name.replace('_', ' ')}:"
        if isinstance(value, dict):
            say(label)
            _show_nested(value, f"{indent}  ")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            say(label)
            _show_rows(value, f"{indent}  ")
        else:
            say(f"{label} {cell(value) or 'none'}")


def _show_rows(rows: list[dict[str, Any]], indent: str) -> None:
    """Print a table. A few rows go side by side, since their many headers are long."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [[key.replace("_", " ") for key in keys]]
    lines += [[cell(row.get(key)) or "none" for key in keys] for row in rows]
    if len(rows) <= _MOST_SIDE_BY_SIDE:
        lines = [[f"{name}:", *cells] for name, *cells in zip(*lines, strict=True)]
    say(*(indent + line for line in aligned(lines)))


def _show_reasons(reasons: list[str]) -> None:
    if reasons:
        say("Its results can only be exploratory:")
        bullets(reasons)


@verb("foreseal rehearse study.toml synthetic.csv")
def rehearse(
    project: "foreseal.Project",
    study: Study,
    stand_in: Annotated[
        list[Path] | None,
        typer.Argument(help="One for each of the outcomes; by default, made from the codebook."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Keep the run's files here.")
    ] = None,
    exploratory: Exploratory = False,
    distinct: Distinct = None,
) -> Output:
    """It uses the study's files as they are now, and refuses the real outcomes."""
    return result_output(
        project.rehearse(
            study, *stand_in or (), output=output, exploratory=exploratory, distinct=distinct
        )
    )


@verb('foreseal register study.toml --reason "Add a comparator"', signs=True)
def register(
    project: "foreseal.Project",
    study_file: StudyFile,
    reason: Annotated[str | None, typer.Option(help="Why a new version is needed.")] = None,
    exploratory: Exploratory = False,
    distinct: Distinct = None,
    yes: Yes = False,
) -> Output:
    """Later commands on the study sign with the same --key."""
    plan = project.register(
        study_file, reason=reason, yes=yes, exploratory=exploratory, distinct=distinct
    )

    def show() -> None:
        label = f"{plan.study} {plan.version}"
        say(f"Registered {label}." if plan.new else f"{label} is registered and unchanged.")
        parts = ("protocol", "candidates", "family", "vintage", "plan")
        say(*(f"  {part:<10}  {plan[part]}" for part in parts))
        show_counts(plan.counts)
        _show_reasons(plan.reasons)
        say(plan.receipt)

    return Output(plan, show)


@verb("foreseal diff my-study 1.0.0 1.1.0")
def diff(
    project: "foreseal.Project",
    study: Study,
    old: Annotated[str | None, typer.Argument(help="By default the version before NEW.")] = None,
    new: Annotated[str | None, typer.Argument(help="By default the latest version.")] = None,
) -> Output:
    from foreseal.study.changes import spell

    found = project.diff(study, old, new)
    rows = [(c.field, spell(c.old), spell(c.new), "weaker" if c.weaker else "") for c in found]
    return Output(
        {"changes": found},
        lambda: (
            table(("field", "old", "new", ""), rows) if rows else say("Only the version differs.")
        ),
    )


@verb("foreseal training my-study -o training.csv", signs=True)
def training(
    project: "foreseal.Project",
    study: Study,
    predictions: Annotated[list[Path] | None, typer.Argument(help="Predictions to score.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv or .parquet file.")
    ] = None,
    yes: Yes = False,
) -> Output:
    """Neither spends the holdout."""
    if bool(predictions) == bool(output):
        raise InvalidInput("Give either predictions to score, or --output for the outcomes.")
    if output is None:
        return result_output(project.score_training(study, *predictions or (), yes=yes))
    rows = project.export_training(study, output, yes=yes)
    return Output({"path": output, "rows": rows}, lambda: say(f"Wrote {rows:,} rows to {output}."))


@verb("foreseal submit my-study predictions.csv", signs=True)
def submit(
    project: "foreseal.Project",
    study: Study,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    exploratory: Annotated[
        bool, typer.Option("--exploratory", help="For exploratory runs only.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Log nothing, and describe each file in Markdown.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the dry run to this .md file.")
    ] = None,
    take_over: Annotated[
        str | None, typer.Option(metavar="REASON", help="Free a model from its team's lost key.")
    ] = None,
) -> Output:
    """A bad file is refused whole. The good ones beside it are logged, and the exit status is 2.

    A dry run exits 0 if all is valid and in time, 2 if a file is not valid, and 3 if one is late.
    """
    from foreseal.gate.steps.submit import FilesRejected

    if dry_run and take_over is not None:
        raise InvalidInput("--take-over has no dry run.")
    if dry_run:
        found = project.dry_run(study, *paths, output=output, exploratory=exploratory)
        lines = [f"Wrote {output}."] if output else found.markdown().splitlines()
        return Output(found, lambda: say(*lines), found.exit_status)
    if output:
        raise InvalidInput("--output needs --dry-run.")
    refusal = None
    try:
        done = project.submit(study, *paths, exploratory=exploratory, take_over=take_over)
    except FilesRejected as error:
        done, refusal = error.submitted, error
        complain(error, as_json=False)

    def show() -> None:
        if done.already_logged:
            say(f"{done.already_logged:,} file(s) are logged already.")
        if done.entry:
            say(f"Logged {done.rows:,} predictions of {', '.join(done.models)}.")
        bullets(f"late: {count:,} ({spaced(how)})" for how, count in done.late.items())
        bullets(f"left out {count:,} rows: {why}" for why, count in done.left_out.items())
        if done.entry:
            show_counts(done.counts)
            say(done.receipt)

    if refusal:
        return Output(error_fields(refusal) | done.to_json(), show, refusal.exit_status)
    return Output(done, show)


@verb('foreseal round my-study 2026-12-26 --deadline 2026-12-25 --reason "Holiday"', signs=True)
def round(
    project: "foreseal.Project",
    study: Study,
    origin: Annotated[str, typer.Argument(help="The round's origin, such as its reference date.")],
    reason: Annotated[str, typer.Option(help="Why. Reviewers see it.")],
    deadline: Annotated[str | None, typer.Option(metavar="TIME", help="Its new deadline.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Score nothing of it.")] = False,
    yes: Yes = False,
) -> Output:
    """It must come before the round's deadline, and the study keeps its standing."""
    done = project.round(study, origin, deadline=deadline, cancel=cancel, reason=reason, yes=yes)
    return logged_output(str(done.change), done)


@verb('foreseal note my-study "One sensor was replaced" --deviation', signs=True)
def note(
    project: "foreseal.Project",
    study: Study,
    text: str,
    deviation: Annotated[
        bool, typer.Option("--deviation", help="It departs from the plan.")
    ] = False,
    date: Annotated[str | None, typer.Option(metavar="TIME", help="When it happened.")] = None,
    planned: Annotated[str | None, typer.Option(help="What the plan said instead.")] = None,
    why: Annotated[str | None, typer.Option(help="The reason for the deviation.")] = None,
) -> Output:
    done = project.note(study, text, deviation=deviation, date=date, planned=planned, why=why)
    return logged_output("Logged the note.", done)


@verb('foreseal look "Plotted the holdout" --study my-study --at 2026-03-01', signs=True)
def look(
    project: "foreseal.Project",
    text: Annotated[str, typer.Argument(help="What happened.")],
    study: Annotated[str | None, typer.Option(help="It was this study's outcomes.")] = None,
    source: Annotated[str | None, typer.Option(help="It was data of this source.")] = None,
    file: Annotated[list[Path] | None, typer.Option(help="It was this file or folder.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When; undated, it precedes every entry.")
    ] = None,
    first: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The first outcome seen: a time, a month or a row."),
    ] = None,
    last: Annotated[str | None, typer.Option(metavar="TIME", help="The last outcome seen.")] = None,
    series: Annotated[list[str] | None, typer.Option(help="Only this series was seen.")] = None,
    yes: Yes = False,
) -> Output:
    """It counts as an opening, and cannot be withdrawn."""
    done = project.look(
        text,
        study=study,
        source=source,
        files=file or (),
        at=at,
        first=first,
        last=last,
        series=series or (),
        yes=yes,
    )
    return logged_output("Logged the look.", done)
