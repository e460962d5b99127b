"""Threads that run SQL off the event loop, with a bounded queue in front of them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from psycopg import Cursor

from playgate.errors import PlaygateError, Reason
from playgate_kernel.log.database import THREADS, Database

T = TypeVar("T")


class Readers:
    def __init__(self, database: Database, max_waiting: int) -> None:
        self._database = database
        self._room = max_waiting
        self._idle = asyncio.Semaphore(THREADS)
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="reader")

    async def query(self, read: Callable[[Cursor[Any]], T]) -> T:
        def with_cursor() -> T:
            with self._database.rows() as cursor:
                return read(cursor)

        if self._room <= 0:
            raise PlaygateError(Reason.OVERLOADED, "Too many queries are waiting. Try again soon.")
        self._room -= 1
        try:
            await self._idle.acquire()
        finally:
            self._room += 1
        # A thread stays taken until its work ends, even if the caller has given up.
        reading = asyncio.get_running_loop().run_in_executor(self._threads, with_cursor)
        reading.add_done_callback(self._finished)
        return await asyncio.shield(reading)

    def _finished(self, reading: asyncio.Future[Any]) -> None:
        self._idle.release()
        reading.exception()  # Or asyncio reports it, if nobody is left to hear of it.
