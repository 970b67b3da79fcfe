"""The image's health check. It runs often in many containers, so it imports next to nothing."""

import os
import socket
import sys

TIMEOUT_SECONDS = 8.0


def is_healthy(listen: str, *, tls: bool) -> bool:
    """Whether the coordinator or node that listens on HOST:PORT in this container answers."""
    host, _, port = listen.rpartition(":")
    host = {"0.0.0.0": "127.0.0.1", "[::]": "::1"}.get(host, host.strip("[]"))
    try:
        connection = socket.create_connection((host, int(port)), TIMEOUT_SECONDS)
        with _encrypted(connection) if tls else connection as stream:
            stream.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            with stream.makefile("rb") as answer:
                return answer.readline().split()[1:2] == [b"200"]
    except (OSError, ValueError):
        return False


def _encrypted(connection: socket.socket) -> socket.socket:
    import ssl

    # The certificate names the outside address, and this check sends and learns no secret.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context.wrap_socket(connection)


if __name__ == "__main__":
    _listen = os.environ.get("COLME_LISTEN", "127.0.0.1:7400")
    sys.exit(0 if is_healthy(_listen, tls=bool(os.environ.get("COLME_TLS_CERT"))) else 1)
