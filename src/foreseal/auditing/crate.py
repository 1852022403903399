"""RO-Crate 1.1 metadata for a bundle's payload. Like the report, `audit` derives it again."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from foreseal.gate.steps.bundle import extract_name
from foreseal.records import Json
from foreseal.report.dossier import Dossier
from foreseal.store.registry import Registry, data_key, file_key, object_key
from foreseal.study.aliases import without_listings, written_path
from foreseal.study.entries import Opening, ResultEntry
from foreseal.study.history import History
from foreseal.times import format_instant
from foreseal.words import listed, tally

_CONTEXT = "https://w3id.org/ro/crate/1.1/context"
_SPECIFICATION = "https://w3id.org/ro/crate/1.1"
_REGISTRY = "registry/"
_FORMATS = {"json": "application/json", "html": "text/html", "sig": "text/plain"}
_NAMES = {
    "report.html": "The report, derived from the registry",
    "bundle.json": "The bundle's study and receipt",
    "registry/HEAD": "The receipt of the log's last entry",
}
_LICENCE = {
    "@id": "#licence",
    "@type": "CreativeWork",
    "name": "Not stated",
    "description": "The bundle grants no licence. Its code and data keep their owners' terms.",
}


def crate_metadata(registry: Registry, history: History, study: str, names: list[str]) -> bytes:
    """Describe a bundle whose payload has these paths, relative to the crate."""
    dossier, present = Dossier(registry, history, study), set(names)
    known = defaultdict(list)
    for key, name in _descriptions(dossier):
        known[_REGISTRY + key].append(name)
    for opening in history.of(study, Opening):
        for name in (extract_name(opening.plan, one) for one in opening.vintages.values()):
            known[name].append(f"The data that version {history.plan_of(opening).version} reads")
    titles = {path: listed(dict.fromkeys(found), 3) for path, found in known.items()} | _NAMES
    actions = list(_actions(dossier, present))
    version, head = dossier.entry.version, history.log.entries[-1]
    descriptor = {
        "@id": "ro-crate-metadata.json",
        "@type": "CreativeWork",
        "conformsTo": {"@id": _SPECIFICATION},
        "about": {"@id": "./"},
    }
    root = {
        "@id": "./",
        "@type": "Dataset",
        "name": dossier.plan.settings.protocol.title if dossier.plan else study,
        "description": f"The preregistered study {study}, version {version}, with its log.",
        "identifier": f"sha256:{dossier.entry.plan}",
        "version": version,
        "dateCreated": format_instant(dossier.versions[0].time),
        "datePublished": format_instant(head.time),
        "license": {"@id": _LICENCE["@id"]},
        "mentions": [{"@id": action["@id"]} for action in actions],
        "hasPart": [{"@id": name} for name in names],
    }
    software = {"@id": "#foreseal", "@type": "SoftwareApplication", "name": "foreseal"}
    files = (_file(name, titles.get(name)) for name in names)
    graph = [descriptor, root, _LICENCE, software, *actions, *files]
    return msgspec.json.encode({"@context": _CONTEXT, "@graph": graph}) + b"\n"


def _file(path: str, title: str | None) -> Json:
    entity = {"@id": path, "@type": "File"}
    if title:
        entity["name"] = title
    if media_type := _FORMATS.get(path.rpartition(".")[2]):
        entity["encodingFormat"] = media_type
    return entity


def _descriptions(dossier: Dossier) -> Iterator[tuple[str, str]]:
    """Yield what users call the files that the registry names by digest."""
    for entry in dossier.versions:
        if plan := dossier.plan_at(entry):
            yield object_key(plan.digest), f"The plan of {plan.label}"
            for part, digest in plan.binding.tables.items():
                yield object_key(digest), f"The {part} of {plan.label}"
            yield from ((file_key(digest), name) for name, digest in plan.stored_files.items())
            for name, digest in without_listings(plan.vintage.files).items():
                path = written_path(name)
                yield data_key(digest), name if path == name else f"A file of {path}"
    for result in dossier.results:
        yield object_key(result.digest), f"The result at entry {result.entry}"
        if result.findings:
            yield file_key(result.findings), f"The tables of entry {result.entry}"


def _actions(dossier: Dossier, present: set[str]) -> Iterator[Json]:
    def linked(*keys: str) -> list[Json]:
        return [{"@id": _REGISTRY + key} for key in keys if _REGISTRY + key in present]

    entries = dossier.history.of(dossier.study, ResultEntry)
    for entry, result in zip(entries, dossier.results, strict=True):
        tables = [file_key(result.findings)] if result.findings else []
        yield {
            "@id": f"#result-{entry.digest}",
            "@type": "CreateAction",
            "name": f"An analysis of {dossier.study} {result.version}",
            "description": f"{result.standing}: {tally(entry.verdicts) or 'interim'}",
            "startTime": format_instant(dossier.history.opening_of(entry).time),
            "endTime": format_instant(entry.time),
            "instrument": {"@id": "#foreseal"},
            "object": linked(object_key(entry.plan)),
            "result": linked(object_key(entry.result), *tables),
        }
