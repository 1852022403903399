"""The JSON Schemas: checking documents against them, and writing out their defaults."""

import difflib
import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from foreseal.errors import InvalidInput
from foreseal.store.canonical import field_name
from foreseal.times import format_instant, parse_instant

Schema = dict[str, Any]

_PACKAGE = Path(__file__).parent.parent
_CHECKOUT = _PACKAGE.parent.parent / "schemas"
# A wheel carries the schemas inside the package; a checkout keeps them at its top level.
FOLDER = _CHECKOUT if _PACKAGE.parent.name == "src" else _PACKAGE / "schemas"
_SUFFIX = ".schema.json"
_MOST_PROBLEMS = 50


@cache
def load_schema(name: str) -> Schema:
    schema: Schema = json.loads((FOLDER / f"{name}{_SUFFIX}").read_bytes())
    return schema


def resolve(schema: Schema, name: str) -> tuple[Schema, str]:
    """Follow `$ref`s from a part of the schema `name`; keywords beside a `$ref` win."""
    while "$ref" in schema:
        file, _, pointer = schema["$ref"].partition("#")
        name = file.removesuffix(_SUFFIX) or name
        target = load_schema(name)
        for part in pointer.split("/")[1:]:
            target = target[part]
        schema = target | {key: value for key, value in schema.items() if key != "$ref"}
    return schema, name


def with_defaults(document: Any, name: str, schema: Schema | None = None) -> Any:
    """A copy with absent `properties` set to their defaults and `date-time` strings in UTC."""
    schema, name = resolve(load_schema(name) if schema is None else schema, name)
    if isinstance(document, dict):
        properties = schema.get("properties", {})
        resolved = {key: resolve(part, name)[0] for key, part in properties.items()}
        defaults = {key: part["default"] for key, part in resolved.items() if "default" in part}
        others = schema.get("additionalProperties")
        others = others if isinstance(others, dict) else {}
        return {
            key: with_defaults(value, name, properties.get(key, others))
            for key, value in (defaults | document).items()
        }
    if isinstance(document, list):
        return [with_defaults(item, name, schema.get("items", {})) for item in document]
    if isinstance(document, str) and schema.get("format") == "date-time":
        return format_instant(parse_instant(document))
    # TOML's 24.0 and 24 are one JSON number, so they must be one Python value.
    return int(document) if isinstance(document, float) and document.is_integer() else document


def validate(document: Any, name: str, what: str) -> None:
    errors = islice(_validator(name).iter_errors(document), _MOST_PROBLEMS)
    problems = [problem for error in errors for problem in _explain(error)]
    if problems:
        raise InvalidInput(f"{what} is not valid.", dict.fromkeys(problems))


@cache
def _validator(name: str) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012

    def pattern(validator: Any, regex: str, value: Any, schema: Schema) -> Iterator[Any]:
        # Python's `$` also matches before a final newline; JSON Schema's does not.
        if isinstance(value, str) and not re.search(re.sub(r"\$$", r"\\Z", regex), value):
            yield ValidationError(f"{value!r} is not {schema.get('title', f'like {regex}')}")

    formats = FormatChecker(())
    formats.checks("date-time", InvalidInput)(
        lambda value: not isinstance(value, str) or bool(parse_instant(value))
    )

    def local(uri: str) -> Any:
        # Without `$schema`, jsonschema keeps this validator's `pattern` across files.
        contents = dict(load_schema(uri.removesuffix(_SUFFIX)))
        del contents["$schema"]
        return DRAFT202012.create_resource(contents)

    registry: Any = Registry(retrieve=cache(local))  # type: ignore[call-arg]
    strict = validators.extend(Draft202012Validator, {"pattern": pattern})  # type: ignore[no-untyped-call]
    return strict({"$ref": f"{name}{_SUFFIX}"}, registry=registry, format_checker=formats)


def _explain(error: Any) -> Iterator[str]:
    path = tuple(error.absolute_path)
    if error.validator == "additionalProperties":
        known = error.schema.get("properties", {})
        for key in error.instance.keys() - known.keys():
            nearest = difflib.get_close_matches(key, known, n=1)
            advice = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(known)}"
            yield f"{field_name((*path, key))}: unknown field; {advice}"
    else:
        message = str(error.cause or error.message)
        if error.validator == "const":
            message += f", not {error.instance!r}"
        yield f"{field_name(path)}: {message if len(message) < 300 else '...' + message[-200:]}"
