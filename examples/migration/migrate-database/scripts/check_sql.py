#!/usr/bin/env python3
"""Passes SQL, given on standard input, that only adds."""

import os
import re
import sys

statements = [each.strip() for each in sys.stdin.read().split(";") if each.strip()]
most = float(os.environ["PLAYGATE_INPUT_MAX_STATEMENTS"])
if not 1 <= len(statements) <= most:
    sys.exit(f"There are {len(statements)} statements; write from 1 to {most:g}.")
for statement in statements:
    if not re.match(
        r"(?i)CREATE\s+(TABLE|(UNIQUE\s+)?INDEX)\s|ALTER\s+TABLE\s+\S+\s+ADD\s", statement
    ):
        sys.exit(f"Only adding a table, an index or a column is allowed, not: {statement}")
