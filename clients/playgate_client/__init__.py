"""The Playgate SDK."""
