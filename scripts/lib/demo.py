"""scripts/demo: three nodes share one LUN, and check each other's work."""

import argparse
import os
import shlex
import signal
import sys
import tempfile
import textwrap
from pathlib import Path

from testbed import MIB, Node, Options, Testbed, TestbedError, run
from testbed.node import ROOT, program

VOLUME = "Volume1"
GUEST_DATA_BYTES = 128 * MIB
OWNERS_SHARE_LIMIT = 0.05


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def tell(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def show(node: Node, *arguments: str) -> None:
    tell(f"{node.name}$ covol {shlex.join(arguments)}\n{node.covol(*arguments).stdout}")


def volume_on(node: Node) -> Path:
    return node.mount_root / VOLUME


def share_source_tree(writer: Node, readers: list[Node]) -> None:
    tree = Path("/usr/include/linux")
    files = sum(len(names) for _, _, names in os.walk(tree))
    heading(f"2. {writer.name} copies a source tree in: {tree}, {files} files")
    run(["cp", "-a", tree, volume_on(writer) / "linux"], seconds=600)
    for reader in readers:
        run(["diff", "-r", "--no-dereference", tree, volume_on(reader) / "linux"], seconds=600)
        tell(f"{reader.name}: diff -r finds no difference")


def share_guest_disk(bed: Testbed, writer: Node, readers: list[Node]) -> None:
    heading(f"3. {writer.name} writes a guest's disk: a qcow2 image of 1 GiB, 128 MiB of it in use")
    owner = bed.owner(VOLUME)
    with tempfile.NamedTemporaryFile(prefix="covol-demo-") as original:
        original.write(os.urandom(GUEST_DATA_BYTES))
        original.truncate(1024 * MIB)
        before = received_bytes(bed)
        run(["qemu-img", "convert", "-f", "raw", "-O", "qcow2", "-t", "none", original.name,
             volume_on(writer) / "guest.qcow2"], seconds=600)
        received = {name: count - before[name] for name, count in received_bytes(bed).items()}
        for reader in readers:
            image = volume_on(reader) / "guest.qcow2"
            run(["qemu-img", "check", "-f", "qcow2", image])
            run(["qemu-img", "compare", "-f", "raw", "-F", "qcow2", original.name, image])
            tell(f"{reader.name}: qemu-img finds it sound, and identical to the original")

    heading(f"4. The data went straight to the LUN, and not through the owner, {owner.name}")
    tell("Received over the network while the image was written:")
    for name, count in received.items():
        bar = "#" * min(40, round(40 * count / GUEST_DATA_BYTES))
        tell(f"  {name:<7}{count / MIB:8.2f} MiB  {bar}")
    if received[owner.name] >= OWNERS_SHARE_LIMIT * GUEST_DATA_BYTES:
        raise TestbedError("the owner received too much: the data did not go straight to the LUN")
    find_image_on_lun(bed, readers[-1])


def received_bytes(bed: Testbed) -> dict[str, int]:
    return {host.name: host.received_bytes() for host in [bed.target, *bed.nodes]}


def find_image_on_lun(bed: Testbed, node: Node) -> None:
    image = (volume_on(node) / "guest.qcow2").read_bytes()
    extents = node.query("file", "map", f"{VOLUME}/guest.qcow2")["extents"]
    rebuilt = bytearray(len(image))
    with bed.target.luns[0].file.open("rb") as lun:
        for extent in extents:
            start, length = int(extent["file_offset_bytes"]), int(extent["length_bytes"])
            lun.seek(int(extent["lun_offset_bytes"]))
            rebuilt[start:start + length] = lun.read(length)
    if rebuilt[:len(image)] != image:
        raise TestbedError("the image is not on the LUN where 'covol file map' says")
    tell(f"The array's own copy of the LUN holds the same bytes, where 'covol file map' says "
         f"({len(extents)} extent{'' if len(extents) == 1 else 's'}).")


def demonstrate(folder: Path) -> Testbed:
    heading("1. Starting an iSCSI array and three nodes, each in a network namespace of its own")
    bed = Testbed.up(folder, Options())
    try:
        owner = bed.owner(VOLUME)
        writer = next(node for node in bed.nodes if node is not owner)
        readers = [node for node in bed.nodes if node is not writer]
        show(writer, "status")
        share_source_tree(writer, readers)
        share_guest_disk(bed, writer, readers)
        heading("5. The array lets only these nodes write, and its reservation names the owner")
        show(writer, "lun", "keys", bed.target.luns[0].id)
    except BaseException:
        Testbed.down(folder)
        raise
    return bed


def explain_how_to_go_on(bed: Testbed) -> None:
    def words(*command: str | Path) -> str:
        return shlex.join(map(str, command))

    testbed = ROOT / "scripts" / "testbed"
    first, last = bed.nodes[0], bed.nodes[-1]
    heading("The cluster is still running. Explore it, as root:")
    tell(f"echo hello > {words(volume_on(first) / 'note')}")
    tell(words("cat", volume_on(last) / "note"))
    tell(words(program("covol"), "--socket", first.admin_socket, "volume", "state"))
    tell(words(testbed, "--help"))
    heading("Stop it, and delete its files:")
    tell(words(testbed, "down", "--dir", bed.folder, "--delete"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo")
    parser.add_argument("--once", action="store_true")
    parser.add_argument("--dir", type=Path)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder: Path = arguments.dir or Path(tempfile.gettempdir(), f"covol-demo-{os.urandom(3).hex()}")
    try:
        bed = demonstrate(folder)
    except (TestbedError, OSError, KeyboardInterrupt) as error:
        print(f"\nThe demo failed: {str(error) or 'it was interrupted'}", file=sys.stderr)
        if folder.exists():
            print(f"Its logs are in {folder}.", file=sys.stderr)
        return 1
    if arguments.once:
        Testbed.down(folder, delete=True)
        heading("All of it worked, and the cluster is gone again.")
    else:
        explain_how_to_go_on(bed)
    return 0


if __name__ == "__main__":
    sys.exit(main())
