"""What users declare: notes, deviations, and looks that happened outside the tool."""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from foreseal.errors import InvalidInput
from foreseal.gate.access import sign_as_usual
from foreseal.gate.leaks import footprint_of
from foreseal.gate.likeness import RowLibrary, known_data
from foreseal.gate.plans import study_named
from foreseal.gate.session import Draft, Session
from foreseal.gate.studyfile import files_at
from foreseal.store.log import Entry
from foreseal.store.registry import Content
from foreseal.study.contract import Span
from foreseal.study.footprint import Footprint, hash_series, hash_source
from foreseal.times import format_instant


def add_note(content: Content, topic: str, text: str, date: datetime | None = None) -> str:
    if not text.strip():
        raise InvalidInput(f"The {topic} has no text.")
    dated = date and format_instant(date)
    fields = {"topic": topic, "text": text, "date": dated, "salt": os.urandom(16).hex()}
    return content.add_object("note", fields)


def log_note(session: Session, study: str, topic: str, text: str, date: datetime | None) -> Entry:
    history = session.history()
    name = history.find(study_named(study))["study"]
    session.sign_as_registered(history, name)
    content = Content()
    note = add_note(content, topic, text, _in_the_past(session, date))
    return session.record(Draft("note", name, {"note": note}, content))


def declare_look(
    session: Session,
    text: str,
    *,
    study: str | None,
    source: str | None,
    files: Sequence[Path],
    at: datetime | None,
    span: Span,
) -> Entry:
    if span.intersect(Span()) is None:
        raise InvalidInput("The look's time range ends before it starts.")
    history, rows = session.history(), RowLibrary(session.state)
    seen = []
    if study:
        plan = history.find(study_named(study))
        study = str(plan["study"])
        session.sign_as_registered(history, study)
        seen.append(history.outcomes(plan))
    if source:
        seen.append(Footprint(hash_source(source)))
    if files:
        data = footprint_of(files_at(files), rows)
        seen.append(rows.related(data, known_data(session.state, history)))
    if not seen:
        raise InvalidInput("Say what was looked at.", hint="name a study, a --source or a --file")
    sign_as_usual(session, history)
    content = Content()
    when = _in_the_past(session, at)
    fields = {
        "at": when and format_instant(when),
        "releases": [
            data.moved_to(hash_series(span)).to_json() | {"role": "outcomes"} for data in seen
        ],
        "note": add_note(content, "look", text, when),
        "imported": None,
    }
    if not any(
        history.outcomes(plan).same_data(data) for plan in history.all("plan") for data in seen
    ):
        session.notify("No registered study has that source or data. It counts against later ones.")
    session.state.create()
    rows.keep()
    return session.record(Draft("look", study, fields, content))


def _in_the_past(session: Session, moment: datetime | None) -> datetime | None:
    if moment and moment > session.now():
        raise InvalidInput(f"{format_instant(moment)} is in the future.")
    return moment
