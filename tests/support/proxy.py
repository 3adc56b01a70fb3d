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
        self._target, self._delay = port, delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self.consumers, self._silenced = [], set(), set()
        threading.Thread(target=self._accept, daemon=True).start()

    def silence_consumers(self):
        self._silenced |= self.consumers

    def forget_connections(self):
        """As a firewall does: Linux drops their packets, and acknowledges none."""
        self._silenced |= set(self._sockets)
        for each in self._sockets:
            each.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(_DROP_ALL)))

    def close(self):
        for each in [self._listener, *self._sockets]:
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=[source, sink, near], daemon=True).start()

    def _pump(self, source, sink, client):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if b"BRPOP" in data:
                    self.consumers.add(client)
                time.sleep(self._delay)
                if client not in self._silenced:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
