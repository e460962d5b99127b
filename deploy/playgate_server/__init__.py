"""Wiring, settings, the embedded Postgres and the demo company."""
