"""Users' files and frames as typed columns. Importing this package does not import polars."""

from foreseal.tables.declared import Column, Declared, Layout

__all__ = ["Column", "Declared", "Layout"]
