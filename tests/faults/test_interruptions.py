"""The writes of each command are interrupted in turn, in three ways.

`FORESEAL_EVERY_WRITE=1` leaves none out.
"""

import errno
import os
import re
from contextlib import contextmanager, suppress
from itertools import count, product
from pathlib import Path
from unittest import mock

import pytest
from faults.scenes import SCENES, playing, registered
from support.forecasts_lab import ForecastLab


class Crash(BaseException):
    """After it, nothing more reaches the disk, not even clean-up."""


PUBLISHING, CLEANING = ("link", "rename", "replace"), ("rmdir", "unlink")
FAULTS = {
    "crash": (Crash, None),
    "full disk": (lambda: OSError(errno.ENOSPC, "No space left on device"), 4),
    "ctrl-c": (KeyboardInterrupt, 130),
}
# A crash just after one write leaves what a crash just before the next does.
MOMENTS = [("crash", False), ("full disk", False), ("ctrl-c", True)]


@contextmanager
def failing_at(step, fault):
    """Each file is written and then published; the fault strikes just before or after that.

    It yields the files that were published.
    """
    steps, struck, targets = count(), [], []

    def tick():
        if next(steps) == step or (struck and fault != "ctrl-c"):
            struck.append(True)
            raise FAULTS[fault][0]()

    def publishing(real):
        def publish(source, target):
            tick()
            real(source, target)
            targets.append(Path(target).absolute())
            tick()

        return publish

    def unless_crashed(real):
        return lambda *given, **named: (
            None if struck and fault == "crash" else real(*given, **named)
        )

    with (
        mock.patch.multiple(os, **{n: publishing(getattr(os, n)) for n in PUBLISHING}),
        mock.patch.multiple(os, **{n: unless_crashed(getattr(os, n)) for n in CLEANING}),
    ):
        yield targets
    assert struck or step is None


EVERY_WRITE = bool(os.environ.get("FORESEAL_EVERY_WRITE"))
# Most writes of these scenes are those of another, so by default only the kinds that each adds are
# interrupted, at the last path that matches each pattern.
ADDED = {
    "correct the clock": [],
    "look at a file": ["sketches/*"],
    "pilot": ["rehearsals/*"],
    "training": [],
    "export": ["export.json", "tests.csv"],
    "report": ["*.html"],
    "hub submit": ["notes/*"],
    "hub signed": [],
    "hub round": ["log/*/*"],
    "hub amend": ["notes/*"],
    "hub vintage": [],
    "hub run": ["sketches/*", "data/*/*"],
    "items register": [],
    "items submit": [],
    "items run": [],
    "events run": [],
    "code run": [],
    "code fails": ["log/*/*"],
    "code export": [],
    "failure export": ["openings/*/*/*"],
    "rehearse": ["rehearsals/*"],
    "later data": [],
    "seal": ["*.sealed"],
    "sealed run": ["sketches/*"],
    "distinction": [],
}
# By verb, the entry that stands even if there is no room for the copies and counts beside it.
STANDING_ENTRIES = {
    "register": "plan",
    "submit": "submission",
    "round": "round",
    "vintage": "vintage",
    "run": "result",
}


@pytest.mark.parametrize("name", [name for name in SCENES if EVERY_WRITE or ADDED.get(name) != []])
def test_nothing_is_lost_and_the_next_command_works(tmp_path, name):
    with playing(SCENES[name], tmp_path) as play:
        with failing_at(None, None) as targets:
            play.lab(*play.words, expect=play.scene.status)
        play.ended_unbroken()
        writes, judged = range(len(targets)), set()
        if name in ADDED and not EVERY_WRITE:
            writes = [max(n for n in writes if targets[n].match(kind)) for kind in ADDED[name]]
        assert writes
        for write, (fault, is_after) in product(writes, MOMENTS):
            print(f"{fault} at {targets[write]}")
            play.reset()
            with failing_at(2 * write + is_after, fault) as published, suppress(Crash):
                done = play.lab(*play.words, expect=None)
                stands = play.new_entries()[STANDING_ENTRIES.get(play.scene.verb)]
                borne = [0] if fault == "full disk" and stands else []
                assert done.status in (FAULTS[fault][1], *borne), done.text
            # Ctrl-C after one write mostly leaves the same files as a full disk before the next.
            if (left := (len(published), files_by_kind(play.root))) not in judged:
                judged.add(left)
                play.assert_sound()


def files_by_kind(root):
    """Return the paths below a folder, without the digests and random names in them."""
    paths = (f"{at}/{name}" for at, _, names in os.walk(root) for name in names)
    return tuple(sorted(re.sub(r"\b[0-9a-f]{2,}\b", "", path) for path in paths))


def test_each_file_is_synced_before_the_entry_that_names_it(tmp_path, monkeypatch):
    lab, events = ForecastLab(tmp_path / "lab"), []

    def recording(real):
        return lambda source, target: (events.append(Path(target)), real(source, target))

    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append("sync"))
    monkeypatch.setattr(os, "link", recording(os.link))
    monkeypatch.setattr(os, "replace", recording(os.replace))
    registered(lab)
    published = [index for index, event in enumerate(events) if event != "sync"]
    assert all(events[index - 1] == events[index + 1] == "sync" for index in published)
    inside = [e for e in events if e != "sync" and e.is_relative_to(lab.registry)]
    parts = [path.relative_to(lab.registry).parts[0] for path in inside]
    assert parts[-3:] == ["signatures", "log", "HEAD"]
    assert parts.count("objects") == 5
