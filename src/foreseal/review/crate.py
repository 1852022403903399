"""RO-Crate metadata for a bundle's payload."""

import orjson

from foreseal.store.registry import Registry
from foreseal.study.history import History


def crate_metadata(registry: Registry, history: History, study: str, names: list[str]) -> bytes:
    root = {"@id": "./", "@type": "Dataset", "name": study, "hasPart": [{"@id": n} for n in names]}
    descriptor = {"@id": "ro-crate-metadata.json", "@type": "CreativeWork", "about": {"@id": "./"}}
    graph = [descriptor, root, *({"@id": name, "@type": "File"} for name in names)]
    return orjson.dumps({"@context": "https://w3id.org/ro/crate/1.1/context", "@graph": graph})
