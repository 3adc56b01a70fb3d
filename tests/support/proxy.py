"""A TCP proxy on loopback that can stop delivering on some of its connections without closing them."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, port):
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self.consumers, self._silenced = [], set(), set()
        threading.Thread(target=self._accept, daemon=True).start()

    def silence_consumers(self):
        self._silenced |= self.consumers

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
                    threading.Thread(target=self._pump, args=[source, sink, near], daemon=True).start()

    def _pump(self, source, sink, client):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if b"BRPOP" in data:
                    self.consumers.add(client)
                if client not in self._silenced:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
