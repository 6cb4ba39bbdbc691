"""A pipe whose audio is still being made."""

import os
import queue
import threading

CHUNK_BYTES, MOST_CHUNKS = 1 << 16, 4096


class LiveStream:
    """A thread keeps emptying the pipe, or a recorder would drop sound while a model loads or runs."""

    def __init__(self, descriptor: int, name: str = "<stdin>") -> None:
        self.title, self.rest = name, b""
        self.chunks, self.room = queue.SimpleQueue[bytes](), threading.Semaphore(MOST_CHUNKS)
        threading.Thread(target=self._drain, args=[descriptor], daemon=True).start()
        self.has_ended = False

    def _drain(self, descriptor: int) -> None:
        try:
            while self.room.acquire() and (chunk := os.read(descriptor, CHUNK_BYTES)):
                self.chunks.put(chunk)
        finally:
            self.end()

    def end(self) -> None:
        """After what has come so far. A signal's handler may call it."""
        self.chunks.put(b"")

    def peek(self, count: int) -> bytes:
        """The next `count` bytes, which stay to be read, or fewer at the end."""
        while len(self.rest) < count and not self.has_ended:
            self.rest += (chunk := self.chunks.get())
            self.has_ended = not chunk
            self.room.release()
        return self.rest[:count]

    def read(self, most: int, unit: int = 1) -> bytes:
        """The whole `unit`s that have come, without waiting for more than one."""
        self.peek(unit)
        count = min(most, len(self.rest)) // unit * unit
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken
