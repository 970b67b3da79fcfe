"""Finds the address at which each machine can be reached by the others, by trying."""

import ipaddress
from collections.abc import Sequence

from colme.deploy.remote.host import Host, on_each
from colme.protocol.errors import ColmeError

MAX_WITNESSES = 16


async def find_addresses(
    hosts: Sequence[Host], given: Sequence[str | None], ports: Sequence[int]
) -> list[str]:
    """Each host's `given` address, or the first of its own, that the other hosts can dial."""
    work = []
    for index, host in enumerate(hosts):
        witnesses = [*hosts[index + 1 :], *hosts[:index]][:MAX_WITNESSES] or [host]
        work.append((host.name, _find(host, witnesses, given[index], ports[index])))
    return await on_each("cannot take peer links", work)


async def _find(host: Host, witnesses: list[Host], given: str | None, port: int) -> str:
    port, word = await host.ask("beacon", port=port)
    own = sorted(host.facts.addresses, key=_is_loopback)
    candidates = [given] if given else ["127.0.0.1"] if witnesses == [host] else own
    reasons = []
    for address in candidates:
        for witness in witnesses:
            if reason := await witness.ask("dial", host=address, port=port, word=word):
                reasons.append(f"{witness.name} cannot reach it at {address} port {port}: {reason}")
                break
        else:
            return address
    raise ColmeError(
        f"{reasons[0] if reasons else 'it has no address'}; check its address, and the ports that "
        "its firewall lets through"
    )


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
