"""The event store and the one path by which events reach it."""
