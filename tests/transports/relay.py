"""A TCP relay on loopback that behaves like a poor network."""

import contextlib
import socket
import threading
import time
from queue import SimpleQueue

from tests.served_study import free_ports


def in_background(task, *arguments):
    threading.Thread(target=task, args=arguments, daemon=True).start()


def hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


class Connection:
    def __init__(self, dialler):
        self.dialler, self.listener = dialler, socket.socket()
        self.is_lost = False

    def cut(self):
        hang_up(self.dialler)
        hang_up(self.listener)


class Relay:
    """From `address` to `port`. Like a proxy it takes all that is sent, and passes it on later."""

    def __init__(self):
        self.bytes_per_second = float("inf")
        self.seconds_to_open = 0
        self.dials, self._connections = [], []
        self._door = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._door.getsockname()[1]}"
        (self.port,) = free_ports(1)
        in_background(self._accept)

    def cut(self):
        """Both ends are told."""
        for connection in list(self._connections):
            connection.cut()

    def lose(self):
        """Nothing more gets through on the open connections, and neither end is told."""
        for connection in list(self._connections):
            connection.is_lost = True

    def reset(self):
        """As when a NAT forgets its connections: only the end that dialled is told."""
        for connection in list(self._connections):
            connection.is_lost = True
            hang_up(connection.dialler)

    def close(self):
        hang_up(self._door)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection = Connection(self._door.accept()[0])
                self.dials.append(time.monotonic())
                in_background(self._open, connection)

    def _open(self, connection):
        time.sleep(self.seconds_to_open)
        if connection.listener.connect_ex(("127.0.0.1", self.port)):
            connection.cut()
            return
        ends = connection.dialler, connection.listener
        for source, target in (ends, ends[::-1]):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            queue = SimpleQueue()
            in_background(self._take, source, queue)
            in_background(self._pass_on, queue, target, connection)
        self._connections.append(connection)

    def _take(self, source, queue):
        with contextlib.suppress(OSError):
            while data := source.recv(2**14):
                queue.put((time.monotonic(), data))
        queue.put(None)

    def _pass_on(self, queue, target, connection):
        due = 0
        with contextlib.suppress(OSError):
            for arrival, data in iter(queue.get, None):
                due = max(due, arrival) + len(data) / self.bytes_per_second
                time.sleep(max(0, due - time.monotonic()))
                if not connection.is_lost:
                    target.sendall(data)
        if not connection.is_lost:
            connection.cut()
