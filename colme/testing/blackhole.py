"""Run inside a container's network: lose every packet to some addresses, and only to those.

A fixed ARP entry with a hardware address that nobody has loses packets without any error, as a
broken switch does, and needs no firewall tools in the image.
"""

import fcntl
import socket
import struct
import sys
from pathlib import Path

DEVICE = b"eth0"
NOBODY = "02:00:00:00:de:ad"

# From <linux/sockios.h> and <linux/if_arp.h>.
SIOCDARP, SIOCSARP = 0x8953, 0x8955
ARPHRD_ETHER = 1
ATF_COM, ATF_PERM = 0x02, 0x04


def lose_only(addresses: set[str]) -> None:
    entries = [line.split() for line in Path("/proc/net/arp").read_text().splitlines()]
    lost = {entry[0] for entry in entries if NOBODY in entry}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        for address in lost - addresses:
            fcntl.ioctl(handle, SIOCDARP, _arp_request(address))
        for address in addresses - lost:
            fcntl.ioctl(handle, SIOCSARP, _arp_request(address))


def _arp_request(address: str) -> bytes:
    internet = struct.pack("HH4s8x", socket.AF_INET, 0, socket.inet_aton(address))
    hardware = struct.pack("H6s8x", ARPHRD_ETHER, bytes.fromhex(NOBODY.replace(":", "")))
    return internet + hardware + struct.pack("i16x16s", ATF_COM | ATF_PERM, DEVICE)


if __name__ == "__main__":
    lose_only(set(sys.argv[1:]))
