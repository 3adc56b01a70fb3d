"""A TCP proxy on loopback that can delay what it carries, or stop delivering without closing its connections."""

import contextlib
import ctypes
import socket
import struct
import threading
import time

_SO_ATTACH_FILTER = 26
_DROP_ALL = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # A BPF program: return 0.


class Proxy:
    def __init__(self, port, delay=0):
        self._target, self.delay = port, delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self.consumers, self._silenced = set(), set(), set()
        threading.Thread(target=self._accept, daemon=True).start()

    def silence_consumers(self):
        self._silenced |= self.consumers

    def forget_connections(self):
        """As a firewall does: Linux drops their packets, and acknowledges none."""
        self._silenced |= (forgotten := set(self._sockets))
        program = struct.pack("HP", 1, ctypes.addressof(_DROP_ALL))
        for each in forgotten:
            with contextlib.suppress(OSError):
                each.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)

    def close_forgotten(self):
        _hang_up(*self._silenced)

    def close(self):
        _hang_up(self._listener, *self._sockets)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=[self._listener.accept()[0]], daemon=True).start()

    def _carry(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", self._target)) as far:
            for each in (near, far):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {near, far}
            (replies := threading.Thread(target=self._pump, args=[far, near, near], daemon=True)).start()
            self._pump(near, far, near)
            replies.join()
            for kept in (self._sockets, self.consumers, self._silenced):
                kept.difference_update({near, far})

    def _pump(self, source, sink, client):
        try:
            while data := source.recv(65536):
                if b"BRPOP" in data:
                    self.consumers.add(client)
                time.sleep(self.delay)
                if client not in self._silenced:
                    self._deliver(data, sink)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            _hang_up(source, sink)

    def _deliver(self, data, sink):
        sink.sendall(data)


class CuttingProxy(Proxy):
    """Lets PostgreSQL say so many times that it is ready for a query. The next time, it hangs up after `last_words`."""

    def __init__(self, port, replies, last_words):
        super().__init__(port)
        self._replies, self._last_words = replies, last_words

    @property
    def has_cut(self):
        return self._replies < 0

    def _deliver(self, data, sink):
        before, ready, _ = data.partition(b"Z\0\0\0\x05")
        self._replies -= bool(ready)
        if ready and self._replies == -1:
            sink.sendall(before + self._last_words)
            raise ConnectionAbortedError
        sink.sendall(data)


def _hang_up(*sockets):
    """Unlike `close`, this wakes a thread that is reading."""
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
