"""A result's display in a notebook."""

from html import escape

from foreseal.study.contract import Json


def render_result(result: Json) -> str:
    return f"<p>{escape(str(result['verdicts']))}</p>"
