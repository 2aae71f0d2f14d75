"""A Linux guest under QEMU's software emulation, whose disk is an image on a volume."""

import itertools
import json
import re
import socket
import subprocess
from pathlib import Path

from testbed import GIB, wait_until
from testbed.commands import PATIENCE_SECONDS
from testbed.guest import BOOT_SECONDS, KERNEL_OPTIONS, prepare_guest
from testbed.processes import log_tail

INIT = Path(__file__).with_name("guest_init.sh")
_numbers = itertools.count(1)


class Qemu:
    """It runs on a node, where taking the testbed down finds it."""

    def __init__(self, node, folder, arguments):
        self.node = node
        monitor = folder / f"monitor{next(_numbers)}"
        with (folder / "console").open("ab") as console:
            self.process = subprocess.Popen(
                node.command(["qemu-system-x86_64", *arguments,
                              "-qmp", f"unix:{monitor},server=on,wait=off"]),
                stdin=subprocess.PIPE, stdout=console, stderr=console)
        with socket.socket(socket.AF_UNIX) as connection:
            wait_until("QEMU's monitor", lambda: connection.connect_ex(str(monitor)) == 0)
            connection.settimeout(PATIENCE_SECONDS)
            self._monitor = connection.makefile("rw")
        self.ask("qmp_capabilities")

    def ask(self, command, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor,
              flush=True)
        for reply in map(json.loads, self._monitor):
            assert "error" not in reply, reply
            if "return" in reply:
                return reply["return"]
        raise AssertionError(f"QEMU on {self.node.name} has ended")

    def await_end(self):
        assert self.process.wait(BOOT_SECONDS) == 0
        self.process.stdin.close()
        self._monitor.close()


class Guest:
    """Runs guest_init.sh. `image` is relative to the mount root, and `drive` holds more options."""

    expects_kills = False

    def __init__(self, node, folder, image, drive):
        self._folder, self._image, self._drive = folder, image, drive
        self._files = prepare_guest(INIT)
        self.console = folder / "console"
        self._qemu = self._start(node)
        self.await_progress()

    @property
    def node(self):
        return self._qemu.node

    @property
    def status(self):
        return self._qemu.ask("query-status")["status"]

    def resume(self):
        self._qemu.ask("cont")

    def await_progress(self):
        """Until a whole round that began after this call has been verified."""
        goal = self._rounds() + 2
        wait_until("the guest's progress", lambda: self._rounds() >= goal, BOOT_SECONDS)

    def migrate(self, node, meanwhile=lambda: None):
        """`meanwhile` is called when both sides have the image open, and the copying has begun."""
        address = f"unix:{self._folder}/migration{next(_numbers)}"
        source, destination = self._qemu, self._start(node, "-incoming", "defer")
        destination.ask("migrate-incoming", uri=address)
        source.ask("migrate-set-parameters", **{"max-bandwidth": GIB, "downtime-limit": 2000})
        source.ask("migrate", uri=address)
        meanwhile()

        def is_over():
            state = source.ask("query-migrate")
            assert state["status"] != "failed", (state, log_tail(self.console))
            return state["status"] == "completed"

        wait_until("the migration", is_over, BOOT_SECONDS)
        self._qemu = destination
        wait_until("the guest to run again", lambda: self.status == "running")
        source.ask("quit")
        source.await_end()
        self.await_progress()

    def finish(self):
        """It verifies all that it has written, and shuts down."""
        self._qemu.process.stdin.write(b"stop\n")
        self._qemu.process.stdin.flush()
        self._qemu.await_end()
        assert "All is verified" in self._output(), log_tail(self.console)

    def _start(self, node, *more):
        return Qemu(node, self._folder, [
            "-accel", "tcg", "-m", "192", "-nodefaults", "-no-reboot", "-display", "none",
            "-serial", "stdio", "-kernel", self._files.kernel, "-initrd", self._files.initramfs,
            "-append", KERNEL_OPTIONS, *self._disk_on(node), *more])

    def _disk_on(self, node):
        return ["-device", "virtio-blk-pci,drive=disk", "-drive",
                f"if=none,id=disk,format=qcow2,file={node.mount_root / self._image},{self._drive}"]

    def _output(self):
        output = self.console.read_text(errors="replace")
        if self.expects_kills:  # QEMU mentions a back end that is gone.
            output = re.sub(r"qemu-system.*(end-of-file|[Cc]onnect|vhost|Failed to \w+ msg).*", "",
                            output)
        for sign in ("error", "wrong data", "panic", "qemu-system"):
            assert sign not in output.lower(), log_tail(self.console, 40)
        return output

    def _rounds(self):
        assert self._qemu.process.poll() is None, log_tail(self.console, 40)
        return self._output().count("is verified")


class NbdGuest(Guest):
    """Its disk is a raw image, which its node exports as "guest". It cannot migrate."""

    def _disk_on(self, node):
        node.covol("export", "add", "guest", self._image)
        return ["-device", "virtio-blk-pci,drive=disk", "-drive",
                f"if=none,id=disk,format=raw,file.driver=nbd,file.server.type=unix,"
                f"file.server.path={node.nbd_socket},file.export=guest,{self._drive}"]


class VhostGuest(Guest):
    """Its disk is a raw image, which the node that it runs on exports as "guest"."""

    def __init__(self, node, folder, image):
        self._is_first = True
        super().__init__(node, folder, image, drive=None)

    def migrate(self, node, meanwhile=lambda: None):
        source = self.node
        super().migrate(node, meanwhile)
        source.covol("export", "remove", "guest")

    def _disk_on(self, node):
        path = node.admin_socket.with_name("guest.sock")
        node.covol("export", "add", "guest", self._image, "--vhost", str(path),
                   *([] if self._is_first else ["--incoming"]))
        self._is_first = False
        return ["-object", "memory-backend-memfd,id=memory,size=192M,share=on",
                "-machine", "memory-backend=memory", "-smp", "2",
                "-chardev", f"socket,id=disk,path={path},reconnect=1",
                "-device", "vhost-user-blk-pci,chardev=disk,num-queues=2"]
