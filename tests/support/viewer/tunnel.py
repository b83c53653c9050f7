"""A TCP forwarder on this machine, which is all that `ssh -L` is to a browser and a server."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def serving(server):
    """Runs a socketserver on a thread."""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Tunnel(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target_port, self._open = self.server_address[1], target_port, []

    def finish_request(self, near, _address):
        with socket.create_connection(("127.0.0.1", self._target_port)) as far:
            self._open += [near, far]
            back = threading.Thread(target=_copy, args=(far, near), daemon=True)
            back.start()
            _copy(near, far)
            back.join()

    def drop_connections(self):
        for end in list(self._open):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
