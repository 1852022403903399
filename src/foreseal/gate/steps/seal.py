"""`seal`: as a custodian, validate a study's outcomes and encrypt them."""

import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from foreseal.errors import InvalidInput, Refused
from foreseal.gate.pinning import require_fit
from foreseal.registered.files import SEAL_SUFFIX, as_paths, digests_of, sealed_folder
from foreseal.registered.listings import pin_names
from foreseal.registered.plans import reading_of
from foreseal.registered.study_file import Part, StudyFile
from foreseal.store.folder import writing
from foreseal.store.hashing import hash_file
from foreseal.store.registry import Content
from foreseal.store.state import State
from foreseal.study.artifacts import Seal, SealedFile
from foreseal.study.opened import Data
from foreseal.tables.reader import public_columns
from foreseal.trust.sealing import public_keys, seal_file


def seal(study: StudyFile, recipients: Sequence[str], statement: Path, state: State) -> None:
    """Write the encrypted files beside a public statement about them."""
    state.sweep()
    if not statement.name.endswith(SEAL_SUFFIX):
        raise InvalidInput(f"The statement's name must end in {SEAL_SUFFIX}.")
    outcomes = as_paths(study.files(Part.OUTCOMES))
    if any(name.endswith(SEAL_SUFFIX) for name in outcomes):
        raise InvalidInput(
            f"The outcomes of {study.path.name} are sealed already.",
            hint="seal from a copy of the study file that names the plain files",
        )
    if statement.exists():
        raise Refused(f"{statement} exists, and a plan may pin it.", hint="use another name")
    usable = public_keys(recipients)
    data = Data(outcomes, as_paths(study.files(Part.INPUTS)))
    row_count, _ = require_fit(study, outcomes)
    survey = study.evaluator.survey(study.contract, data)
    folder = statement.with_name(sealed_folder(statement.name))
    headers = (column for name, path in outcomes.items() for column in public_columns(path, name))
    columns = tuple(survey.columns or dict.fromkeys(headers))
    with _workroom(folder, state) as workroom:
        files = {}
        aliased = _under_aliases(outcomes, study.declared(Part.OUTCOMES), workroom)
        for number, (name, path) in enumerate(aliased.items(), 1):
            sealed = f"{folder.name}/{number}.age"
            commitment = seal_file(path, workroom / sealed, usable)
            files[name] = SealedFile(
                sealed=sealed, sha256=hash_file(workroom / sealed), commitment=commitment
            )
        content = Content()
        digest = content.add_object(
            Seal(
                source=study.settings.vintage.source,
                reading=reading_of(study.contract.vintage),
                terms=study.design.outcome_terms,
                columns=columns,
                holds=survey.span,
                files=files,
                row_count=row_count,
            )
        )
        with writing(statement, workroom) as stream:
            stream.write(content.objects[digest])
            # The statement appears last, so it never names a file that is not there.
            _move_into_place(workroom / folder.name, folder)


def _under_aliases(outcomes: dict[str, Path], written: list[str], folder: Path) -> dict[str, Path]:
    """Return the files as the public statement names them, with their listings in `folder`."""
    own = {name: outcomes[name] for name in written if name in outcomes}
    found = {name: str(path) for name, path in outcomes.items() if name not in own}
    pins, listings = pin_names(found, digests := digests_of(found), written)
    paths = {digests[name]: outcomes[name] for name in found}
    for digest, listing in listings.items():
        paths[digest] = folder / digest
        paths[digest].write_bytes(listing)
    return own | {name: paths[digest] for name, digest in pins.items()}


@contextmanager
def _workroom(folder: Path, state: State) -> Iterator[Path]:
    """Make a folder to seal in, out of the way, from which a rename reaches `folder`.

    It is in the state folder if that is on the same disk, and otherwise hidden beside `folder`.
    """
    prefix = f".{folder.name}."
    for stale in folder.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 16}"):
        shutil.rmtree(stale, ignore_errors=True)
    # Made here first, it inherits the group and permissions that files have in this place.
    workroom = folder.with_name(prefix + os.urandom(8).hex())
    with ExitStack() as stack:
        scratch = None
        with suppress(OSError):
            scratch = stack.enter_context(state.scratch())
        workroom.mkdir(parents=True)
        if scratch:
            with suppress(OSError):
                workroom = workroom.rename(scratch / workroom.name)
        stack.callback(shutil.rmtree, workroom, ignore_errors=True)
        yield workroom


def _move_into_place(finished: Path, folder: Path) -> None:
    # What an earlier seal left would be pinned or handed over with the rest.
    for stale in [*folder.glob("[0-9]*.age"), *folder.glob(".*.part")]:
        stale.unlink()
    with suppress(OSError):
        folder.rmdir()
    if folder.is_dir():
        for file in list(finished.iterdir()):
            shutil.move(file, folder)
    else:
        finished.rename(folder)
