#!/usr/bin/env python3
"""Passes a rehearsal's report, given on standard input, if nothing went wrong in it."""

import json
import sys

report = json.load(sys.stdin)
if not report["succeeded"] or report["rows_lost"]:
    sys.exit("The rehearsal failed or lost rows.")
