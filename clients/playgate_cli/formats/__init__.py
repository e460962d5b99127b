"""The files that Playgate reads and writes: its own, and other tools'."""
