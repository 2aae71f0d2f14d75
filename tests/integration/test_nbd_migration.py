"""A real QEMU migrates to an export. It runs only its firmware; its monitor does the I/O."""

import itertools
import os

import pytest

from guest import Qemu
from qemu import qemu_img, run_qemu_io
from support import mentions, refusal
from testbed import MIB, Options, wait_until

OPTIONS = Options(nodes=2)
_numbers = itertools.count(1)


class Lab:
    """One image, and the machines that use it."""

    def __init__(self, bed, folder):
        self.nodes, self.folder, self.machines = bed.nodes, folder, []
        self.name = f"vm{next(_numbers)}"
        self.format = "raw"
        self.file(self.nodes[0]).touch()
        os.truncate(self.file(self.nodes[0]), 16 * MIB)

    def file(self, node):
        return node.mount_root / "Volume1" / self.name

    def export(self, node, *flags):
        return node.query("export", "add", self.name, f"Volume1/{self.name}",
                          *flags)["export"]["uri"]

    def await_export(self, node, field, phrase):
        wait_until(f"the export's {field} to say {phrase}", lambda: any(
            entry["name"] == self.name and phrase in str(entry[field])
            for entry in node.query("export", "list")["exports"]))

    def start(self, node, image, *more):
        self.machines.append(Qemu(node, self.folder, [
            "-accel", "tcg", "-m", "16", "-nodefaults", "-display", "none",
            "-drive", f"if=none,id=disk,format={self.format},file={image}",
            "-device", "virtio-blk-pci,drive=disk", *more]))
        return self.machines[-1]

    def migrate(self, source, node):
        """To a new export. Returns at the switch-over."""
        address = f"unix:{self.folder}/migration{next(_numbers)}"
        target = self.start(node, self.export(node, "--incoming"), "-incoming", "defer")
        target.ask("migrate-incoming", uri=address)
        do_io(source, "write -P 1 1M 1M")
        source.ask("migrate", uri=address)
        await_status(source, "postmigrate")
        return target

    def check(self, last):
        """Ends the last machine, which must have read the first write and made the second."""
        end(last)
        console = (self.folder / "console").read_text()
        assert "fail" not in console.lower() and "read 1048576/1048576" in console, console
        for node in self.nodes:
            run_qemu_io(self.file(node), ["-rU", "-f", self.format],
                        ["read -P 1 1M 1M", "read -P 2 2M 1M"])


@pytest.fixture
def lab(shared_bed, local):
    lab = Lab(shared_bed(OPTIONS), local)
    yield lab
    for machine in lab.machines:
        machine.process.kill()
        machine.process.wait()


def do_io(machine, *commands):
    for command in commands:
        assert machine.ask("human-monitor-command",
                           **{"command-line": f'qemu-io disk "{command}"'}) == ""


def await_status(machine, status):
    wait_until(f"QEMU's status to be {status}",
               lambda: machine.ask("query-status")["status"] == status)


def end(machine):
    machine.ask("quit")
    machine.await_end()


def test_qemu_migrates_from_a_file_to_an_export(lab):
    first, second = lab.nodes
    target = lab.migrate(lab.start(first, lab.file(first)), second)
    await_status(target, "running")
    do_io(target, "read -P 1 1M 1M", "write -P 2 2M 1M")
    lab.await_export(second, "state", "SERVING")
    lab.check(target)


def test_qemu_migrates_between_exports_and_writes_once_the_source_has_ended(lab):
    first, second = lab.nodes
    source = lab.start(first, lab.export(first))
    target = lab.migrate(source, second)
    await_status(target, "running")
    do_io(target, "read -P 1 1M 1M", "aio_write -P 2 2M 1M")
    lab.await_export(second, "problem", "writes are waiting")
    assert lab.file(first).read_bytes()[2 * MIB:3 * MIB] == bytes(MIB)
    end(source)
    do_io(target, "aio_flush")
    lab.await_export(first, "state", "HANDED_OVER")
    lab.check(target)


def test_a_destination_that_writes_as_it_starts_is_freed_by_removing_the_source(lab):
    first, second = lab.nodes
    lab.format = "qcow2"
    qemu_img("create", "-f", "qcow2", lab.file(first), "4M")
    qemu_img("bitmap", "--add", lab.file(first), "changes")
    os.truncate(lab.file(first), 16 * MIB)
    target = lab.migrate(lab.start(first, lab.export(first)), second)
    lab.await_export(second, "problem", "writes are waiting")
    first.covol("export", "remove", lab.name, "--force")
    await_status(target, "running")
    do_io(target, "read -P 1 1M 1M", "write -P 2 2M 1M")
    lab.check(target)


def test_the_source_goes_on_after_the_destination_has_died(lab):
    first, second = lab.nodes
    source = lab.start(first, lab.file(first))
    target = lab.migrate(source, second)
    await_status(target, "running")
    do_io(target, "read 0 512")
    lab.await_export(second, "state", "SERVING")
    target.process.kill()
    lab.await_export(second, "state", "FAILED")
    wait_until("the locks to go", lambda: not any(
        "export" in str(lock) for lock in first.query(
            "file", "holders", f"Volume1/{lab.name}")["locks"]))
    source.ask("cont")
    do_io(source, "read -P 1 1M 1M", "write -P 2 2M 1M")
    assert mentions(refusal(second, "export", "remove", lab.name), "vanished", "stop the programs")
    second.covol("export", "remove", lab.name)
    lab.check(source)
