"""Runs a playbook step by step, with the kernel keeping its checkpoints and its gates."""

from playgate_client.executor.executor import Executor
from playgate_client.executor.outcome import Halted, Outcome
from playgate_client.executor.tools import current_step

__all__ = ["Executor", "Halted", "Outcome", "current_step"]
