"""A pipe whose audio is still being made."""

import os
import queue
import threading

CHUNK_BYTES, MOST_CHUNKS = 1 << 16, 4096


class LiveStream:
    """A thread keeps emptying the pipe, or a recorder would drop sound while a model loads or runs."""

    def __init__(self, descriptor: int, name: str = "<stdin>") -> None:
        self.title, self.rest = name, b""
        self.chunks: queue.Queue[bytes] = queue.Queue(MOST_CHUNKS)
        threading.Thread(target=self._drain, args=[descriptor], daemon=True).start()
        self.has_ended = False

    def _drain(self, descriptor: int) -> None:
        try:
            while chunk := os.read(descriptor, CHUNK_BYTES):
                self.chunks.put(chunk)
        finally:
            self.chunks.put(b"")

    def wait(self) -> bool:
        """Until there are bytes to read; False if there will be none."""
        if not self.rest and not self.has_ended:
            self.rest = self.chunks.get()
            self.has_ended = not self.rest
        return bool(self.rest)

    def read(self, most: int) -> bytes:
        """What has come, without waiting for more."""
        self.wait()
        taken, self.rest = self.rest[:most], self.rest[most:]
        return taken
