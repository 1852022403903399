"""Write reference/study-file.md from the schemas: `python docs/study_file.py`."""

import json
from collections.abc import Iterator
from pathlib import Path

from foreseal.evaluators import EVALUATORS, evaluator_named
from foreseal.store.schemas import Name, Schema, load_schema, resolve

PAGE = Path(__file__).parent / "reference" / "study-file.md"
INTRODUCTION = """\
# Study file

A study file is TOML, or the same structure as JSON. `foreseal init` writes a commented one, and
`protocol.evaluator` decides which fields apply. Paths are relative to the file. A pinned folder
stands for every file below it, except hidden ones, registries and `__pycache__`. Times need an
offset; a date means its UTC midnight. On this page, a *release* is one published value of an
outcome.

This page is generated from each evaluator's `schema.json` by `docs/study_file.py`.
"""
READING = """
With a built-in evaluator, [`read` and `columns`](input-files.md#declarations) may stand in each
table that describes files: `vintage`, `candidates`, any `features`, and a forecast's `family`.
"""
# The gate reads this field, so no evaluator's schema has it.
FOLLOWS = (
    "`follows`",
    "",
    "A registered study, of which this is an exploratory [follow-up](standing.md#follow-ups).",
)


def fields(schema: Schema, name: Name, path: str = "") -> Iterator[tuple[str, str, str]]:
    for key, part in schema.get("properties", {}).items():
        field, home = resolve(part, name)
        default = "required" if key in schema.get("required", ()) else ""
        if field.get("default") not in (None, {}, []):
            default = f"`{json.dumps(field['default'])}`"
        choices = field.get("enum", [field["const"]] if "const" in field else [])
        values = [f"`{choice}`" for choice in choices if choice is not None]
        meaning = field.get("description", "")
        if not all(value in meaning for value in values):
            meaning = f"{meaning} ({', '.join(values)})".lstrip()
        if meaning:
            yield f"`{path}{key}`", default, meaning.replace("|", "\\|")
        yield from fields(field, home, f"{path}{key}.")
        for keyword, mark in (("items", "[]"), ("additionalProperties", ".NAME")):
            if isinstance(field.get(keyword), dict):
                yield from fields(*resolve(field[keyword], home), f"{path}{key}{mark}.")


def table(title: str, rows: list[tuple[str, str, str]]) -> str:
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n## {title}\n\n| Field | Default | Meaning |\n|---|---|---|\n{lines}"


def is_listed(field: str) -> bool:
    """Tell whether a field gets a row. The headings and the last section cover the others."""
    names = field.strip("`").split(".")
    return not {"evaluator", "columns", "read"} & set(names)


def render() -> str:
    files = {name: evaluator_named(name).schema for name in sorted(EVALUATORS)}
    rows = {
        name: [row for row in fields(load_schema(file), file) if is_listed(row[0])]
        for name, file in files.items()
    }
    common = [row for row in rows["command"] if all(row in others for others in rows.values())]
    built_in = [own for name, own in rows.items() if name != "command"]
    shared = [row for row in built_in[0] if all(row in own for own in built_in)]
    sections = [
        table("Every study", [*common[:2], FOLLOWS, *common[2:]]),
        table("Every evaluator but `command`", [row for row in shared if row not in common]),
    ]
    for evaluator, own in rows.items():
        rest = [row for row in own if row not in common + shared]
        sections.append(table(f'`evaluator = "{evaluator}"`', rest))
    reading = list(fields(*resolve({"$ref": "#/$defs/read"}, "reading")))
    return INTRODUCTION + "".join(sections) + table("Each `read` table", reading) + READING


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
