"""Canonical JSON, digests, objects, the log, and where their bytes live."""
