"""Keeps a snapshot current by following `Watch`, through outages and silence."""

import logging
import random
import threading
import time
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any

import grpc

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_client.failures import ACCESS_DENIED
from playgate_client.forks import process
from playgate_client.runtime.cache import Cache, Confirmed
from playgate_client.runtime.snapshot import Snapshot
from playgate_client.session import Session
from playgate_client.wire import Channel

log = logging.getLogger("playgate")

_FIRST_MESSAGE_SECONDS = 10.0
_SAVED_START_SECONDS = 3.0  # How long to try for the server before starting from the disk.

# A message, why the stream ended, or None to end it from our side.
Inbox = SimpleQueue[pb.WatchResponse | PlaygateError | None]


class Watcher:
    def __init__(self, session: Session, resources: Sequence[str], cache: Cache) -> None:
        self.snapshot = Snapshot()
        self.confirmed: Confirmed | None = None
        self.error: PlaygateError | None = None
        self.restores = 0
        self._session, self._resources, self._cache = session, resources, cache
        self._last_message_at = time.monotonic()
        self._fresh_until = 0.0
        self._saved: Confirmed | None = None
        self._inbox: Inbox = SimpleQueue()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="playgate-watch", daemon=True)

    @property
    def stale_for(self) -> float:
        # Read off the clock, so that it is right even while our thread is held up.
        now = time.monotonic()
        return 0.0 if now < self._fresh_until else now - self._last_message_at

    @property
    def access_error(self) -> PlaygateError | None:
        error = self.error
        return error if error and error.reason in ACCESS_DENIED else None

    def start(self, inherited: Confirmed | None = None) -> None:
        """Returns once there is something to serve: the server's snapshot, or else a saved one.

        That is the disk's, or the one `inherited` from before a fork if that is newer.
        """
        process.require_grpc()
        found = [each for each in (inherited, self._cache.load()) if each]
        usable = [each for each in found if not self._cache.why_unusable(each)]
        if saved := min(usable, key=lambda each: each.age, default=None):
            self.snapshot = saved.snapshot
            self.confirmed = self._saved = saved
            self._last_message_at -= max(saved.age, 0)
        self._thread.start()
        try:
            self._await_server(bool(saved), self._cache.why_unusable(found[0]) if found else "")
        except BaseException:
            self.close()
            raise

    def _await_server(self, saved: bool, why_unusable: str) -> None:
        began = time.monotonic()
        limit = min(self._session.timeout, _SAVED_START_SECONDS) if saved else self._session.timeout
        with self._changed:
            while self.stale_for:
                waited, error = time.monotonic() - began, self.error
                if error and error.reason.code in ("INVALID_ARGUMENT", "NOT_FOUND"):
                    raise error
                if error and self.access_error:
                    raise error
                if waited > limit or (
                    error and (saved or waited > self._session.retry_limit(limit))
                ):
                    if saved:
                        log.warning("Starting from the saved snapshot, %.0f s old.", self.stale_for)
                        return
                    error = error or self._lost("did not answer in time")
                    raise PlaygateError(error.reason, f"{error.message} {why_unusable}".rstrip())
                self._changed.wait(0.1)

    def wait_for(self, position: int, timeout: float) -> bool:
        deadline, pause = time.monotonic() + timeout, 0.1

        def settled() -> bool:
            over = self.access_error is not None or self._closed.is_set()
            return over or self.snapshot.position >= position

        with self._changed:
            while not self._changed.wait_for(settled, min(pause, deadline - time.monotonic())):
                if time.monotonic() >= deadline:
                    break
                # Events that change nothing for us move the position only at the next heartbeat.
                # A new stream tells it at once.
                if not self.stale_for:
                    self._inbox.put(None)
                pause *= 3
        return self.snapshot.position >= position

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._inbox.put(None)
            self._changed.notify_all()
        self._thread.join()
        self._fresh_until = 0.0

    def _follow(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause * random.uniform(0.5, 1)):
            try:
                pause = min(max(2 * pause, 0.1), 10.0 if self.access_error else 2.0)
                for parts in self._updates():
                    self._apply(parts)
                    pause = 0.1
                pause = 0.0
            except PlaygateError as error:
                self._fail(error)
            except Exception as error:  # If this thread ended, a rollback would never arrive.
                log.exception("The runtime failed to follow the server.")
                self._fail(PlaygateError(Reason.INTERNAL, f"The watch failed: {error!r}"))
            self._save()

    def _updates(self) -> Iterator[list[pb.WatchResponse]]:
        """The whole updates of one stream, on a connection of its own in case the last is dead."""
        inbox: Inbox = SimpleQueue()
        with self._changed:
            if self._closed.is_set():
                return
            self._inbox = inbox
        request = pb.WatchRequest(
            resources=self._resources,
            etags=[entry.etag for entry in self.snapshot.entries.values()],
            position=self.snapshot.position,
            head_hash=self.snapshot.head_hash,
        )
        with (
            process.using_grpc(interrupt=lambda: inbox.put(None)) as answered,
            (channel := Channel(grpc, self._session.wire.endpoint)).grpc,
        ):
            call = channel.stub(pb.WatchRequest)(request, metadata=self._session.metadata)
            threading.Thread(target=self._read, args=(call, inbox), daemon=True).start()
            silence, sequence, parts = _FIRST_MESSAGE_SECONDS, 0, []
            while message := self._next(inbox, silence):
                sequence += 1
                if message.sequence != sequence:
                    raise self._lost(f"sent message {message.sequence} in place of {sequence}")
                silence = _FIRST_MESSAGE_SECONDS if message.more else _silence_limit(message)
                parts.append(message)
                if not message.more:
                    answered.set()
                    yield parts
                    parts = []

    def _read(self, call: Any, inbox: Inbox) -> None:
        # On a thread of its own, because a read of a stream cannot be given a time limit.
        try:
            for message in call:
                inbox.put(message)
            inbox.put(self._lost("ended the watch"))
        except grpc.RpcError as failure:
            inbox.put(self._session.error(failure))

    def _next(self, inbox: Inbox, silence: float) -> pb.WatchResponse | None:
        if inbox.empty():  # So a burst of updates is written once.
            self._save()
        try:
            item = inbox.get(timeout=silence)
        except Empty:
            raise self._lost(f"has been silent for {silence:.1f} s") from None
        if isinstance(item, PlaygateError):
            raise item
        return item

    def _apply(self, parts: list[pb.WatchResponse]) -> None:
        snapshot = self.snapshot.after(parts)
        self._session.wire.reached = True
        if any(part.restored for part in parts):
            log.warning(
                "The server's log no longer holds position %d as it was, so it has been restored "
                "or replaced. Now serving what it has at position %d.",
                self.snapshot.position,
                snapshot.position,
            )
            self.restores += 1
            self._saved = None
            # Or the client's reads would wait for writes that are gone.
            self._session.wire.position = min(self._session.wire.position, snapshot.position)
        if self.error:
            log.info("The runtime is current again after %.1f s.", self.stale_for)
        before = self.snapshot
        with self._changed:
            self.snapshot, self.error, self._last_message_at = snapshot, None, time.monotonic()
            self.confirmed = Confirmed(snapshot, time.time())
            self._fresh_until = self._last_message_at + _silence_limit(parts[-1])
            self._changed.notify_all()
        for resource in snapshot.disabled - before.disabled:
            log.warning("%s has been disabled, and is no longer served.", resource)
            self._cache.drop_files(before.files_of(resource))

    def _fail(self, error: PlaygateError) -> None:
        if self.error:
            log.debug("The runtime still cannot follow the server. %s", error)
        if self.access_error:
            return
        if error.reason in ACCESS_DENIED:
            # It would never hear of a rollback, so it must not go on serving.
            log.error("The runtime has stopped serving. %s", error)
            self._cache.forget()
        elif not self.error:
            log.warning("The runtime is stale, and keeps trying. %s", error)
        with self._changed:
            self.error, self._fresh_until = error, 0.0
            if self.access_error:
                self.snapshot, self.confirmed, self._saved = Snapshot(), None, None
            self._changed.notify_all()

    def _save(self) -> None:
        if self.confirmed and self._cache.is_behind(self._saved, self.confirmed):
            self._cache.save(self.confirmed)
            self._saved = self.confirmed

    def _lost(self, what: str) -> PlaygateError:
        address = self._session.wire.endpoint.address
        return PlaygateError(Reason.UNAVAILABLE, f"The server at {address} {what}.")


def _silence_limit(message: pb.WatchResponse) -> float:
    return 2 * message.heartbeat_seconds + 1
