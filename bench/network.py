"""Machines that share no network and no folder, made of Linux namespaces. It needs root.

Each machine's only link is a TUN device, and a relay holds every packet between two of them for a
fixed time. So TCP sees a real round trip, on kernels without netem too. Nothing is added to the
host's own network, and the namespaces end with their processes.
"""

import fcntl
import multiprocessing
import os
import select
import socket
import struct
import subprocess
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
# Large packets keep the relay's own CPU time small.
MTU = 65_000
DESTINATION = slice(16, 20)


@dataclass(frozen=True)
class Machine:
    address: str = "127.0.0.1"
    holder: int | None = None
    """A process in the machine's namespaces. With none, the machine is this one."""

    def command(self, *words: object) -> list[str]:
        enter = ["nsenter", "--target", self.holder, "--net", "--mount"] if self.holder else []
        return [str(word) for word in [*enter, *words]]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Puts the calling thread on the machine's network."""
        if self.holder is None:
            yield
            return
        with (
            Path("/proc/thread-self/ns/net").open() as own,
            Path(f"/proc/{self.holder}/ns/net").open() as other,
        ):
            os.setns(other, os.CLONE_NEWNET)
            try:
                yield
            finally:
                os.setns(own, os.CLONE_NEWNET)


def relay(links: Mapping[bytes, int], delay: float) -> None:
    """Passes each packet to the link of its destination, `delay` seconds after it was sent."""
    held: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(0.0, held[0][0] - time.monotonic()) if held else None
        for link in select.select(list(links.values()), [], [], wait)[0]:
            packet = os.read(link, MTU)
            if destination := links.get(packet[DESTINATION]):
                held.append((time.monotonic() + delay, destination, packet))
        while held and held[0][0] <= time.monotonic():
            os.write(*held.popleft()[1:])


@contextmanager
def machine(address: str, disk: Path, hidden: Path) -> Iterator[tuple[Machine, int]]:
    """Gives a machine and its link. It sees `disk` in place of its parent, and `hidden` empty."""
    script = 'mount -t tmpfs none "$1" && mount --bind "$2" "$3" && echo ready && exec cat'
    words = ["unshare", "--net", "--mount", "sh", "-c", script, "sh", hidden, disk, disk.parent]
    pipe = subprocess.PIPE
    with subprocess.Popen([str(word) for word in words], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout is not None
        if not holder.stdout.readline():
            raise OSError("cannot make a namespace, which needs root")
        new = Machine(address, holder.pid)
        with new.entered():
            link = os.open("/dev/net/tun", os.O_RDWR)
        try:
            fcntl.ioctl(link, TUNSETIFF, struct.pack("16sH22x", b"link0", IFF_TUN | IFF_NO_PI))
            setup = f"link set lo up\naddress add {address}/24 dev link0\n"
            setup += f"link set link0 mtu {MTU} up\n"
            subprocess.run(new.command("ip", "-batch", "-"), input=setup, text=True, check=True)
            yield new, link
        finally:
            os.close(link)


@contextmanager
def network(
    names: Sequence[str], scratch: Path, hidden: Path, round_trip: float
) -> Iterator[dict[str, Machine]]:
    """One machine for each name. Each sees only its own `scratch / name`, as `scratch`."""
    with ExitStack() as stack:
        machines, links = {}, {}
        for number, name in enumerate(names, 1):
            # This range is kept for benchmarks, by RFC 2544.
            address = f"198.18.0.{number}"
            (scratch / name).mkdir(exist_ok=True)
            machines[name], link = stack.enter_context(machine(address, scratch / name, hidden))
            links[socket.inet_aton(address)] = link
        forked = multiprocessing.get_context("fork")
        relaying = forked.Process(target=relay, args=(links, round_trip / 2), daemon=True)
        relaying.start()
        stack.callback(relaying.join)
        stack.callback(relaying.terminate)
        yield machines
