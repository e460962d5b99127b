"""The SDK's half for agent runtimes: resolving locally, and reporting runs."""

from playgate_client.runtime.agent import Agent
from playgate_client.runtime.reporter import ReportCounts
from playgate_client.runtime.run import Run
from playgate_client.runtime.runtime import AsyncRuntime, Runtime
from playgate_client.runtime.skill import Skill

__all__ = ["Agent", "AsyncRuntime", "ReportCounts", "Run", "Runtime", "Skill"]
