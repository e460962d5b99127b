"""An executor's hold on an execution: an open stream, which also brings the server's updates."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import grpc

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.states import UNFINISHED
from playgate_client.client import Client
from playgate_client.failures import RETRYABLE

_MAX_OUTAGE_SECONDS = 120  # Long enough for the server to restart.
_RETRY_SECONDS = 0.2


class Hold:
    """Everything here comes from the kernel, so a resumed run sees what an unbroken one would."""

    def __init__(self, client: Client, execution_id: str) -> None:
        self.execution = pb.Execution(id=execution_id)
        self.skills: dict[str, pb.Skill] = {}
        self.scripts_run_once: set[str] = set()  # Skills whose scripts must not be run again.
        self.inputs: dict[str, str] = {}
        self.persona = ""
        self.outputs: list[str] = []
        self.note = ""  # Of the person who refused or stopped the run.
        self._client = client
        self._changed = threading.Condition()
        self._call: Any = None
        self._connected = self._closed = False
        self._failure: PlaygateError | None = None
        self._thread = threading.Thread(
            target=self._stay_connected, name="playgate-hold", daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            if self._call is not None:
                self._call.cancel()
        self._thread.join()

    def until(self, condition: Callable[[pb.Execution], object]) -> pb.Execution:
        """Waits for the execution to meet a condition while it is held. Raises if it has ended."""
        with self._changed:
            while True:
                execution = self.execution
                if execution.state and execution.state not in UNFINISHED:
                    raise Ended
                if self._failure:
                    raise self._failure
                if self._connected and condition(execution):
                    return execution
                self._changed.wait()

    def until_connected(self) -> pb.Execution:
        return self.until(lambda _: True)

    def until_ended(self) -> pb.Execution:
        with suppress(Ended):
            self.until(lambda _: False)
        return self.execution

    def confirm(self) -> None:
        """Comes before anything that has an effect, so that only the holder has any."""
        self.until_connected()
        # News of a takeover may still be on its way, so an open stream proves nothing.
        now = self._client.get_execution(execution_id=self.execution.id)
        self.until(lambda heard: heard.stream_version >= now.stream_version)

    def _stay_connected(self) -> None:
        session, lost = self._client._session, time.monotonic()
        while True:
            try:
                self._listen()
                # This is raised only if the stream ended before the execution did.
                error = PlaygateError(
                    Reason.INTERNAL, "The server closed the run's stream. Resume it."
                )
            except grpc.RpcError as failure:
                error = session.error(failure)
            except ValueError:  # How gRPC says that its channel is closed.
                error = PlaygateError(Reason.WRONG_STATE, "The client was closed during the run.")
            with self._changed:
                lost = time.monotonic() if self._connected else lost
                self._connected = False
                waited_enough = time.monotonic() - lost > session.retry_limit(_MAX_OUTAGE_SECONDS)
                if self._closed or error.reason not in RETRYABLE or waited_enough:
                    self._failure = error
                    self._changed.notify_all()
                    return
            time.sleep(_RETRY_SECONDS)

    def _listen(self) -> None:
        session, outputs = self._client._session, []
        request = pb.HoldExecutionRequest(
            execution_id=self.execution.id, epoch=self.execution.epoch
        )
        with self._changed:
            if self._closed:
                return
            self._call = session.wire.stub(type(request))(request, metadata=session.metadata)
        for news in self._call:
            session.wire.reached = True
            match news.WhichOneof("news"):
                case "skill":
                    self.skills[news.skill.name] = news.skill.skill
                    if news.skill.scripts_run_once:
                        self.scripts_run_once.add(news.skill.name)
                case "start":
                    self.inputs = {each.name: each.text for each in news.start.inputs}
                    self.persona = news.start.persona
                case "output":
                    outputs.append(news.output)
                case "note":
                    self.note = news.note
                case "execution":
                    with self._changed:
                        self.execution, self.outputs = news.execution, outputs
                        self._connected = True
                        self._changed.notify_all()


class Ended(Exception):
    """The execution has ended, in whatever way."""
