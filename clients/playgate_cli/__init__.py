"""The `playgate` command."""
