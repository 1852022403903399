"""Commands that check evidence or hand it over."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import foreseal
from foreseal.cli.results import show_results, sibling_in_words
from foreseal.cli.terminal import bullets, say, table
from foreseal.cli.verbs import (
    AnyStudy,
    Identity,
    Output,
    Study,
    StudyVersion,
    WhichResult,
    Yes,
    asking,
    verb,
)
from foreseal.errors import PROBLEMS_SHOWN, Mismatch, first_few
from foreseal.words import listed

if TYPE_CHECKING:
    from foreseal.registered.integrity import Check

Signers = Annotated[
    Path | None, typer.Option(help="An allowed_signers file; every entry must pass it.")
]
Revoked = Annotated[Path | None, typer.Option(help="Revoked keys, for --signers.")]
Roots = Annotated[Path | None, typer.Option(help="Root certificates of timestamp servers (PEM).")]
Receipts = Annotated[list[str] | None, typer.Option(help="A receipt that the log must hold.")]


@verb("foreseal verify my-study --signers allowed_signers")
def verify(
    project: "foreseal.Project",
    study: AnyStudy = None,
    signers: Signers = None,
    revoked: Revoked = None,
    roots: Roots = None,
    receipt: Receipts = None,
    registry_only: Annotated[
        bool, typer.Option("--registry-only", help="Skip study files, code and data.")
    ] = False,
) -> Output:
    checks = project.verify(
        study,
        signers=signers,
        revoked=revoked,
        roots=roots,
        receipts=receipt or (),
        registry_only=registry_only,
    )
    return Output({"passed": True, "checks": checks}, lambda: _show_checks(checks))


def _show_checks(checks: Sequence["Check"]) -> None:
    rows = ((number, c.name, c.status, c.summary) for number, c in enumerate(checks, 1))
    table(("#", "check", "status", "finding"), rows)
    for check in (check for check in checks if check.problems):
        say("", f"{check.name} failed:", *first_few(check.problems))


@verb("foreseal log my-study --last 20")
def log(
    project: "foreseal.Project",
    study: AnyStudy = None,
    last: Annotated[int | None, typer.Option(min=1, help="Only this many entries.")] = None,
) -> Output:
    entries = project.log(study, last=last)
    rows = (
        (e.entry.sequence, f"{e.entry.time.isoformat()[:19]}Z", e.entry.study, e.what, e.text)
        for e in entries
    )
    return Output(
        {"entries": entries}, lambda: table(("#", "time", "study", "entry", "text"), rows)
    )


@verb("foreseal report my-study -o report.html")
def report(
    project: "foreseal.Project",
    study: StudyVersion,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .html, .md, .docx or .pdf file; STUDY.html by default."
        ),
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="The preregistration, as Markdown.")
    ] = False,
    form: Annotated[
        str | None,
        typer.Option(metavar="osf|aspredicted", help="The preregistration, under these headings."),
    ] = None,
    result: WhichResult = None,
) -> Output:
    """It gives the registered result or, before any outcome is opened, the preregistration."""
    from foreseal.registered.study_file import study_named
    from foreseal.store.hashing import hash_file

    path = output or Path(f"{study_named(study)}.{'md' if markdown else 'html'}")
    project.report(study, path, result=result, markdown=markdown, form=form)
    digest = hash_file(path)
    return Output(
        {"path": path, "sha256": digest}, lambda: say(f"Wrote {path} (SHA-256 {digest}).")
    )


@verb("foreseal bundle my-study -o my-study.zip --with-data", signs=True)
def bundle(
    project: "foreseal.Project",
    study: Study,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.zip")],
    with_data: Annotated[
        bool, typer.Option("--with-data", help="Add opened data and runs' files.")
    ] = False,
    yes: Yes = False,
) -> Output:
    done = project.bundle(study, output, with_data=with_data, yes=yes)

    def show() -> None:
        say(f"Wrote {output}, with {done.data_files:,} data file(s).")
        bullets(
            f"left out {name}, which holds data that was not opened"
            for name in done.withheld[:PROBLEMS_SHOWN]
        )
        if done.not_held:
            entries = listed(map(str, done.not_held), PROBLEMS_SHOWN)
            bullets([f"left out earlier runs' data that is not on this machine (entry {entries})"])
            say("For an audit to recompute those runs too, bundle on the machine that ran them.")
        say(done.receipt)

    return Output(done, show)


@verb("foreseal audit my-study.zip --signers allowed_signers")
def audit(
    bundle: Annotated[Path, typer.Argument(metavar="FILE.zip", help="Or its unpacked folder.")],
    signers: Signers = None,
    revoked: Revoked = None,
    roots: Roots = None,
    receipt: Receipts = None,
    data: Annotated[
        list[Path] | None, typer.Option(help="Data that the bundle lacks, for the replay.")
    ] = None,
    identity: Identity = None,
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Run the bundle's own code too.")
    ] = False,
    report: Annotated[Path | None, typer.Option(help="Write a fresh report here.")] = None,
    yes: Yes = False,
) -> Output:
    found = foreseal.audit(
        bundle,
        signers=signers,
        revoked=revoked,
        roots=roots,
        receipts=receipt or (),
        data=data or (),
        identity=identity,
        run_code=run_code,
        report=report,
        yes=yes,
        confirm=asking(),
    )

    def show() -> None:
        _show_checks(found.checks)
        say("", f"The audit of {found.study or bundle} {'passed' if found.passed else 'FAILED'}.")
        show_results(found.results)
        say(*found.declared.sentences(), *map(sibling_in_words, found.same_outcomes))
        if found.passed:
            say("", "This evidence does not prove:")
            bullets(found.not_proved)

    return Output(found.to_json(), show, 0 if found.passed else Mismatch.exit_status)


@verb("foreseal digest protocol.json")
def digest(
    file: Path,
    field: Annotated[str | None, typer.Option(help="The contract's own digest field.")] = None,
) -> Output:
    found = foreseal.digest(file, field=field)
    mismatch = found.field and not found.matched

    def show() -> None:
        say(f"{found.sha256}  the file's bytes")
        if found.rfc8785:
            say(f"{found.rfc8785}  its RFC 8785 form")
        if found.field:
            forms = " and ".join(found.matched)
            say(
                f"{found.field} "
                + (f"matches under {forms}." if forms else "matches under neither form.")
            )

    return Output(found, show, Mismatch.exit_status if mismatch else 0)
