"""The command line of scripts/testbed."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from .bed import Testbed
from .commands import TestbedError
from .network import KINDS
from .node import Node, program
from .options import CHAP_MODES, LOG_LEVELS, TARGETS, Options, parse_size
from .service import Service

Arguments = argparse.Namespace


def service(bed: Testbed, name: str) -> Service:
    if not bed.record.runtime.exists():
        raise TestbedError(f"the testbed in {bed.folder} is down: run 'testbed up'")
    return bed.target if name == "target" else bed.node(name)


def chosen(arguments: Arguments) -> tuple[Testbed, list[Node], bool]:
    """The testbed, the nodes named, and whether the target is named too."""
    bed = Testbed(arguments.dir)
    services = [service(bed, name) for name in dict.fromkeys(arguments.names)]
    return bed, [node for node in services if isinstance(node, Node)], bed.target in services


def up(arguments: Arguments) -> None:
    options = Options(**{name: getattr(arguments, name) for name in vars(Options())})
    bed = Testbed.up(arguments.dir, options)
    print(f"The testbed is up, as described in {bed.record.path}.")
    for node in bed.nodes:
        print(f"  {node.name}: {node.mount_root}")
    print("Try:", shlex.join([str(program("covol")), "--socket", str(bed.nodes[0].admin_socket),
                              "status"]))


def cut(arguments: Arguments) -> None:
    service(Testbed(arguments.dir), arguments.name).cut(arguments.kind, arguments.index)


def heal(arguments: Arguments) -> None:
    service(Testbed(arguments.dir), arguments.name).heal(arguments.kind, arguments.index)


def start(arguments: Arguments) -> None:
    bed, nodes, with_target = chosen(arguments)
    if with_target:
        bed.target.start()
    if arguments.no_wait:
        for node in nodes:
            node.launch()
        return
    bed.start(*nodes)
    if with_target:
        bed.await_mounts()


def stop(arguments: Arguments) -> None:
    bed, nodes, with_target = chosen(arguments)
    bed.stop(*nodes)
    if with_target:
        bed.target.kill()  # tgtd ignores SIGTERM while it has targets.


def kill(arguments: Arguments) -> None:
    bed, nodes, with_target = chosen(arguments)
    bed.kill(*nodes)
    if with_target:
        bed.target.kill()


def restart(arguments: Arguments) -> None:
    bed, nodes, with_target = chosen(arguments)
    if with_target:
        bed.target.kill()
        bed.target.start()
    for node in nodes:
        if arguments.no_wait:
            node.replace_daemon()
        else:
            bed.restart(node)
    if with_target and not arguments.no_wait:
        bed.await_mounts()


def execute(arguments: Arguments) -> None:
    command = service(Testbed(arguments.dir), arguments.name).command(arguments.command)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
    os.execvp(command[0], tuple(command))


def down(arguments: Arguments) -> None:
    Testbed.down(arguments.dir, delete=arguments.delete)


def size(text: str) -> int:
    try:
        return parse_size(text)
    except TestbedError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_shape_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(**vars(Options()))
    for flag, meaning in [
        ("--nodes", "members of the cluster"),
        ("--volumes", "volumes, each on a LUN of its own"),
        ("--paths", "storage networks, each with a portal"),
        ("--networks", "cluster networks"),
        ("--spare-luns", "LUNs left blank"),
        ("--spare-nodes", "hosts that are configured, but neither started nor joined"),
    ]:
        parser.add_argument(flag, type=int, metavar="N", help=meaning + " (%(default)s)")
    parser.add_argument("--ordered-networks", action="store_true",
                        help="prefer the first cluster network, instead of using all as equals")
    parser.add_argument("--size", type=size, dest="size_bytes", metavar="SIZE",
                        help="of each LUN (2G)")
    parser.add_argument("--sector", type=int, dest="sector_bytes", choices=(512, 4096),
                        help="bytes in a sector (%(default)s)")
    parser.add_argument("--chap", choices=CHAP_MODES, help="iSCSI authentication (%(default)s)")
    parser.add_argument("--nbd-tcp", action="store_true",
                        help="also serve exports on the cluster networks, with mutual TLS")
    parser.add_argument("--metrics", action="store_true",
                        help="serve Prometheus metrics on the first cluster network")
    parser.add_argument("--log-level", choices=LOG_LEVELS, help="of the daemons (%(default)s)")
    parser.add_argument("--target", choices=TARGETS, help="the iSCSI target (%(default)s)")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/testbed",
        description="A real cluster on one machine: an iSCSI target and the nodes node1, node2..., "
                    "each in a network namespace of its own. See docs/testing.md.")
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    def verb(name: str, action: Callable[[Arguments], None], does: str) -> argparse.ArgumentParser:
        added = verbs.add_parser(name, help=does, description=does)
        added.add_argument("--dir", type=Path, required=True, help="the testbed's folder")
        added.set_defaults(action=action)
        return added

    add_shape_options(verb("up", up, "make a new cluster, and wait until its mounts work"))
    for added in (verb("cut", cut, "drop a node's packets, silently"),
                  verb("heal", heal, "undo a cut")):
        added.add_argument("name", metavar="NODE|target")
        added.add_argument("kind", choices=KINDS)
        added.add_argument("index", type=int, nargs="?", metavar="INDEX",
                           help="which link, from 1; without it, every link of that kind")
    starters = [verb("start", start, "start daemons, and wait until the mounts work"),
                verb("restart", restart, "replace daemons in turn, keeping their clients")]
    for added in starters:
        added.add_argument("--no-wait", action="store_true", help="do not wait for the mounts")
    for added in (*starters, verb("stop", stop, "stop daemons cleanly"),
                  verb("kill", kill, "end daemons and their keepers with SIGKILL")):
        added.add_argument("names", nargs="+", metavar="NODE|target")
    added = verb("exec", execute, "run a command in a node's network namespace")
    added.add_argument("name", metavar="NODE|target")
    added.add_argument("command", nargs="+", metavar="-- COMMAND")
    added = verb("down", down, "end every process, mount and namespace of the testbed")
    added.add_argument("--delete", action="store_true", help="delete its LUNs and logs too")
    return parser


def main() -> int:
    words = sys.argv[1:]
    # argparse would drop a later "--" that belongs to the command.
    own = words.index("--") + 2 if words[:1] == ["exec"] and "--" in words else len(words)
    arguments = make_parser().parse_args(words[:own])
    if words[own:]:
        arguments.command += words[own:]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # An interrupted `up` cleans up.
    try:
        arguments.action(arguments)
    except (TestbedError, OSError) as error:
        print(f"testbed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
