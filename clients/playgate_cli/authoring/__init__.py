"""`optimize`, `evolve` and `compare`. They run on the author's machine and end in proposals."""
