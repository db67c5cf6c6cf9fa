"""The transport for messages between the session's process and the window's."""

import pickle
import queue
import threading
from contextlib import suppress
from typing import IO, Any

from mfn3d.viewer.protocol import Message


class Channel:
    """Pickled messages over a pair of pipes between this program's own processes. Sending never blocks."""

    def __init__(self, input_pipe: IO[bytes], output_pipe: IO[bytes]) -> None:
        self.is_open = True  # until the peer has disconnected and all its messages have been received
        # In both queues, None marks the end of the stream.
        self._inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_messages, args=[output_pipe], daemon=True)
        self._writer.start()
        threading.Thread(target=self._read_messages, args=[input_pipe], daemon=True).start()

    def send(self, name: str, value: Any) -> None:
        if self._writer.is_alive():
            self._outbox.put((name, value))

    def receive(self, timeout_seconds: float = 0) -> list[Message]:
        """All pending messages, after waiting up to `timeout_seconds` for the first."""
        messages: list[Message] = []
        with suppress(queue.Empty):
            while self.is_open:
                message = self._inbox.get(timeout=0 if messages else timeout_seconds)
                if message is None:
                    self.is_open = False
                else:
                    messages.append(message)
        return messages

    def close(self) -> None:
        """Flush the queued messages, and close the output pipe."""
        self._outbox.put(None)
        self._writer.join()

    def _read_messages(self, pipe: IO[bytes]) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError), pipe:
            while True:
                self._inbox.put(pickle.load(pipe))
        self._inbox.put(None)

    def _write_messages(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            for message in iter(self._outbox.get, None):
                pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
