"""The functions of the Python API that need no registry."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from foreseal.arguments import File, as_path, path_or_none, paths, public, texts
from foreseal.errors import InvalidInput
from foreseal.records import Keyed

if TYPE_CHECKING:
    from foreseal.auditing.audit import Audit
    from foreseal.auditing.digest import Digested


class Key(Keyed):
    public_key: str
    fingerprint: str


class Drafted(Keyed):
    path: Path
    to_review: list[str]
    """What the files left open, and the settings that decide it."""


class DraftedHub(Drafted):
    workflow: Path | None
    """None if the repository has one already."""


@public
def audit(
    bundle: File,
    *,
    signers: File | None = None,
    revoked: File | None = None,
    roots: File | None = None,
    receipts: Sequence[str] = (),
    data: File | Iterable[File] = (),
    identity: File | None = None,
    run_code: bool = False,
    report: File | None = None,
    yes: bool = False,
    confirm: Callable[[str], bool] | None = None,
) -> "Audit":
    """Check a bundle's zip or unpacked folder; see `passed` on what it returns.

    Bundled code runs only with `run_code`, and unconfined only with `yes` or if `confirm` agrees.
    """
    from foreseal.auditing.audit import Auditor
    from foreseal.auditing.bag import open_bag
    from foreseal.auditing.evidence import Trust
    from foreseal.gate.destinations import HTML, require_replaceable

    trust = Trust(
        path_or_none(signers), path_or_none(revoked), path_or_none(roots), texts(receipts)
    )
    key, page = path_or_none(identity), path_or_none(report)

    def agreed(question: str) -> bool:
        return yes or bool(confirm and confirm(question))

    if page:
        require_replaceable(page, *HTML)
        if page.resolve().is_relative_to(as_path(bundle).resolve()):
            raise InvalidInput(
                f"{page} would change the bundle.", hint="write the report elsewhere"
            )
    with open_bag(as_path(bundle)) as bag:
        return Auditor(bag, trust, paths(data), run_code, key, page, agreed).audit()


@public
def digest(file: File, *, field: str | None = None) -> "Digested":
    """Hash a file and, if it is a contract that carries its own digest, check that."""
    from foreseal.auditing.digest import digest_file

    return digest_file(as_path(file), field)


@public
def scaffold(
    study_file: File,
    *,
    evaluator: str = "forecast",
    hub: File | None = None,
    target: str | None = None,
    language: str | None = None,
) -> Path:
    """Write a commented study file, from a template or as `draft_hub` does.

    A command study also gets an analysis in `language`, unless that file exists.
    """
    from foreseal.evaluators import evaluator_named

    if hub:
        if evaluator != "forecast" or language:
            raise InvalidInput("A hub's study is a forecast study, with no code of its own.")
        return draft_hub(study_file, hub, target=target).path
    if target:
        raise InvalidInput("A target belongs to a hub.", hint="give its tasks.json as --hub")
    path = as_path(study_file)
    name = _name_of_new(path)
    text = evaluator_named(evaluator).scaffold(name)
    text, scripts = evaluator_named(evaluator).with_code(text, language)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    for script, code in scripts.items():
        if not os.path.lexists(path.parent / script):
            (path.parent / script).write_text(code, encoding="utf-8")
    return path


@public
def draft(study_file: File, scores: File | Iterable[File]) -> Drafted:
    """Write an items study for harness logs or tables of scores, whatever the scores are."""
    from foreseal.evaluators.items import draft as drafting
    from foreseal.registered.files import as_paths, list_files

    path = as_path(study_file)
    name, given = _name_of_new(path), paths(scores)
    if absent := [str(one) for one in given if not one.exists()]:
        raise InvalidInput(f"{absent[0]} does not exist.")
    folder = path.absolute().parent.resolve()
    places = [
        one.parent.resolve() / one.name for each in given for one in drafting.with_its_run(each)
    ]
    outcomes = sorted({Path(os.path.relpath(one, folder)).as_posix() for one in places})
    folder.mkdir(parents=True, exist_ok=True)
    if not (files := list_files(path, outcomes).checked()):
        raise InvalidInput("There are no files to draft a study from.")
    text, to_review = drafting.draft(name, outcomes, as_paths(files))
    path.write_text(text, encoding="utf-8")
    return Drafted(path, to_review)


@public
def draft_hub(
    study_file: File,
    hub: File,
    *,
    target: str | None = None,
    output_type: str | None = None,
    season: str | None = None,
    now: datetime | None = None,
) -> DraftedHub:
    """Write a study of one season of a hub, and a GitHub Actions workflow that runs it.

    `hub` is its folder or its `tasks.json`. `season` is a starting year, or a date within one.
    `now` decides which rounds are still to come.
    """
    from foreseal.evaluators.forecast.hub_draft import choices, config, study, workflow

    path = as_path(study_file)
    name, folder = _name_of_new(path), path.absolute().parent.resolve()
    found = config.read_hub(as_path(hub))
    chosen = choices.choose(found, target, output_type, season, now or datetime.now(UTC))
    text, to_review = study.study_text(chosen, name, folder), list(study.explained(chosen, folder))
    top, source = workflow.repository_of(found, folder), workflow.installed_from()
    steps, place = workflow.workflow_text(found, name, top, source), top / workflow.PLACE
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    if os.path.lexists(place):
        to_review.append(f"{workflow.PLACE} was left as it is. Its STUDY must be {name}.")
        return DraftedHub(path, to_review, None)
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_text(steps, encoding="utf-8", newline="\n")
    to_review.append("The workflow expects registry/ at the top of the repository.")
    if source is None:
        to_review.append("Set the repository's variable FORESEAL_SOURCE to foreseal's git address.")
    return DraftedHub(path, to_review, place)


def _name_of_new(path: Path) -> str:
    """Return the name of the study that a new study file is to hold."""
    if path.suffix.lower() != ".toml":
        raise InvalidInput(f"{path} does not end in .toml.", hint="name a file such as study.toml")
    if path.exists():
        raise InvalidInput(f"{path} exists already.", hint="edit it, or name another file")
    stem = path.absolute().parent.name if path.stem == "study" else path.stem
    return re.sub(r"[^A-Za-z0-9._-]+", "-", stem).strip("._-")[:100] or "my-study"


@public
def seal(study_file: File, recipients: Sequence[str], output: File) -> Path:
    """Validate and encrypt a study's outcomes, as their custodian.

    `output` ends in `.seal.json`.
    """
    from foreseal.gate.steps.seal import seal
    from foreseal.registered.study_file import load_study_file
    from foreseal.store.state import State, default_state_folder

    study, statement = load_study_file(as_path(study_file)), as_path(output)
    seal(study, texts(recipients), statement, State(default_state_folder()))
    return statement


@public
def make_key(file: File, *, passphrase: str | None = None) -> Key:
    """Write a new Ed25519 SSH key and its `.pub` file."""
    from foreseal.trust import signing

    path = as_path(file).absolute()
    if any((folder / "HEAD").is_file() and (folder / "log").is_dir() for folder in path.parents):
        raise InvalidInput(f"{path} is inside a registry, which must never hold a private key.")
    public_key = signing.make_key(path, passphrase)
    return Key(public_key, signing.fingerprint(public_key))
