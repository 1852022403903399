"""`bundle`: one study's evidence, with the whole log, as a reproducible zip."""

from contextlib import nullcontext
from pathlib import Path

from msgspec import Struct

from foreseal.auditing.bag import writing_bag
from foreseal.auditing.crate import crate_metadata
from foreseal.auditing.names import bundled_names
from foreseal.build import build_digest
from foreseal.errors import Mismatch
from foreseal.evaluators import published_schemas
from foreseal.gate.destinations import require_free
from foreseal.gate.session import Session
from foreseal.gate.steps.bundle import WITHOUT_DATA, Cargo, cargo_for
from foreseal.records import Keyed, plain
from foreseal.registered.choice import current_version
from foreseal.registered.integrity import require_intact, require_passed, signature_check
from foreseal.report.declared import declared_looks
from foreseal.report.page import render_report
from foreseal.store.canonical import canonical_bytes, digest_in
from foreseal.store.log import FORMAT
from foreseal.store.receipts import receipt_for
from foreseal.store.registry import HEAD, REPAIR, Registry, content_keys, data_key, signature_key
from foreseal.store.volumes import in_volumes, lines_in
from foreseal.study.entries import ClockCorrection, Stamp
from foreseal.study.history import History
from foreseal.version import VERSION

SCHEMAS = "schemas/"
REGISTRY = "registry/"
DESCRIPTION = "bundle.json"
REPORT = "report.html"
CRATE = "ro-crate-metadata.json"


class Description(Struct, frozen=True, kw_only=True):
    """A bundle's `bundle.json`."""

    format: int = FORMAT
    study: str
    receipt: str
    software: str
    build: str | None = None
    """The digest of the code that derived the page."""


class Bundle(Keyed):
    path: str
    receipt: str
    data_files: int
    withheld: list[str]
    """Data files left out because they hold data that was not opened."""
    not_held: list[int]
    """The entries of earlier runs whose data is left out because it is not on this machine."""


def evidence_keys(
    history: History, study: str, *, with_looks: bool = True
) -> tuple[list[str], list[str]]:
    """Return the keys of the content and the signatures that a study's bundle must hold."""
    entries, studies = history.log.entries, {study, *history.follow_ups(study)}
    # Others' notes and benchmarks are private text; tokens and corrections are about the whole log.
    own = [
        entry
        for entry in entries
        if entry.study in studies or isinstance(entry, Stamp | ClockCorrection)
    ]
    if with_looks:
        own += [look for name in sorted(studies) for look in declared_looks(history, name)]
    signatures = [signature_key(entry.digest) for entry in entries if entry.signer]
    content, signatures = (
        [k for k in keys if k not in history.lost] for keys in (content_keys(own), signatures)
    )
    return sorted(content), sorted(signatures)


def derived_files(
    registry: Registry, history: History, study: str, names: list[str]
) -> dict[str, bytes]:
    """Make the page and the metadata, which follow from the evidence and the payload's names."""
    page = render_report(registry, history, study).encode()
    return {REPORT: page, CRATE: crate_metadata(registry, history, study, sorted([*names, REPORT]))}


def schema_files() -> dict[str, bytes]:
    return {SCHEMAS + name: content for name, content in published_schemas().items()}


def write_bundle(session: Session, reference: str, path: Path, *, with_data: bool) -> Bundle:
    require_free(session, reference, path, ".zip")
    history = session.history()
    study = current_version(history, reference).study
    studies = [study, *history.follow_ups(study)]
    for name in studies:
        require_intact(session.registry, history, name)
    # The bundle holds the whole log, so an audit checks other studies' signatures too.
    others = [entry for entry in history.log.entries if entry.signer and entry.study not in studies]
    require_passed([signature_check(session.registry, history, others)])
    with cargo_for(session, studies) if with_data else nullcontext(Cargo()) as cargo:
        receipt = _write(session.registry, session.history(), study, cargo, path)
    files = len(cargo.files) + len(cargo.extracts)
    withheld = sorted(set(cargo.withheld.values()))
    return Bundle(str(path), receipt, files, withheld, sorted(cargo.not_held))


def _write(registry: Registry, history: History, study: str, cargo: Cargo, path: Path) -> str:
    receipt = receipt_for(history.log.head)
    description = Description(study=study, receipt=receipt, software=VERSION, build=build_digest())
    small = {
        DESCRIPTION: canonical_bytes(plain(description)),
        REGISTRY + HEAD: f"{receipt}\n".encode(),
    }
    small |= schema_files()
    small |= {REGISTRY + key: raw for key, raw in bundled_names(history, study).items()}
    log = in_volumes(history.log)
    content, signatures = evidence_keys(history, study)
    data = {REGISTRY + data_key(digest): file for digest, file in sorted(cargo.files.items())}
    extracts = dict(sorted(cargo.extracts.items()))
    names = [*small, *(REGISTRY + key for key in (*log, *content, *signatures)), *data, *extracts]

    with writing_bag(path, lines_in(log)) as bag:
        for name, text in (derived_files(registry, history, study, names) | small).items():
            bag.add(name, text)
        for key, pieces in log.items():
            bag.add(REGISTRY + key, b"".join(pieces))
        for key, signature in zip(signatures, registry.backend.read_many(signatures), strict=True):
            if signature is None:
                raise Mismatch(f"{key} is missing.", hint=REPAIR)
            bag.add(REGISTRY + key, signature)
        for key in content:
            with registry.backend.open(key) as source:
                if bag.add_stream(REGISTRY + key, source) != digest_in(key):
                    raise Mismatch(f"{key} changed while it was being read.")
        for name, file in (data | extracts).items():
            with file.open("rb") as source:
                if bag.add_stream(name, source) != digest_in(name) and name in data:
                    changed = f"{file} is not as it was pinned, so it cannot be bundled."
                    raise Mismatch(changed, hint=WITHOUT_DATA)
    return receipt
