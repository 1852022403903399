"""Geometry for the report's plots, which templates draw as inline SVG."""

from foreseal.review.report.plots.curves import figures
from foreseal.review.report.plots.forest import forests

__all__ = ["figures", "forests"]
