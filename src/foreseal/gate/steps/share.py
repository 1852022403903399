"""`share`: put a plan's data in the registry, from where teammates' runs stream it."""

from foreseal.gate.identity import Recogniser
from foreseal.gate.pinning import file_groups, learn, refuse_private_keys
from foreseal.gate.release import Parcel, as_export, beyond_what_was_opened, of_files, release
from foreseal.gate.session import Session
from foreseal.registered.artifacts import load
from foreseal.registered.pinned_bytes import pinned_bytes
from foreseal.registered.plans import logged_vintages
from foreseal.study.aliases import without_listings, written_paths
from foreseal.study.artifacts import Digests, Vintage
from foreseal.study.entries import Verb
from foreseal.study.footprint import Release, Role

_HINT = "outcomes that a custodian sealed can be shared without spending them"


def share(session: Session, study: str) -> int:
    """Share the files, and return their number."""
    plan, history, registry = session.current_plan(study), session.history(), session.registry
    recogniser, held = Recogniser(session), pinned_bytes(session, history, plan.binding)
    learn(session, history, recogniser)
    digests = sorted({plan.binding.vintage, *logged_vintages(history, plan).values()})
    groups: list[Digests] = []
    shared: set[str] = set()
    releases: dict[Release, list[str]] = {}
    for vintage in (load(registry, digest, Vintage) for digest in digests):
        for role, pinned in file_groups(plan, vintage).items():
            groups.append(held.to_copy(pinned))
            shared.update(without_listings(pinned).values())
            refuse_private_keys(held, pinned)
            if not (vintage.seal and role is Role.OUTCOMES):
                data = of_files(plan, recogniser, held, role, pinned, vintage)
                releases[data] = written_paths(pinned)

    parcel = Parcel(Verb.SHARE, tuple(releases), recogniser, held, files=groups, in_place=True)
    decide = as_export(
        session, plan.entry, parcel, beyond_what_was_opened(history, releases), hint=_HINT
    )
    with release(session, parcel, decide) as handed:
        paths = {
            pinned[name]: path
            for pinned, found in zip(groups, handed.files, strict=True)
            for name, path in found.items()
        }
        registry.share(paths)
    return len(shared)
