"""istgt, a target that accepts reservation commands and does not fence, beside a testbed's own."""

import contextlib
import signal
from dataclasses import dataclass
from pathlib import Path

from testbed import MIB, run, wait_until
from testbed.processes import Process, log_tail

PORT = 3270
# The lengths are those of its sample. It never answers a report that is given a larger buffer.
CONFIGURATION = """
[Global]
  NodeBase "iqn.2026-01.test.covol"
  PidFile "{folder}/istgt.pid"
  AuthFile "{folder}/auth.conf"
  MediaDirectory "{folder}"
  DiscoveryAuthMethod None
  MaxSessions 64
  FirstBurstLength 262144
  MaxBurstLength 1048576
  MaxRecvDataSegmentLength 262144
[UnitControl]
  AuthMethod None
  Portal UC1 127.0.0.1:3271
  Netmask 127.0.0.1
[PortalGroup1]
  Portal DA1 {portal}
[InitiatorGroup1]
  InitiatorName "ALL"
  Netmask 10.20.0.0/16
[LogicalUnit1]
  TargetName istgt
  Mapping PortalGroup1 InitiatorGroup1
  AuthMethod None
  UnitType Disk
  LUN0 Storage "{folder}/istgt.img" 128MB
"""


@dataclass(frozen=True)
class Istgt:
    portal: str
    file: Path


@contextlib.contextmanager
def running_istgt(bed, folder):
    """One blank LUN, served in the namespace of the testbed's target."""
    served = Istgt(f"{bed.target.addresses('storage')[0]}:{PORT}", folder / "istgt.img")
    with served.file.open("xb") as image:
        image.truncate(128 * MIB)
    (folder / "auth.conf").touch()
    configuration, log = folder / "istgt.conf", folder / "istgt.log"
    configuration.write_text(CONFIGURATION.format(folder=folder, portal=served.portal))
    process = Process.spawn(bed.target.command(["istgt", "-D", "-c", configuration]), log)

    def listens():
        assert process.running, log_tail(log)
        return served.portal in run(bed.target.command(["ss", "-Hltn"])).stdout

    try:
        wait_until("istgt to listen", listens)
        yield served
    finally:
        process.send(signal.SIGKILL)
        process.await_end("istgt")
