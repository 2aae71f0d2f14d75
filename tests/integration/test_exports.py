"""`covol export`: adding, listing and removing, and what a restart keeps."""

import contextlib
import os
import re
import signal
import stat

import nbd
import pytest

from faults import await_fence
from support import (assert_same, assert_shares_files, mentions, noise, non_owners, refusal,
                     write_durably)
from testbed import KIB, MIB, run, wait_until
from testbed.node import program

SIZE_BYTES = 2 * MIB


def make_disk(node, name, volume="Volume1"):
    path = node.mount_root / volume / name
    write_durably(path, noise(SIZE_BYTES))
    return path


def connect(node, name):
    client = nbd.NBD()
    client.set_export_name(name)
    client.connect_unix(str(node.nbd_socket))
    return client


@contextlib.contextmanager
def connected(node, name):
    client = connect(node, name)
    yield client
    client.shutdown()


def exports(node):
    return {entry["name"]: entry for entry in node.query("export", "list")["exports"]}


def await_export(node, name, state, clients=0):
    def look():
        entry = exports(node)[name]
        return (entry["state"], entry["clients"]) == (f"EXPORT_STATE_{state}", clients) and entry

    return wait_until(f"export {name} to be {state} with {clients} clients", look)


def test_an_export_serves_its_file_from_its_node_until_it_is_removed(bed):
    other, node, _ = bed.nodes
    file = make_disk(other, "disk \udcff.img")
    name, path = "vm 1?#é", "Volume1/disk \udcff.img"
    added = node.query("export", "add", name, path)["export"]
    assert added == {"name": name, "node": node.name, "volume": "Volume1",
                     "path": r"Volume1/disk \xff.img", "read_only": False,
                     "state": "EXPORT_STATE_SERVING", "problem": "", "size_bytes": str(SIZE_BYTES),
                     "clients": 0, "uri": added["uri"], "vhost_socket": ""}
    assert (exports(node), exports(other)) == ({name: added}, {})
    assert run(["nbdinfo", "--size", added["uri"]]).stdout.strip() == str(SIZE_BYTES)

    with connected(node, name) as client:
        assert_same(client.pread(SIZE_BYTES, 0), noise(SIZE_BYTES))
        client.pwrite(b"written", 5)
        assert file.read_bytes()[5:12] == b"written"
        await_export(node, name, "SERVING", clients=1)
        assert node.covol("export", "list").stdout.splitlines()[1].split()[-6:] == [
            "read-write", "2", "MiB", "serving", "1", "-"]
        assert mentions(refusal(node, "export", "remove", name), "a client", "--force")
        assert mentions(refusal(other, "export", "remove", name), other.name, "no export")
    await_export(node, name, "SERVING")
    node.covol("export", "remove", name)
    assert exports(node) == {}
    with pytest.raises(nbd.Error):
        connect(node, name)
    assert other.query("file", "holders", path)["locks"] == []


def test_a_forced_removal_disconnects_the_clients_and_keeps_their_writes(bed):
    other, node, _ = bed.nodes
    file = make_disk(other, "forced")
    for turn in range(3):
        node.covol("export", "add", "forced", "Volume1/forced")
        client = connect(node, "forced")
        client.pwrite(noise(KIB, turn), 0)
        node.covol("export", "remove", "forced", "--force")
        with pytest.raises(nbd.Error):
            client.pwrite(bytes(KIB), 0)
        assert_same(file.read_bytes()[:KIB], noise(KIB, turn))


def test_a_refusal_says_why_and_leaves_nothing_behind(bed):
    other, node, _ = bed.nodes
    file = make_disk(other, "taken")
    file.with_name("link").symlink_to("taken")
    file.with_name("a folder").mkdir()
    other.covol("export", "add", "first", "Volume1/taken")
    for words, *phrases in [
        (["second", "Volume1/taken"], other.name, "export first", str(other.process.pid)),
        (["second", "Volume1/taken", "--read-only"], other.name, "export first"),
        (["second", "Volume1/absent"], "does not exist"),
        (["second", "Volume1/link"], "symbolic link"),
        (["second", "Volume1/a folder"], "not a regular file"),
        (["second", "Volume1/../Volume2/x"], "'..'"),
        (["second", "Volume9/taken"], "no volume named"),
        (["a/b", "Volume1/taken"], "not a valid export name"),
    ]:
        assert mentions(refusal(node, "export", "add", *words), *phrases), words
    assert mentions(refusal(other, "export", "add", "first", "Volume1/taken"), "already has")
    assert exports(node) == {}

    node.covol("export", "add", "second", "Volume1/taken", "--incoming")
    await_export(node, "second", "INCOMING")
    node.covol("export", "remove", "second")
    other.covol("export", "remove", "first")
    for reader in (node, other):
        assert reader.query("export", "add", "iso", "Volume1/taken", "--read-only")
    for reader in (node, other):
        with connected(reader, "iso") as client:
            assert client.is_read_only()
        await_export(reader, "iso", "SERVING")
        reader.covol("export", "remove", "iso")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_exports_come_back_after_a_restart_except_to_a_client_that_relied_on_one(new_bed, end):
    bed = new_bed(nodes=2, volumes=2)
    other, node = bed.nodes
    files = {name: make_disk(other, name) for name in ("moved", "busy", "removed")}
    make_disk(other, "iso", "Volume2")
    for name in files:
        node.covol("export", "add", name, f"Volume1/{name}")
    node.covol("export", "add", "iso", "Volume2/iso", "--read-only")
    node.covol("export", "remove", "removed")
    files["moved"].rename(files["moved"].with_name("elsewhere"))
    files["moved"].write_text("another file")
    client = connect(node, "busy")
    client.pwrite(b"acknowledged", 0)

    if end == "stop":
        assert bed.stop(node) == [0]
        assert files["busy"].read_bytes().startswith(b"acknowledged")
        assert not node.nbd_socket.exists()
    else:
        bed.kill(node)
    bed.start(node)
    assert list(exports(node)) == ["busy", "iso", "moved"]
    for name in ("iso", "moved"):
        assert await_export(node, name, "SERVING")["read_only"] == (name == "iso")
        with connected(node, name) as reader:
            assert_same(reader.pread(SIZE_BYTES, 0), noise(SIZE_BYTES))
    assert "remove the export" in await_export(node, "busy", "FAILED")["problem"]
    with pytest.raises(nbd.Error):
        connect(node, "busy")
    assert mentions(refusal(node, "export", "remove", "busy"), "has failed", "stop the programs")
    node.covol("export", "remove", "busy")
    node.covol("export", "add", "busy", "Volume1/busy")
    with connected(node, "busy") as client:
        client.pwrite(b"again", 0)


def test_an_export_waits_for_its_volume_and_its_file(new_bed):
    bed = new_bed(nodes=2)
    other, node = bed.nodes
    for name in ("disk", "unwanted"):
        make_disk(other, name)
        node.covol("export", "add", name, f"Volume1/{name}")
    bed.stop(node)
    other.covol("export", "add", "rival", "Volume1/disk")
    node.cut("storage")
    node.cut("cluster")
    node.launch()
    node.await_socket()
    assert await_export(node, "disk", "WAITING")["problem"]
    assert mentions(refusal(node, "export", "add", "new", "Volume1/disk"), "Volume1 is unavailable")
    node.covol("export", "remove", "unwanted")
    assert bed.stop(node) == [0]

    node.heal("storage")
    node.heal("cluster")
    bed.start(node)
    assert list(exports(node)) == ["disk"]
    wait_until("the rival's name", lambda: mentions(
        await_export(node, "disk", "WAITING")["problem"], "export rival", other.name))
    other.covol("export", "remove", "rival")
    await_export(node, "disk", "SERVING")


def test_an_eviction_fails_only_the_exports_that_were_in_use(new_bed):
    bed = new_bed(nodes=2)
    owner, [node] = bed.owner("Volume1"), non_owners(bed)
    for name in ("busy", "idle"):
        make_disk(owner, name)
        node.covol("export", "add", name, f"Volume1/{name}")
    client = connect(node, "busy")
    client.pwrite(b"before", 0)
    node.send(signal.SIGSTOP)
    await_fence(bed, node, owner)
    node.send(signal.SIGCONT)
    with pytest.raises(nbd.Error):
        client.pwrite(b"after", 0)
    assert await_export(node, "busy", "FAILED", clients=1)["problem"]
    wait_until("the idle export's locks", lambda: owner.query(
        "file", "holders", "Volume1/idle")["locks"])
    with connected(node, "idle") as client:
        client.pwrite(b"after", 0)
    assert mentions(refusal(node, "export", "remove", "busy", "--force"), "may have been lost")
    await_export(node, "busy", "FAILED")
    node.covol("export", "remove", "busy")
    assert list(exports(node)) == ["idle"]


def test_a_loss_found_after_a_removal_has_timed_out_is_told_to_the_next(new_bed):
    bed = new_bed(nodes=2)
    owner, [node] = bed.owner("Volume1"), non_owners(bed)
    make_disk(owner, "disk")
    node.covol("export", "add", "disk", "Volume1/disk")
    client = connect(node, "disk")
    client.pwrite(b"unflushed", SIZE_BYTES // 2)
    for network in ("storage", "cluster"):
        node.cut(network)
    assert "in the background" in refusal(node, "export", "remove", "disk", "--force")
    await_fence(bed, node, owner)
    for network in ("storage", "cluster"):
        node.heal(network)
    wait_until("the export to fail",
               lambda: "remove the export" in exports(node)["disk"]["problem"])
    assert mentions(refusal(node, "export", "remove", "disk"), "has failed", "writes may have")
    node.covol("export", "remove", "disk")


def test_a_state_folder_that_fails_is_reported_and_loses_no_export(new_bed):
    bed = new_bed(nodes=1)
    (node,) = bed.nodes
    for name in ("kept", "refused"):
        make_disk(node, name)
    node.covol("export", "add", "kept", "Volume1/kept")
    stored = node.state_dir / "exports"
    contents = stored.read_bytes()
    stored.unlink()
    stored.mkdir()
    assert str(stored) in refusal(node, "export", "add", "refused", "Volume1/refused")
    assert list(exports(node)) == ["kept"]
    assert node.query("file", "holders", "Volume1/refused")["locks"] == []
    bed.stop(node)

    stored.rmdir()
    stored.write_bytes(contents[:-1])
    node.launch()
    assert node.await_end() == 1
    assert mentions(node.log.read_text().splitlines()[-1], str(stored), "damaged")
    stored.write_bytes(contents)
    bed.start(node)
    await_export(node, "kept", "SERVING")


def test_the_socket_and_addresses_are_as_configured(new_bed):
    bed = new_bed(nodes=1, spare_nodes=1, nbd_tcp=True)
    (node,), (spare,) = bed.nodes, bed.spare_nodes
    assert stat.S_IMODE(node.nbd_socket.stat().st_mode) == 0o600
    spare.configure(nbd={"socket": node.nbd_socket})
    second = run(spare.command([program("covold"), "--config", spare.config]), check=False)
    assert second.returncode == 1 and mentions(second.stderr, "nbd.socket", "already serving")

    bed.stop(node)
    node.configure(nbd={"group": 4242, "addresses": [*spare.nbd_addresses, *node.nbd_addresses]})
    bed.start(node)
    status = os.stat(node.nbd_socket)
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, 4242)
    assert mentions(node.covol("status").stdout, spare.nbd_addresses[0], "nbd.addresses")
    assert_shares_files([node])
    make_disk(node, "disk")
    node.covol("export", "add", "disk", "Volume1/disk")
    plain = run(spare.command(["nbdinfo", f"nbd://{node.nbd_addresses[0]}/disk"]), check=False)
    assert plain.returncode != 0 and re.search("server (replied with error|requires TLS)",
                                               plain.stderr)
