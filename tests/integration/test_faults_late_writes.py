"""A write is held up on its way to the array, and arrives after its retry and after newer data."""

import errno

from faults import ROLES, VOLUME, Disk, cast, frozen, lun_holds
from outsider import GOOD, RESERVATION_CONFLICT
from proxy import ENDED
from support import assert_same, fails_with
from testbed.commands import PATIENCE_SECONDS


def hold_a_write(proxy, disk):
    disk.write("first")
    return proxy.hold(lambda pdu: disk.contents("late") in pdu, lambda: disk.begin_write("late"))


def assert_never_lands(bed, connection, disk, fate):
    disk.write("newer")
    assert connection.release() == fate
    assert_same(disk.read(), disk.contents("newer"))
    assert not lun_holds(bed, disk.contents("late"))


def test_a_held_write_lands_if_nothing_has_fenced_it(proxied):
    """Shows that the other tests release a write that the target would take."""
    bed, proxies = proxied
    node, _ = cast(bed, "member")
    with Disk(node, "disk") as disk:
        writing, connection = hold_a_write(proxies[node], disk)
        assert not lun_holds(bed, disk.contents("late"))
        assert connection.release() == GOOD
        assert lun_holds(bed, disk.contents("late"))
        connection.drop_node()
        writing.result(PATIENCE_SECONDS)


@ROLES
def test_after_its_retry_in_a_new_session(proxied, role):
    bed, proxies = proxied
    node, _ = cast(bed, role)
    with Disk(node, "disk") as disk:
        writing, connection = hold_a_write(proxies[node], disk)
        connection.drop_node()
        writing.result(PATIENCE_SECONDS)
        assert_same(disk.read(), disk.contents("late"))
        assert_never_lands(bed, connection, disk, ENDED)


@ROLES
def test_after_its_retry_through_the_owner(proxied, role):
    bed, proxies = proxied
    node, _ = cast(bed, role)
    with Disk(node, "disk") as disk:
        writing, connection = hold_a_write(proxies[node], disk)
        proxies[node].refusing = True
        connection.drop_node()
        writing.result(PATIENCE_SECONDS)
        node.await_mode(VOLUME, "BLOCK_REDIRECTED")
        assert_never_lands(bed, connection, disk, RESERVATION_CONFLICT)


def test_after_its_frozen_owner_was_evicted(proxied):
    bed, proxies = proxied
    node, others = cast(bed, "owner")
    with Disk(node, "disk") as here, Disk(others[0], "disk") as there:
        writing, connection = hold_a_write(proxies[node], here)
        with frozen(node):
            assert_never_lands(bed, connection, there, RESERVATION_CONFLICT)
            connection.drop_node()
        with fails_with(errno.EIO):
            writing.result(PATIENCE_SECONDS)
        node.await_mode(VOLUME, "DIRECT")
        assert not lun_holds(bed, here.contents("late"))


def test_after_the_owner_that_forwarded_it_died(proxied):
    bed, proxies = proxied
    node, (owner, _) = cast(bed, "member")
    bed.stop(node)
    proxies[node].refusing = True
    bed.start(node)
    with Disk(node, "disk") as disk:
        writing, connection = hold_a_write(proxies[owner], disk)
        bed.kill(owner)
        writing.result(PATIENCE_SECONDS)
        assert_never_lands(bed, connection, disk, RESERVATION_CONFLICT)
