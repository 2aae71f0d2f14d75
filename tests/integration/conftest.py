"""Testbeds for the tests, which never outlive them."""

import itertools
import os
import threading

import pytest

pytest.register_assert_rewrite("faults", "support")

from faults import TARGET, start_afresh  # noqa: E402
from proxy import Proxy  # noqa: E402
from support import sanitizer_reports  # noqa: E402
from testbed import Options, Testbed, memory_folder  # noqa: E402
from testbed.processes import log_tail  # noqa: E402

TEST_LIMIT_SECONDS = 240
SHARED = Options(nodes=3, volumes=2, spare_nodes=1)

_folders = []  # Of the testbeds that may be up.
_shared = {}  # By options. A test leaves these as it found them, apart from files and LUNs.
_numbers = itertools.count(1)


def _take_down(folders):
    reports = []
    for folder in list(folders):
        Testbed.down(folder)  # First, since a daemon reports its leaks as it exits.
        reports += sanitizer_reports(folder)
        Testbed.down(folder, delete=True)
        _folders.remove(folder)
    if reports:
        pytest.fail("\n\n".join(reports), pytrace=False)


def _break_hang(seconds):
    """Only the end of its daemon frees a process from a FUSE request."""
    if os.geteuid() != 0:
        os.seteuid(0)  # It waits for every thread, even one that is stuck in a mount.
    print(f"The test took over {seconds} s, so its testbeds are taken down.")
    for folder in list(_folders):
        Testbed.down(folder)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, but this one was skipped: {report.longrepr[-1]}"
    if report.failed:
        item.failed = True
        for folder in _folders:
            for log in sorted(folder.glob("node*/covold.log")):
                report.sections.append((f"{log.parent.name}'s log", log_tail(log, 25)))


@pytest.fixture(scope="session")
def scratch():
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("The integration tests need root and /dev/fuse.")
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.umask(0o022)
    with memory_folder() as folder:
        yield folder
        _take_down(_folders)


@pytest.fixture(autouse=True)
def guard(request, scratch):
    """Bounds the test, and removes its own testbeds; after a failure, the shared ones too."""
    seconds = TEST_LIMIT_SECONDS + getattr(request.module, "EXTRA_SECONDS", 0)
    watchdog = threading.Timer(seconds, _break_hang, [seconds])
    watchdog.start()
    yield
    watchdog.cancel()
    watchdog.join()
    if getattr(request.node, "failed", False):
        _shared.clear()
    kept = [bed.folder for bed in _shared.values()]
    _take_down([folder for folder in _folders if folder not in kept])


@pytest.fixture
def new_folder(scratch):
    """Gives a path where nothing is yet. A testbed made there goes when the test ends."""

    def make(name="folder"):
        _folders.append(scratch / f"{name}{next(_numbers)}")
        return _folders[-1]

    return make


@pytest.fixture
def local(new_folder):
    """An empty folder on an ordinary file system."""
    folder = new_folder()
    folder.mkdir()
    return folder


@pytest.fixture
def new_bed(new_folder):
    """Makes a testbed for this test alone."""
    return lambda **options: Testbed.up(new_folder("bed"), Options(**options))


@pytest.fixture
def fault_bed(new_bed, shared_bed):
    """A testbed on the fault tests' target, whose daemons remember no earlier fault."""

    def reused(options):
        """LIO's guest is slow to boot, and busy even when idle, so exactly one is kept."""
        _take_down([_shared.pop(other).folder for other in list(_shared) if other != options])
        if bed := _shared.get(options):
            start_afresh(bed)
        return shared_bed(options)

    def make(nodes=3, paths=2):
        options = {"target": TARGET, "nodes": nodes, "paths": paths, "networks": 2}
        bed = reused(Options(**options)) if TARGET == "lio" else new_bed(**options)
        bed.await_health()
        return bed

    return make


@pytest.fixture
def proxied(fault_bed):
    """A testbed, and for each node the proxy that is its only way to the array."""
    bed = fault_bed(paths=1)
    bed.stop(*bed.nodes)
    if TARGET == "tgt":
        bed.target.tune("nop_interval", "0")  # Or its pings would end the session for us.
    proxies = {node: Proxy(node, bed.target.portals[0]) for node in bed.nodes}
    for node, proxy in proxies.items():
        node.configure(portal={"address": proxy.address})
    bed.start(*bed.nodes)
    bed.await_health()
    yield bed, proxies
    bed.kill(*bed.nodes)
    for proxy in proxies.values():
        proxy.close()


@pytest.fixture
def shared_bed(new_folder):
    def get(options):
        if options not in _shared:
            _shared[options] = Testbed.up(new_folder("shared"), options)
        return _shared[options]

    return get


@pytest.fixture
def bed(shared_bed):
    """Three nodes, two volumes and a spare host, shared with other tests."""
    return shared_bed(SHARED)


@pytest.fixture(params=["owner first", "owner last"])
def views(request, bed):
    """One empty folder of Volume1, as each of the three nodes sees it."""
    owner = bed.owner("Volume1")
    nodes = sorted(bed.nodes, key=lambda node: node is owner, reverse="first" in request.param)
    name = f"test{next(_numbers)}"
    paths = [node.mount_root / "Volume1" / name for node in nodes]
    paths[0].mkdir()
    return paths
