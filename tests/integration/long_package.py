"""Covol as an administrator gets it: installed on clean Debian hosts, and run by their systemd."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from faults import RESENDS
from manual import blocks
from roots import Machine, Share, base_archive, packages_of, provision, unpack
from support import inside, mentions
from testbed import MIB, Options, Testbed, run, wait_until
from testbed.node import ROOT, program

EXTRA_SECONDS = 3600  # The first run fetches Debian, and compiles.
BASE = ["systemd", "systemd-sysv", "dbus"]
_, INSTALL, STORE_SECRET, CONFIGURE, _, FORMAT = blocks("docs/installation.md", "A first volume")
FROM_SOURCE, _ = blocks("docs/installation.md", "Without the package")
CONFIG = "/etc/covol/covold.toml"
VOLUME = "/mnt/ClusterStorage/Volume1"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000
# It has the name of libvirt's unit, and like a guest it writes as it starts and as it stops.
GUESTS = f"""
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'echo started >> {VOLUME}/guests'
ExecStop=/bin/sh -c 'sleep 1; echo stopped >> {VOLUME}/guests'
[Install]
WantedBy=multi-user.target
"""


class Site:
    """Hosts with one system, cabled to each other and to an array with one blank LUN."""

    def __init__(self, folder, system, count):
        # The testbed's own node stays idle. Its spare hosts lend their networks.
        options = Options(nodes=1, volumes=0, spare_nodes=count, spare_luns=1, chap="one-way")
        self.bed = Testbed.up(folder / "bed", options)
        self.cables = {Machine(node.name, folder / node.name, node.namespace): node
                       for node in self.bed.spare_nodes}
        self.hosts = list(self.cables)
        self.system = system

    def form(self):
        """As docs/installation.md has it, but with this program in the place of ssh."""
        for host, node in self.cables.items():
            run(["cp", "--archive", self.system, host.root], seconds=600)
            (host.root / "etc/hostname").write_text(host.name)
            (host.root / "etc/machine-id").write_text("")
            host.boot()
            host.run(STORE_SECRET, stdin=self.bed.target.chap_secret_file.read_text())
            host.run(CONFIGURE.replace("10.0.0.1", node.addresses("cluster")[0])
                     .replace("node1", host.name)
                     .replace("10.1.0.10", self.bed.target.portals[0]))
        first, *others = self.hosts
        first.run("covol cluster init lab")
        for host in others:
            host.run("covol cluster join -", stdin=first.output("covol cluster invite"))
        (lun,) = re.findall(r"naa\.\w+", first.output("covol lun list"))
        first.run(FORMAT.replace("naa.6000…", lun), seconds=180)
        for host in self.hosts:
            await_volume(host)

    def remove(self):
        for host in self.hosts:
            host.cut_power()
        Testbed.down(self.bed.folder)


def unit(host, name):
    return host.output(f"systemctl show --value --property={name} covold")


def journal(host, options=""):
    """Of the daemon's latest run."""
    return host.output("journalctl --sync; journalctl --quiet --output=cat --identifier=covold "
                       f"{options} _SYSTEMD_INVOCATION_ID={unit(host, 'InvocationID')}")


def process_status(host, field):
    status = host.output(f"cat /proc/{unit(host, 'MainPID')}/status")
    return int(re.search(rf"^{field}:\s*(\d+)", status, re.MULTILINE)[1])


def mounts(host):
    return host.run("findmnt -n -t fuse.covol -o TARGET", check=False).stdout.split()


def await_volume(host):
    wait_until(f"{host.name} to have its volume",
               lambda: unit(host, "StatusText") == "cluster lab: 1 of 1 volumes mounted")


def await_successor(host, pid):
    wait_until("systemd to restart covold", lambda: unit(host, "MainPID") not in (pid, "0")
               and unit(host, "ActiveState") == "active")


@contextlib.contextmanager
def halted_thread(pid, position):
    thread = int(os.listdir(f"/proc/{pid}/task")[position])
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, thread, None, None) == 0
    assert ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        if ptrace(PTRACE_DETACH, thread, None, None) != 0:  # It has been killed.
            os.waitpid(thread, WAIT_FOR_THREADS)


@contextlib.contextmanager
def holding(host, script):
    """Runs it, and keeps open what it has opened."""
    with subprocess.Popen(host.command(f"{script}; echo; read"),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        yield


def assert_shares_data(writer, reader):
    digest = writer.output(f"head -c 4M /dev/urandom | tee {VOLUME}/data | md5sum; "
                           f"sync {VOLUME}/data")
    assert reader.output(f"md5sum < {VOLUME}/data") == digest
    return digest


def assert_writes_fail(host, folder=VOLUME):
    for attempt in (f"mkdir -p {folder}/images", f"touch {folder}/disk",
                    "touch /mnt/ClusterStorage/stray"):
        assert host.run(attempt, check=False).returncode != 0, attempt


def assert_nothing_can_be_written(host, folder=VOLUME):
    assert_writes_fail(host, folder)
    assert host.output("find /mnt/ClusterStorage -xdev -mindepth 2") == ""


def assert_survives_a_kill(host, other):
    host.run(f"covol volume move Volume1 --to {host.name}")
    digest, pid = assert_shares_data(host, other), unit(host, "MainPID")
    host.run(f"kill -KILL {pid}")
    await_successor(host, pid)
    assert mounts(host) == [VOLUME]
    assert host.output(f"md5sum < {VOLUME}/data") == digest
    assert_shares_data(other, host)


@pytest.fixture(scope="module")
def work(scratch):
    """On a disk, as the systems are large."""
    folder = Path(tempfile.mkdtemp(prefix="covol-"))
    yield folder
    for mount_root in folder.glob("*/*/mnt/ClusterStorage"):
        run(["chattr", "-R", "-i", mount_root], check=False)
    shutil.rmtree(folder)


def pack(folder, *options):
    build = program("covold").parents[1]
    run(["cpack", "--config", build / "CPackConfig.cmake", "-G", "DEB", "-B", folder, *options],
        seconds=600)
    (package,) = folder.glob("covol_*.deb")
    return package


@pytest.fixture(scope="module")
def package(work):
    return pack(work / "package")


@pytest.fixture(scope="module")
def packaged_site(work, package):
    system = work / "packaged-system"
    unpack(base_archive(BASE), system)
    shutil.copy(package, system / "tmp")
    provision(system, INSTALL, 1800)
    site = Site(work / "packaged", system, 3)
    try:
        site.form()
        yield site
    finally:
        site.remove()


@pytest.fixture
def site(packaged_site):
    """Every test leaves it healthy."""
    for each in packaged_site.hosts:
        await_volume(each)
    yield packaged_site
    for each in packaged_site.hosts:
        print(each.run("journalctl --quiet --lines=25 --unit=covold", check=False).stdout)


@pytest.fixture
def host(site):
    """One whose configuration and unit are put back afterwards."""
    host = site.hosts[1]
    config = host.output(f"cat {CONFIG}") + "\n"
    yield host
    host.write(CONFIG, config)
    host.run("rm -rf /run/systemd/system/covold.service.d; systemctl daemon-reload; "
             "systemctl reset-failed; systemctl restart covold", seconds=180)


def override(host, settings):
    host.write("/run/systemd/system/covold.service.d/test.conf", f"[Service]\n{settings}\n")
    host.run("systemctl daemon-reload; systemctl restart covold")


def test_lintian_finds_no_error(package):
    run(["lintian", "--allow-root", "--fail-on=error", package], seconds=600)


def test_the_package_forms_a_cluster_without_a_complaint(site):
    first, second, third = site.hosts
    assert_shares_data(first, second)
    assert_shares_data(third, first)
    assert first.output("systemd-analyze verify --man=no covold.service 2>&1") == ""
    assert "covold" in first.output("cat /etc/needrestart/conf.d/covol.conf")
    assert "cannot" not in journal(first, "--priority=warning")
    assert "Volume1: mounted at " + VOLUME in journal(first, "--priority=6..6").splitlines()


def test_a_killed_owner_comes_back(site):
    assert_survives_a_kill(*site.hosts[:2])


@contextlib.contextmanager
def writing(host, other, name):
    """Through one locked descriptor, a line at a time with a hole before each, and with no flush.
    Gives a function that writes a line, and checks that the lock is held."""
    script = (f"exec 3<> {VOLUME}/{name}; flock 3; perl -e '$| = 1; open F, q(>&=3); "
              "while (<STDIN>) { sysseek F, 65536 * $., 0; print syswrite(F, $_) || $!, $/ }'")
    lines = []
    with subprocess.Popen(host.command(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as writer:

        def write():
            lines.append(f"line {len(lines)}")
            print(lines[-1], file=writer.stdin, flush=True)
            assert writer.stdout.readline() == f"{len(lines[-1]) + 1}\n"
            assert other.run(f"flock -n {VOLUME}/{name} true", check=False).returncode == 1

        write()
        yield write
        write()
    assert other.output(f"tr -d '\\0' < {VOLUME}/{name}").splitlines() == lines


def test_a_hundred_restarts_and_some_kills_keep_a_descriptor_and_its_lock(site):
    host, other, _ = site.hosts
    with writing(host, other, "restarted") as write:
        for turn in range(110 if RESENDS else 100):
            host.run(f"covol volume move Volume1 --to {[host, other][turn % 2].name}")
            pid = unit(host, "MainPID")
            write()
            host.run("systemctl restart covold" if turn < 100 else
                     f"kill -{'KILL' if turn % 3 else 'USR2'} {pid}")
            await_successor(host, pid)
    assert journal(host, "--priority=warning") == ""
    assert int(unit(host, "NFileDescriptorStore")) == 4


def test_a_crash_without_a_successor_leaves_a_dead_mount_and_no_process(site, host):
    override(host, "Restart=no")
    with holding(host, f"exec 3> {VOLUME}/held"):
        host.run(f"covold --clear-dead-mounts; test -f {VOLUME}/held")
        host.run(f"kill -SEGV {unit(host, 'MainPID')}")
        wait_until("the unit to fail", lambda: unit(host, "ActiveState") == "failed")
        assert "not connected" in host.run(f"ls {VOLUME}", check=False).stderr
    wait_until("the guardian to end", lambda: "covold" not in host.run(
        "cat /proc/[0-9]*/comm", check=False).stdout)
    assert_writes_fail(host)
    host.run("covold --clear-dead-mounts")
    assert mounts(host) == []
    assert_nothing_can_be_written(host)


# The daemon starts its threads in this order.
@pytest.mark.parametrize("position", [1, 2, 3], ids=["NBD's", "the cluster's", "a volume's"])
def test_the_watchdog_notices_one_loop_that_is_stuck(site, host, position):
    override(host, "WatchdogSec=8s")
    pid, invocation = unit(host, "MainPID"), unit(host, "InvocationID")
    fed = unit(host, "WatchdogTimestampMonotonic")
    wait_until("the watchdog to be fed", lambda: unit(host, "WatchdogTimestampMonotonic") != fed)
    with halted_thread(host.find_process("covold"), position):
        wait_until("the watchdog", lambda: "Watchdog timeout" in host.output(
            f"journalctl --quiet INVOCATION_ID={invocation}"))
    await_successor(host, pid)
    assert_shares_data(host, site.hosts[0])


def test_an_absent_volume_cannot_be_written(site):
    host = site.hosts[1]
    host.run("systemctl stop covold")
    assert (unit(host, "Result"), mounts(host)) == ("success", [])
    assert_nothing_can_be_written(host)
    host.run("systemctl start covold")
    assert mounts(host) == [VOLUME]

    host.run("covol volume offline Volume1")
    assert_nothing_can_be_written(host)
    host.run("systemctl restart covold")
    assert unit(host, "StatusText") == "cluster lab: 0 of 0 volumes mounted"
    host.run("covol volume online Volume1; covol volume rename Volume1 Other")
    assert host.output("ls /mnt/ClusterStorage") == "Other"
    assert_nothing_can_be_written(host)
    host.run("covol volume rename Other Volume1")

    with holding(host, f"exec 3> {VOLUME}/held; umount --lazy {VOLUME}"):
        wait_until("the status", lambda: mentions(
            unit(host, "StatusText"), "0 of 1 volumes mounted", "unmounted from outside"))
        assert_nothing_can_be_written(host)
    await_volume(host)
    assert_shares_data(host, site.hosts[0])


def test_guests_start_after_the_volumes_and_stop_before_them(site):
    witness, _, host = site.hosts
    host.write("/etc/systemd/system/libvirt-guests.service", GUESTS)
    host.run("systemctl enable --now libvirt-guests")
    host.shut_down()
    host.boot()
    host.run("systemctl is-system-running --wait", check=False, seconds=120)
    assert witness.output(f"cat {VOLUME}/guests").split() == ["started", "stopped", "started"]
    host.run("systemctl disable --now libvirt-guests")


def test_a_boot_ends_without_the_array_and_the_volume_comes_later(site, host):
    host.run(f"printf '[service]\\nmount_wait = \"3s\"\\n' >> {CONFIG}; sync")
    host.cut_power()
    for kind in ("storage", "cluster"):
        site.cables[host].cut(kind)
    try:
        host.boot()
        host.run("systemctl is-system-running --wait", check=False, seconds=45)
        assert unit(host, "ActiveState") == "active"
        assert "0 of 1 volumes mounted" in unit(host, "StatusText")
        assert "mount_wait (3s) has passed" in journal(host, "--priority=4..4")
        assert host.output("ls /mnt/ClusterStorage") == "Volume1"
        assert_nothing_can_be_written(host)
    finally:
        for kind in ("storage", "cluster"):
            site.cables[host].heal(kind)
    await_volume(host)
    assert_shares_data(host, site.hosts[0])


def test_a_member_waits_for_its_address(site, host):
    node = site.cables[host]
    address = [f"{node.addresses('cluster')[0]}/24", "dev", "cluster1"]
    host.run("systemctl stop covold")
    run(node.command(["ip", "address", "delete", *address]))
    try:
        host.run("systemctl --no-block start covold")
        wait_until("it to say so", lambda: "waiting for this host" in unit(host, "StatusText"))
    finally:
        run(node.command(["ip", "address", "add", *address]))
    await_volume(host)
    assert unit(host, "NRestarts") == "0"


@pytest.mark.parametrize("fault", ["$ a nonsense", '$ a [nbd]\\nsocket = "/etc/hostname"',
                                   '$ a [node]\\nstate_dir = "/var/lib/mistyped"'])
def test_a_restart_with_a_bad_configuration_keeps_the_last(site, host, fault):
    with writing(host, site.hosts[0], f"misconfigured{len(fault)}"):
        host.run(f"sed -i '{fault}' {CONFIG}; systemctl restart covold; systemctl restart covold")
        assert mentions(unit(host, "StatusText"), "1 of 1 volumes", "keeping the last")


def test_a_successor_that_cannot_start_lets_no_program_hang(site, host):
    with holding(host, f"exec 3> {VOLUME}/held"):
        host.run("mv /var/lib/covol/membership /var/lib/covol/aside")
        try:
            assert host.run("systemctl restart covold", check=False).returncode != 0
            assert mounts(host) == []
        finally:
            host.run("mv /var/lib/covol/aside /var/lib/covol/membership")


def test_a_bad_configuration_gives_one_line_and_no_restart(host):
    host.run(f"systemctl stop covold; printf '[node]\\nmount_rot = \"/x\"\\n' >> {CONFIG}")
    assert host.run("systemctl start covold", check=False).returncode != 0
    # A restart that is due would make it "activating".
    assert (unit(host, "ActiveState"), unit(host, "ExecMainStatus")) == ("failed", "1")
    lines = host.output("journalctl --sync; journalctl -q -o cat -p err -t covold").splitlines()
    (line,) = [line for line in lines if "mount_rot" in line]
    assert mentions(line, f"{CONFIG}:12:", '"mount_root"')


def test_a_reload_applies_what_it_can_and_names_the_rest(host):
    pid = unit(host, "MainPID")
    host.run(f"printf '[metrics]\\nlisten = \"127.0.0.1\"\\n' >> {CONFIG}; systemctl reload covold")
    wait_until("the status", lambda: "[metrics] wait for a restart" in unit(host, "StatusText"))
    host.run(f"echo nonsense >> {CONFIG}")
    assert host.run("systemctl reload covold", check=False).returncode != 0
    assert (unit(host, "MainPID"), unit(host, "ActiveState")) == (pid, "active")


def test_memory_is_locked_as_it_is_used_and_can_be_given_back(site):
    host = site.hosts[0]
    host.run(f"dd if=/dev/urandom of={VOLUME}/large bs=1M count=128 oflag=direct; "
             "systemctl restart covold; covol cluster set cache_size 1G")
    idle_kib = process_status(host, "VmRSS")
    assert idle_kib * 4 < process_status(host, "VmLck")

    def grown_mib():
        return (process_status(host, "VmRSS") - idle_kib) * 1024 // MIB

    wait_until("the cache to fill", lambda: host.run(
        f"dd if={VOLUME}/large of=/dev/null bs=1M iflag=direct") and grown_mib() > 100)
    host.run("covol cluster set cache_size 0")
    wait_until("the memory to be given back", lambda: grown_mib() < 50)
    wait_until("the rest to be locked", lambda: process_status(host, "VmLck") > idle_kib * 4)
    assert unit(host, "OOMScoreAdjust") == "-1000"


def test_the_package_is_not_removed_under_open_files_or_nbd_clients(site):
    host = site.hosts[1]
    pid = unit(host, "MainPID")

    def assert_refused():
        removal = host.run("dpkg --remove covol", check=False)
        assert removal.returncode != 0 and "systemctl stop covold" in removal.stderr
        assert (unit(host, "MainPID"), mounts(host)) == (pid, [VOLUME])

    with holding(host, f"exec 3> {VOLUME}/held"):
        assert_refused()
    with inside(site.cables[host]), socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        client.connect(f"/proc/{host.find_process('systemd')}/root/run/covol/nbd.sock")
        assert client.recv(8) == b"NBDMAGIC"
        assert_refused()
    host.run("echo covol install | dpkg --set-selections")


def test_all_nodes_stop_and_start_as_for_another_protocol(site):
    digest = assert_shares_data(*site.hosts[:2])
    (recipe,) = blocks("docs/installation.md", "With another protocol")
    stop, _, start = re.findall(r"ssh \$host (.*); done", recipe)
    for command in (stop, start):
        for host in site.hosts:
            host.run(command)
    for host in site.hosts:
        await_volume(host)
        assert host.output(f"md5sum < {VOLUME}/data") == digest


def test_an_upgrade_replaces_the_daemon_if_it_can_and_a_purge_keeps_the_node(site, work):
    other, host, _ = site.hosts
    newer = pack(work / "newer", "-D", "CPACK_DEBIAN_PACKAGE_VERSION=999")
    shutil.copy(newer, host.root / "opt/newer.deb")
    kept = f"md5sum {CONFIG} /var/lib/covol/membership"
    before, pid = host.output(kept), unit(host, "MainPID")
    with writing(host, other, "upgraded") as write:
        said = host.output(f"echo nonsense >> {CONFIG}; dpkg --install /opt/newer.deb")
        assert "carries on" in said and unit(host, "MainPID") == pid
        write()
        host.run(f"sed -i '$d' {CONFIG}; dpkg --install /opt/newer.deb")
        assert unit(host, "MainPID") != pid

    host.run("dpkg --purge covol")
    assert (mounts(host), host.output(kept)) == ([], before)
    assert_nothing_can_be_written(host)
    host.run("dpkg --install /opt/newer.deb; systemctl enable --now covold")
    assert len(json.loads(host.output("covol --json node list"))["nodes"]) == 3
    assert_shares_data(host, other)


def test_a_build_from_a_clone_installs_a_service_that_works(work):
    """It builds the last commit, and not the files beside this one."""
    system, cache = work / "built-system", Path(run(["ccache", "-k", "cache_dir"]).stdout.strip())
    cache.mkdir(parents=True, exist_ok=True)
    unpack(base_archive([*BASE, "git", "ca-certificates", *packages_of("build")]), system)
    run(["git", "clone", "--quiet", "--bare", ROOT, system / "srv/covol.git"])
    provision(system, "export CCACHE_DIR=/srv/ccache; git clone file:///srv/covol.git /srv/covol; "
                      f"cd /srv/covol; {FROM_SOURCE} rm -r /srv/covol",
              EXTRA_SECONDS, [Share(cache, "/srv/ccache", writable=True)])
    site = Site(work / "built", system, 2)
    try:
        site.form()
        assert unit(site.hosts[0], "FragmentPath").startswith("/usr/local/")
        assert_survives_a_kill(*site.hosts)
    finally:
        site.remove()
