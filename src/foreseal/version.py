"""Raise this whenever the report or a schema changes: `audit` compares only its own release's."""

VERSION = "0.1.0"
