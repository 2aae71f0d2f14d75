"""Covol with other compilers, libraries and processors, and without its optional parts."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import nbd
import pytest

from mingw import Mingw
from roots import CHECKOUT, COMMAND_SECONDS, Workshop, cross_archive, native_archive
from support import (assert_same, assert_shares_files, names, noise, opened, snapshot, write_at,
                     write_durably)
from testbed import GIB, KIB, MIB, run
from testbed.mounts import mounts_under
from testbed.node import ROOT

EXTRA_SECONDS = 360  # For emulated daemons. Builds have no testbed, and limits of their own.
PROGRAMS = ("covold", "covol")
FOR_ARM64 = ("--toolchain=cmake/arm64.cmake", "-DCOVOL_TESTS=OFF")
FAR_OFFSET = 5 * GIB + 123
SOME_TIME_NS = 4_102_444_800_123_456_789  # In the year 2100.

# Folders of src/ that need gRPC, libiscsi, libfuse or Linux, themselves or through others.
NOT_FOR_WINDOWS = {"cli", "daemon", "frontend/fuse", "frontend/vhost", "handover", "lun/iscsi",
                   "rpc", "rpc/client"}
# What a port would have to supply in the others.
NEEDS_POSIX = {
    "cluster/workload_pattern.cpp", "daemon/config/config.cpp", "daemon/config/values.cpp",
    "frontend/nbd/connection_table.cpp", "net/socket.cpp", "net/tcp.cpp",
    "platform/files.cpp", "platform/listening.cpp", "platform/load.cpp",
    "platform/memory.cpp", "platform/passing.cpp", "platform/sockets.cpp",
    "platform/subprocess.cpp",
    "recovery/extract.cpp", "recovery/image_file.cpp", "recovery/local_attributes.cpp",
    "runtime/event_loop.cpp", "tools/signatures.cpp",
}


@pytest.fixture(scope="module")
def work(scratch):
    """On a disk, as the systems are large."""
    folder = Path(tempfile.mkdtemp(prefix="covol-"))
    yield folder
    shutil.rmtree(folder)


def configure(workshop, *options, folder="build"):
    """With fewer optimisations than scripts/build asks for, which would take much longer."""
    workshop.run(["bash", "-ec", 'source scripts/lib/common.sh; configure "$@"', "-", folder,
                  "-DCMAKE_BUILD_TYPE=None", "-DCOVOL_WERROR=ON", *options])


@pytest.fixture
def debian_13(work):
    with Workshop(native_archive("trixie"), work / "debian-13") as workshop:
        yield workshop


@pytest.fixture(scope="module")
def cross(work):
    with Workshop(cross_archive(), work / "cross") as workshop:
        configure(workshop, *FOR_ARM64)
        yield workshop


@pytest.fixture(scope="module")
def arm64_programs(cross):
    cross.compile(*(f"bin/{name}" for name in PROGRAMS))
    libraries = cross.system.path("/usr/lib/aarch64-linux-gnu")
    emulated = [cross.system.path("/usr/bin/qemu-aarch64-static"),
                libraries / "ld-linux-aarch64.so.1", "--library-path", libraries]
    return {name: [*emulated, cross.checkout / "build/bin" / name] for name in PROGRAMS}


@pytest.fixture(scope="module")
def minimal_build():
    """Beside build/ and with its flags, so that ccache has nearly every object file."""
    run(["bash", "-ec", 'source "$0"; '
         "configure_optimised OFF build-minimal -DCOVOL_FUSE=OFF -DCOVOL_VHOST=OFF "
         "-DCOVOL_SYSTEMD=OFF; "
         "compile build-minimal bin/covold bin/covol", ROOT / "scripts/lib/common.sh"],
        seconds=COMMAND_SECONDS)
    return ROOT / "build-minimal"


def join(bed, node):
    node.launch()
    node.await_socket()
    node.covol("cluster", "join", "-", stdin=bed.nodes[0].covol("cluster", "invite").stdout)
    node.await_mode("Volume1", "DIRECT")


def owner_according_to(node):
    (volume,) = node.query("volume", "list")["volumes"]
    return volume["owner"]


def fill(folder):
    """With some of all that a volume stores. Bytes above 127 are there because char is signed on
    x86-64, and unsigned on arm64."""
    (folder / "tree/many").mkdir(parents=True)
    data = folder / "tree/dätä \udcff"
    write_durably(data, noise(3 * MIB + 1234))
    os.link(data, folder / "tree/link")
    os.symlink(data.name, folder / "tree/symlink")
    for number in range(100):
        (folder / "tree/many" / f"{'aé'[number % 2]}{number}").write_bytes(noise(number, number))
    with opened(folder / "sparse") as sparse:
        write_at(sparse, noise(8 * KIB), FAR_OFFSET)
        os.setxattr(sparse, "user.é", bytes(range(256)))
        os.chown(sparse, 4_000_000_000, 7)
        os.utime(sparse, ns=(SOME_TIME_NS, SOME_TIME_NS))
        os.fsync(sparse)


def contents(folder):
    """What `fill` has left there."""
    with open(folder / "sparse", "rb") as sparse:
        status = os.fstat(sparse.fileno())
        return (snapshot(folder / "tree"), os.pread(sparse.fileno(), MIB, FAR_OFFSET - 8 * KIB),
                os.getxattr(sparse.fileno(), "user.é"), status.st_size, status.st_uid,
                status.st_gid, status.st_mtime_ns)


def test_every_suite_passes_on_debian_13(debian_13):
    packages = ["g++", "libcatch2-dev", "libfuse3-dev", "libiscsi-dev"]
    versions = debian_13.run(["dpkg-query", "--show", "--showformat=${Version} ", *packages])
    assert re.fullmatch(r"4:14\.\S+ 3\.\S+ 3\.17\.\S+ 1\.20\.\S+ ", versions)
    configure(debian_13, "-DCMAKE_CXX_FLAGS=-O1 -DNDEBUG")
    debian_13.compile("all")

    # With CI=true, an integration test that is skipped fails.
    debian_13.run(["env", "CI=true", "ctest", "--test-dir", "build", "--output-on-failure",
                   "--output-junit", f"{CHECKOUT}/results.xml", "-j", str(2 * debian_13.jobs)])
    results = ElementTree.parse(debian_13.checkout / "results.xml").iter("testcase")
    passed = {case.get("name") for case in results if case.get("status") == "run"}
    assert passed >= {"unit.fuse", "contract.target", "sim.faults", "model.fencing", *(
        file.stem.replace("test_", "integration.", 1)
        for file in Path(__file__).parent.glob("test_*.py"))}


@pytest.mark.parametrize("writer", ["x86-64", "arm64"])
def test_a_volume_written_on_one_processor_is_read_on_the_other(arm64_programs, new_bed, local,
                                                                writer):
    """One node changes its programs, so the reader also inherits the writer's state folder."""
    bed = new_bed(nodes=1, volumes=0, spare_luns=1)
    (node,), (lun,) = bed.nodes, bed.target.luns
    builds = {"x86-64": node.programs, "arm64": arm64_programs}
    volume = node.mount_root / "Volume1"

    def restart_with(programs):
        assert bed.stop(node) == [0]
        node.programs = programs
        bed.start(node)

    restart_with(builds.pop(writer))
    node.covol("volume", "create", "Volume1", "--lun", lun.id)
    node.await_mounts(["Volume1"])
    fill(volume)
    restart_with(*builds.values())
    node.await_mounts(["Volume1"])
    fill(local)
    assert contents(volume) == contents(local)


def test_arm64_and_x86_64_share_a_volume(arm64_programs, new_bed):
    bed = new_bed(nodes=1, spare_nodes=1)
    x86, arm = bed.all_nodes
    arm.programs = arm64_programs
    join(bed, arm)
    arm.await_mounts(bed.volumes)
    assert owner_according_to(arm) == x86.name
    assert_shares_files([x86, arm])


def test_the_minimal_build_needs_neither_libfuse_nor_libsystemd(minimal_build):
    assert not re.search(r"^(fuse3|systemd)_FOUND", (minimal_build / "CMakeCache.txt").read_text(),
                         re.MULTILINE)
    for name in PROGRAMS:
        dynamic = run(["readelf", "--dynamic", minimal_build / "bin" / name]).stdout
        needed = set(re.findall(r"\(NEEDED\).*\[lib(.*)\.so", dynamic))
        assert "grpc++" in needed and not needed & {"fuse3", "systemd"}


def test_the_minimal_daemon_joins_a_cluster_and_serves_nbd(minimal_build, new_bed):
    bed = new_bed(nodes=1, spare_nodes=1)
    full, minimal = bed.all_nodes
    disk = full.mount_root / "Volume1/disk"
    write_durably(disk, noise(MIB))
    os.truncate(disk, 2 * MIB)
    minimal.programs = {name: [minimal_build / "bin" / name] for name in PROGRAMS}
    join(bed, minimal)
    assert names(full, "node") == names(minimal, "node") == [full.name, minimal.name]

    client = nbd.NBD()
    client.connect_uri(minimal.query("export", "add", "vm", "Volume1/disk")["export"]["uri"])
    assert_same(client.pread(2 * MIB, 0), noise(MIB) + bytes(MIB))
    client.pwrite(noise(MIB, 1), MIB // 2, nbd.CMD_FLAG_FUA)
    expected = noise(MIB)[:MIB // 2] + noise(MIB, 1)
    assert_same(disk.read_bytes(), expected + bytes(MIB // 2))

    bed.kill(full)
    client.pwrite(noise(MIB // 2, 2), len(expected), nbd.CMD_FLAG_FUA)  # A hole needs an owner.
    client.shutdown()
    assert owner_according_to(minimal) == minimal.name
    assert mounts_under(minimal.folder) == []
    assert bed.stop(minimal) == [0]
    bed.start(full)
    assert_same(disk.read_bytes(), expected + noise(MIB // 2, 2))


def test_mingw_compiles_all_but_the_files_that_call_posix(cross):
    sources = [file.relative_to(ROOT / "src") for file in sorted(ROOT.glob("src/**/*.cpp"))]
    portable = [str(file) for file in sources if str(file.parent) not in NOT_FOR_WINDOWS]
    configure(cross, *FOR_ARM64, "-DCMAKE_UNITY_BUILD=OFF", folder="build-apart")
    errors = Mingw(cross, "build-apart").errors_in(portable)
    unexpected = [text for file, text in errors.items() if file not in NEEDS_POSIX]
    assert not unexpected, "\n".join(unexpected)
    assert set(errors) == NEEDS_POSIX, "a file that has become portable must stay so"
