"""A study's report: a pure function of the log and of the study's own objects."""

from html import escape

from foreseal.review.status import log_line
from foreseal.store.registry import Registry
from foreseal.study.history import History


def render_report(registry: Registry, history: History, study: str) -> str:
    text = escape(render_markdown(registry, history, study))
    return f'<!doctype html><meta charset="utf-8"><pre>{text}</pre>\n'


def render_markdown(registry: Registry, history: History, study: str) -> str:
    entries = [entry for entry in history.log.entries if entry["study"] == study]
    lines = [f"- {log_line(registry, history, entry)['what']}" for entry in entries]
    return "\n".join([f"# {study}", "", f"Plan {history.find(study)['plan']}", "", *lines, ""])
