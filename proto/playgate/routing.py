"""Which tasks a canary gets."""

from mmh3 import mmh3_32_uintdigest


def bucket(change_id: str, task_id: str) -> int:
    """A task's place, from 0 to 9,999, under one canary."""
    return mmh3_32_uintdigest(f"{change_id}:{task_id}".encode()) * 10000 >> 32


def on_canary(change_id: str, task_id: str, percent: int) -> bool:
    return task_id != "" and bucket(change_id, task_id) < percent * 100
