"""Turns skills in other tools' files into proposals, safely enough to run on every merge."""
