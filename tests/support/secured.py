"""Hand-started clusters on loopback, for the tests of tokens and TLS."""

import contextlib
import socket
import socketserver
import sys
import threading
from urllib.parse import urlsplit

from colme.deploy.credentials import Credentials, issue

COLME = (sys.executable, "-m", "colme")
TOKEN = "correct-horse-battery-staple"


def tls_variables(folder):
    """The variables of a new authority's certificate, and of TOKEN in a file."""
    credentials = Credentials.of(issue(), TOKEN)
    credentials.write(folder)
    return {f"COLME_{name.upper()}": value for name, value in credentials.options(folder).items()}


def start_coordinator(commands, *flags, **variables):
    words = ("coordinator", "--listen=127.0.0.1:0", "--out=out", "--no-report", *flags)
    return commands.start(*COLME, *words, **variables)


def url_of(command):
    return command.wait_for(r"(?:coordinator at|listens on) (https?://[\d.]+:\d+)")[1]


class Tap(socketserver.ThreadingTCPServer):
    """Passes connections on to a command's port, and keeps a copy of both directions."""

    daemon_threads = True

    def __init__(self, stack):
        super().__init__(("127.0.0.1", 0), None)
        self.address = "{}:{}".format(*self.server_address)
        self.streams = []
        self._ready = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        stack.enter_context(self)
        stack.callback(self.shutdown)

    def lead_to(self, command):
        self._port = urlsplit(url_of(command)).port
        self._ready.set()

    def finish_request(self, request, client_address):
        self._ready.wait()
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self._port)) as far,
        ):
            back = threading.Thread(target=self._copy, args=(far, request), daemon=True)
            back.start()
            self._copy(request, far)
            back.join()

    def _copy(self, source, sink):
        self.streams.append(seen := bytearray())
        with contextlib.suppress(OSError):
            while chunk := source.recv(65536):
                seen += chunk
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
