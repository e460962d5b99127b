"""The kinds of resource: one row each in `table.py`, and their validators."""
