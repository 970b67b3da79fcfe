"""Whom a listener with no token serves: its own account, and no other site's web page."""

import contextlib
import ipaddress
import os
import socket
import struct
import sys
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from colme.net.address import Address
from colme.net.security import TOKEN_VARIABLE

REMEDY = f"give the listener and its clients the same {TOKEN_VARIABLE}"

# From <linux/netlink.h>, <linux/sock_diag.h> and <linux/inet_diag.h>; see sock_diag(7).
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
HEADER = struct.Struct("=IHH8x")
QUESTION = struct.Struct("=BB2xI4s16s16s4x8s")
ANSWER = struct.Struct("=4x4s56xII")
ANY_STATE, ANY_COOKIE = 2**32 - 1, b"\xff" * 8

End = tuple[str, int]


class OpenPort:
    """With `--insecure` any account may call, but still no other site's page."""

    def __init__(self, address: Address, *, insecure: bool) -> None:
        self._checks_account = not insecure and sys.platform == "linux"
        self._is_loopback = address.is_loopback
        names = () if address.is_loopback else (address.host, socket.gethostname())
        self._names = {name.lower() for name in ("localhost", *names)}

    def objection(self, request: web.Request, *, is_channel: bool) -> str | None:
        origin = request.headers.get("Origin")
        # Browsers send an origin with every WebSocket, so one without may use any DNS name.
        any_name = is_channel and origin is None and not self._is_loopback
        try:
            if origin is not None and urlsplit(origin).netloc != request.host:
                return f"requests from other sites' pages need a token; {REMEDY}"
            is_ours = any_name or self._is_ours(urlsplit(f"//{request.host}").hostname or "")
        except ValueError:
            is_ours = False
        if not is_ours:
            return f"with no token, the Host must be localhost or this port's address; or {REMEDY}"
        if self._checks_account and _caller(request) not in (0, os.geteuid()):
            return f"with no token, only the account that started it is served; {REMEDY}"
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site's name can be pointed at this machine. Raises ValueError for one."""
        return (
            host in self._names or ipaddress.ip_address(host).is_loopback or not self._is_loopback
        )


def _caller(request: web.Request) -> int | None:
    theirs, ours = request.get_extra_info("peername"), request.get_extra_info("sockname")
    return owner_of(theirs[:2], ours[:2]) if theirs and ours else None


def owner_of(near: End, far: End) -> int | None:
    """The user of this machine whose TCP socket is bound to `near` and connected to `far`."""
    user, inode = _ask_kernel(near, far) or _read_tables(near, far) or (0, 0)
    # A socket that its owner has closed has no inode, and may show as root's.
    return user if inode else None


def _ask_kernel(near: End, far: End) -> tuple[int, int] | None:
    family = socket.AF_INET6 if ":" in near[0] else socket.AF_INET
    ports = near[1].to_bytes(2) + far[1].to_bytes(2)
    hosts = (socket.inet_pton(family, host) for host, _ in (near, far))
    question = QUESTION.pack(family, socket.IPPROTO_TCP, ANY_STATE, ports, *hosts, ANY_COOKIE)
    header = HEADER.pack(HEADER.size + QUESTION.size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + question)
            answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if HEADER.unpack_from(answer)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    found, user, inode = ANSWER.unpack_from(answer, HEADER.size)
    # For a connection that is gone, it describes any listener on that port.
    return (user, inode) if found == ports else None


def _read_tables(near: End, far: End) -> tuple[int, int] | None:
    """Slower with every open socket, but sandboxes that lack sock_diag have these."""
    wanted = [[_as_listed(*near), _as_listed(*far)]]
    if ":" not in near[0]:
        wanted.append([_as_listed(f"::ffff:{host}", port) for host, port in (near, far)])
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), Path("/proc/net", table).open() as lines:
            for cells in map(str.split, lines):
                if cells[1:3] in wanted:
                    return int(cells[7]), int(cells[9])
    return None


def _as_listed(host: str, port: int) -> str:
    words = memoryview(ipaddress.ip_address(host).packed).cast("I")
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
