"""Network namespaces joined only to each other. Nothing here changes the host's own network.

Every network is a bridge in a namespace named "switch", with a veth cable to each host on it.
No host has a route to anywhere else.
"""

from dataclasses import dataclass
from pathlib import Path

from .commands import Command, TestbedError, run
from .options import Options

KINDS = ("cluster", "storage")
TARGET_NUMBER = 254
SWITCH = "switch"


@dataclass(frozen=True)
class Link:
    """One host's cable to one network."""

    kind: str
    index: int  # From 1.
    host_number: int

    @property
    def network(self) -> str:
        """The name of the bridge, and of the interface in the host."""
        return f"{self.kind}{self.index}"

    @property
    def port(self) -> str:
        return f"{self.network}-{self.host_number}"

    @property
    def address(self) -> str:
        return f"10.{10 + 10 * KINDS.index(self.kind)}.{self.index}.{self.host_number}"

    @property
    def mac(self) -> str:
        return "02:00:" + ":".join(f"{int(part):02x}" for part in self.address.split("."))


@dataclass(frozen=True)
class Traffic:
    received_bytes: int
    sent_bytes: int


def enter(namespace: Path) -> list[str | Path]:
    """The words that run a command there. Unlike `ip netns exec`, they keep mounts shared."""
    return ["nsenter", f"--net={namespace}", "--"]


def _configure(namespace: Path, lines: list[str]) -> None:
    run([*enter(namespace), "ip", "-batch", "-"], stdin="\n".join(lines) + "\n")


class Host:
    """A node's or the target's place in the network."""

    def __init__(self, runtime: Path, name: str, number: int, options: Options) -> None:
        self.name = name
        self.namespace = runtime / f"{name}.net"
        self._switch = runtime / f"{SWITCH}.net"
        counts = {"cluster": options.networks if number != TARGET_NUMBER else 0,
                  "storage": options.paths}
        self.links = [Link(kind, index + 1, number)
                      for kind in KINDS for index in range(counts[kind])]

    def addresses(self, kind: str) -> list[str]:
        return [link.address for link in self.links if link.kind == kind]

    def command(self, command: Command) -> list[str | Path]:
        return [*enter(self.namespace), *command]

    def cut(self, kind: str, index: int | None = None) -> None:
        """The switch drops the packets. The host keeps its carrier, and gets no error."""
        _configure(self._switch,
                   [f"link set {link.port} nomaster" for link in self._select(kind, index)])

    def heal(self, kind: str, index: int | None = None) -> None:
        _configure(self._switch, [f"link set {link.port} master {link.network}"
                                  for link in self._select(kind, index)])

    def traffic(self) -> dict[str, Traffic]:
        """So far, by network."""
        table = run(self.command(["cat", "/proc/self/net/dev"])).stdout
        rows = [line.replace(":", " ").split() for line in table.splitlines()[2:]]
        networks = {link.network for link in self.links}
        return {row[0]: Traffic(int(row[1]), int(row[9])) for row in rows if row[0] in networks}

    def received_bytes(self) -> int:
        return sum(traffic.received_bytes for traffic in self.traffic().values())

    def _select(self, kind: str, index: int | None) -> list[Link]:
        links = [link for link in self.links if link.kind == kind and index in (None, link.index)]
        if not links:
            have = ", ".join(f"{link.kind} {link.index}" for link in self.links)
            wanted = kind if index is None else f"{kind} {index}"
            raise TestbedError(f"{self.name} has no link {wanted}; it has {have}")
        return links


def create_network(runtime: Path, hosts: list[Host]) -> None:
    switch = runtime / f"{SWITCH}.net"
    for namespace in [switch, *(host.namespace for host in hosts)]:
        namespace.touch()
        run(["unshare", f"--net={namespace}", "true"])

    links = [link for host in hosts for link in host.links]
    lines = [f"link add {network} up type bridge" for network in {link.network for link in links}]
    for host in hosts:
        for link in host.links:
            lines += [
                f"link add {link.port} type veth peer name to-host address {link.mac}",
                f"link set to-host netns {host.namespace} name {link.network}",
                f"link set {link.port} master {link.network} up",
            ]
    _configure(switch, lines)

    for host in hosts:
        lines = ["link set lo up"]
        for link in host.links:
            lines += [f"address add {link.address}/24 dev {link.network}",
                      f"link set {link.network} up"]
            # Without ARP, a cut never turns into "no route to host".
            lines += [f"neighbour add {peer.address} lladdr {peer.mac} dev {link.network}"
                      for peer in links if peer.network == link.network and peer != link]
        _configure(host.namespace, lines)
