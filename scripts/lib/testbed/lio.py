"""The array as LIO, the Linux kernel's target, in an emulated guest."""

import secrets
from pathlib import Path

from .commands import TestbedError, wait_until
from .guest import BOOT_SECONDS, KERNEL_OPTIONS, prepare_guest
from .target import INITIATOR_PREFIX, PORT, TARGET_NAME, Lun, Target

INIT = Path(__file__).with_name("lio_init.sh")
GUEST_ADDRESS = "10.0.2.15"
NAA_PREFIX = "naa.6001405"  # LIO appends 25 digits of the serial.
SERIAL_DIGITS = 20  # As many as a virtio disk's serial holds.


class Lio(Target):
    def start(self) -> None:
        guest = prepare_guest(INIT)
        forwards = "".join(f",hostfwd=tcp:{portal}-{GUEST_ADDRESS}:{PORT}"
                           for portal in self.portals)
        logged_bytes = self.log.stat().st_size if self.log.exists() else 0
        self._spawn([
            "qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-nodefaults", "-no-reboot",
            "-display", "none", "-serial", "stdio", "-kernel", guest.kernel,
            "-initrd", guest.initramfs,
            "-append", f"{KERNEL_OPTIONS} target_name={TARGET_NAME} initiators={INITIATOR_PREFIX}"
                       f" nodes={self._options.nodes}",
            "-netdev", f"user,id=net,restrict=on{forwards}",
            "-device", "virtio-net-pci,netdev=net,romfile=",
            *(word for lun in self.luns for word in self._disk(lun)),
        ])

        def ready() -> bool:
            self.require_running()
            return b"LIO is ready" in self.log.read_bytes()[logged_bytes:]

        wait_until("the LIO guest to boot", ready, BOOT_SECONDS)

    def _disk(self, lun: Lun) -> list[str]:
        name, sector_bytes = f"lun{lun.number}", self._options.sector_bytes
        file = str(lun.file).replace(",", ",,")
        serial = lun.id.removeprefix(NAA_PREFIX)[:SERIAL_DIGITS]
        return ["-drive", f"if=none,id={name},format=raw,discard=unmap,file.filename={file}",
                "-device", f"virtio-blk-pci,drive={name},serial={serial},"
                           f"logical_block_size={sector_bytes},physical_block_size={sector_bytes}"]

    def _new_lun_id(self, number: int) -> str:
        if self.running:
            raise TestbedError("LIO gets its LUNs when it starts: use --spare-luns")
        return f"{NAA_PREFIX}{number:02x}{secrets.token_hex(SERIAL_DIGITS // 2 - 1)}00000"
