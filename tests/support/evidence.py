"""Reading checks, and forging entries as someone with write access to a registry could."""

import hashlib
import json

from foreseal.store.canonical import canonical_bytes
from foreseal.store.log import entry_key


def check(lab, name, *arguments):
    """One check of `verify`, or of the command given."""
    checks = lab(*arguments or ["verify"], "--json").json["checks"]
    (found,) = [check for check in checks if check["name"] == name]
    return f"{found['status']}: {found['summary']}"


def digest_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def signature_of(lab, entry_file):
    (path,) = lab.registry.glob(f"signatures/**/{digest_of(entry_file)}.sig")
    return path


def forge(lab, *, replace_last=False, **fields):
    """Append an entry like the last one, or rewrite that one, and set HEAD to match."""
    last = lab.entry_files()[-1]
    entry = json.loads(last.read_bytes())
    if not replace_last:
        entry |= {"sequence": entry["sequence"] + 1, "previous": digest_of(last)}
    path = lab.registry / entry_key(entry["sequence"])
    path.write_bytes(canonical_bytes(entry | fields))
    mark_head(lab)


def mark_head(lab):
    files = lab.entry_files()
    lab.write("registry/HEAD", f"foreseal-receipt:{len(files)}:{digest_of(files[-1])}\n")


def cut_short(lab, keep):
    for path in lab.entry_files()[keep:]:
        path.unlink()
    mark_head(lab)
