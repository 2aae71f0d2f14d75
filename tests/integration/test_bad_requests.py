"""Malformed, oversized and out-of-range calls of the admin API cost only their caller."""

import re
import socket

import grpc
import pytest

from grpc_call import text_field
from support import assert_shares_files, inside, mentions, noise, refusal
from testbed import KIB, MIB
from testbed.commands import PATIENCE_SECONDS
from testbed.node import PORT, ROOT

METHODS = re.findall(r"^  rpc (\w+)", (ROOT / "proto/covol/admin/v1/admin.proto").read_text(), re.M)
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def varint(number):
    low, rest = number & 0x7F, number % 2**64 >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def bytes_field(number, data):
    return bytes([number << 3 | 2]) + varint(len(data)) + data


def number_field(number, value):
    return bytes([number << 3]) + varint(value)


@pytest.fixture
def node(bed):
    """Whatever the test has sent it, it is the same daemon afterwards, and serves all."""
    node = bed.nodes[1]
    before = node.process.pid, node.query("cluster", "settings"), node.state_of("Volume1")["since"]
    yield node
    assert before == (node.process.pid, node.query("cluster", "settings"),
                      node.state_of("Volume1")["since"])
    assert all(entry["up"] for entry in bed.nodes[0].query("node", "list")["nodes"])
    assert_shares_files(bed.nodes)


@pytest.fixture
def call(node):
    """Gives the status code's name, and the reply or the message."""
    no_proxy = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"unix:{node.admin_socket}", no_proxy) as line:

        def make(method, request, **options):
            try:
                return "OK", line.unary_unary(f"/covol.admin.v1.Admin/{method}")(
                    request, timeout=PATIENCE_SECONDS, **options)
            except grpc.RpcError as error:
                return error.code().name, error.details()

        yield make


def test_every_method_refuses_a_request_that_it_cannot_or_should_not_read(call):
    assert {"GetStatus", "AddExport"} <= set(METHODS)
    for method in METHODS:
        assert call(method, b"\x0a\x7f")[0] == "INTERNAL", method
        code, message = call(method, bytes_field(15, bytes(64 * KIB)))
        assert code == "INVALID_ARGUMENT" and "at most 64 KiB" in message, method
        assert call(method, bytes_field(15, bytes(MIB)))[0] == "RESOURCE_EXHAUSTED", method
        assert call(method, bytes_field(15, bytes(KIB)),
                    compression=grpc.Compression.Gzip)[0] == "UNIMPLEMENTED", method
    assert call("Unheard", b"")[0] == "UNIMPLEMENTED"
    assert call("GetStatus", bytes_field(15, bytes(60 * KIB)))[0] == "OK"


def test_values_out_of_range_are_refused_or_held_to_their_limits(node, call):
    (node.mount_root / "Volume1/small").write_text("data")
    long, volume = b"\x01" * 60 * KIB, text_field(1, "Volume1")
    for method, request, expected in [
        ("CreateInvitation", bytes_field(1, number_field(1, 2**63 - 1)), "at most 30d"),
        ("CreateInvitation", bytes_field(1, number_field(1, -2**63)), "more than zero"),
        ("CreateInvitation", bytes_field(1, number_field(2, -2**31)), "more than zero"),
        ("IssueCredentials", bytes_field(1, long), "longer than 64"),
        ("SetSetting", bytes_field(1, long), "no setting"),
        ("SetSetting", text_field(1, "cache_size") + text_field(2, "9" * 99), "cache_size"),
        ("SetVolumeSetting", volume + text_field(2, "cache") + bytes_field(3, long), "on or off"),
        ("ListVolumeSettings", bytes_field(1, long), "no volume"),
        ("MoveVolume", volume, "no node"),
        ("MapFile", bytes_field(1, b"Volume1/" + b"a/" * 3000), "at most 4096"),
        ("MapFile", bytes_field(1, b"Volume1/" + b"a" * 256), "255"),
        ("ListFileHolders", bytes_field(1, b"Volume1/small\0"), "zero byte"),
        ("AddExport", text_field(2, "Volume1/small"), "empty"),
        ("AddExport", text_field(1, "disk") + text_field(2, "Volume1/small")
         + number_field(3, 1) + number_field(4, 1), "cannot be incoming"),
        ("RemoveExport", bytes_field(1, long), "no export"),
    ]:
        code, message = call(method, request)
        assert code != "OK" and expected in message, (method, message[:200])
    assert call("GetVolumeStates", bytes_field(1, b"\xff"))[0] == "INTERNAL"
    assert call("ListEvents", number_field(2, 2**32 - 1))[0] == "OK"
    assert call("MapFile", text_field(1, "Volume1/small") + number_field(2, 2**64 - 1))[0] == "OK"
    assert mentions(refusal(node, "volume", "settings", "v" * 100 * KIB), "at most 64 KiB")


def test_a_client_that_speaks_no_grpc_is_cut_off_and_a_silent_one_holds_nobody_up(bed, node):
    def connect(way):
        with inside(bed.spare_nodes[0]):
            client = socket.socket(socket.AF_UNIX if way == "socket" else socket.AF_INET)
        client.settimeout(PATIENCE_SECONDS)
        client.connect(str(node.admin_socket) if way == "socket"
                       else (node.addresses("cluster")[0], PORT))
        return client

    for way in ("socket", "network"):
        with connect(way):
            for junk in (b"GET / HTTP/1.1\r\n\r\n", noise(4 * KIB), HTTP2_GREETING + b"\xff" * 99):
                with connect(way) as client:
                    client.sendall(junk)
                    try:
                        while client.recv(KIB):
                            pass
                    except ConnectionResetError:
                        pass
            assert all(entry["up"] for entry in node.query("node", "list")["nodes"])
