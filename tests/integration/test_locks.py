"""Classic, OFD and flock locks hold across the cluster."""

import contextlib
import os
import random
import re
import signal
from errno import EAGAIN, EINTR, EIO, ENOLCK

import pytest

from faults import VOLUME, await_owner_among, cast, frozen
from locker import (CLASSIC, EXCLUSIVE, FLOCK, KINDS, NONE, OFD, SHARED, Locker,
                    assert_no_lock_lingers, lock, rival)
from support import NOBODY, as_user, in_parallel, mentions, non_owners, opened, refusal, write_at

EACH_KIND = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def locker():
    made = []

    def make(*arguments):
        made.append(Locker(*arguments))
        return made[-1]

    yield make
    for each in made:
        each.kill()


def holders_of_each_kind(locker, node, *flags):
    holders = [locker(node.mount_root / VOLUME / kind, kind, *flags) for kind in KINDS]
    assert [each.lock(SHARED) for each in holders] == [0, 0, 0]
    return holders


def waiters_of_each_kind(locker, node):
    waiters = [locker(node.mount_root / VOLUME / kind, kind) for kind in KINDS]
    for each in waiters:
        each.wait_for(EXCLUSIVE)
    return waiters


@EACH_KIND
def test_readers_share_and_a_writer_excludes(views, locker, kind):
    a, b, c = (locker(view / "f", kind) for view in views)
    neighbour = locker(views[0] / "f", kind)
    assert [a.lock(SHARED), b.lock(SHARED), c.lock(EXCLUSIVE)] == [0, 0, EAGAIN]
    assert [b.lock(NONE), c.lock(EXCLUSIVE), a.lock(EXCLUSIVE)] == [0, EAGAIN, 0]
    assert [each.lock(SHARED) for each in (b, c, neighbour)] == [EAGAIN] * 3
    assert [a.lock(SHARED), c.lock(SHARED), neighbour.lock(SHARED)] == [0, 0, 0]
    assert [each.lock(NONE) for each in (a, c, neighbour)] + [b.lock(EXCLUSIVE)] == [0] * 4


def test_random_ranges_behave_as_on_a_local_file_system(views, local):
    chance = random.Random(1)
    with contextlib.ExitStack() as stack:
        pairs = [[stack.enter_context(opened(folder / "f")) for folder in (view, local)]
                 for view in views + views]
        for step in range(1000):
            pair = chance.choice(pairs)
            how = chance.choice([SHARED, SHARED, EXCLUSIVE, NONE, NONE])
            start, length = chance.randrange(60), chance.randrange(12)
            if how != NONE:
                ours, theirs = (rival(each, how, start, length) is None for each in pair)
                assert ours == theirs, step
            ours, theirs = (lock(each, OFD, how, start, length) for each in pair)
            assert ours == theirs, step


def test_a_query_describes_the_rival_and_gives_a_pid_only_on_its_node(views, locker):
    a, b, _ = views
    holder = locker(a / "f", CLASSIC)
    assert [holder.lock(EXCLUSIVE, 10, 5), holder.lock(SHARED, 2**62, 0)] == [0, 0]
    assert holder.call("rival(file, kind=CLASSIC)") is None
    for view, pid in [(a, holder.process.pid), (b, 0)]:
        with opened(view / "f") as file:
            assert rival(file, SHARED, kind=CLASSIC) == (EXCLUSIVE, 10, 5, pid)
            assert rival(file, EXCLUSIVE, 2**63 - 1, 1, CLASSIC) == (SHARED, 2**62, 0, pid)
            assert rival(file, SHARED, 15, 0, CLASSIC) is None


def test_record_locks_meet_each_other_but_not_flock_or_io(views):
    a, b, c = views
    with opened(a / "f") as first, opened(b / "f") as second, opened(c / "f") as third:
        assert lock(first, CLASSIC, EXCLUSIVE) == 0
        assert lock(first, OFD, SHARED) == lock(second, OFD, SHARED) == EAGAIN
        assert lock(second, FLOCK, EXCLUSIVE) == 0
        write_at(third, b"advisory", 0)
        assert os.pread(first, 9, 0) == b"advisory"


@EACH_KIND
def test_a_users_lock_follows_the_file_through_its_names(views, kind):
    a, b, c = views
    a.chmod(0o777)
    other = FLOCK if kind == FLOCK else OFD
    with as_user(NOBODY, NOBODY), opened(a / "f") as holder:
        assert lock(holder, kind, EXCLUSIVE) == 0
        os.link(b / "f", b / "link")
        (c / "f").unlink()
        with opened(b / "link") as same, opened(b / "f") as new:
            (c / "link").unlink()
            assert (lock(same, other, SHARED), lock(new, other, EXCLUSIVE)) == (EAGAIN, 0)


@EACH_KIND
def test_any_close_ends_a_classic_lock_but_only_the_last_ends_the_others(views, locker, kind):
    holder, other = locker(views[0] / "f", kind), locker(views[1] / "f", kind)
    for closed in ("os.open(path, os.O_RDONLY)", "os.dup(file)"):
        assert holder.lock(EXCLUSIVE) == 0
        holder.call(f"os.close({closed})")
        assert other.lock(SHARED) == (0 if kind == CLASSIC else EAGAIN)
        assert other.lock(NONE) == 0
    assert holder.lock(EXCLUSIVE) == 0
    holder.call("os.waitpid(os.fork() or os._exit(0), 0)")
    assert other.lock(SHARED) == EAGAIN
    holder.call("os.close(file)")
    assert other.lock(EXCLUSIVE) == 0


@pytest.mark.parametrize("watcher", [0, 1], ids=["one node", "two nodes"])
def test_no_lock_lingers_after_the_last_close(views, watcher):
    assert_no_lock_lingers(views[0] / "f", views[watcher] / "f", 300)


@EACH_KIND
def test_a_wait_ends_when_the_last_holder_unlocks_or_dies(views, locker, kind):
    a, b, c = (locker(view / "f", kind) for view in views)
    assert a.lock(SHARED) == b.lock(SHARED) == 0
    c.wait_for(EXCLUSIVE)
    assert a.lock(NONE) == 0 and c.is_waiting()
    b.kill()
    assert c.result() == 0
    a.wait_for(SHARED)
    assert c.lock(SHARED) == 0 and a.result() == 0


@EACH_KIND
def test_a_signal_ends_a_wait_which_then_takes_nothing(views, locker, kind):
    holder, interrupted, killed = (locker(view / "f", kind) for view in views)
    assert holder.lock(EXCLUSIVE) == 0
    interrupted.wait_for(EXCLUSIVE)
    killed.wait_for(EXCLUSIVE)
    interrupted.process.send_signal(signal.SIGUSR1)
    assert interrupted.result() == EINTR
    killed.kill()
    assert holder.lock(NONE) == 0
    assert locker(views[2] / "f", kind).lock(EXCLUSIVE) == 0


@EACH_KIND
def test_a_wait_goes_on_after_a_handler_that_restarts_calls(views, locker, kind):
    holder, waiter = locker(views[0] / "f", kind), locker(views[1] / "f", kind)
    assert holder.lock(EXCLUSIVE) == 0
    waiter.wait_for(EXCLUSIVE)
    waiter.process.send_signal(signal.SIGUSR2)
    assert waiter.is_waiting() and holder.lock(NONE) == 0
    assert waiter.result() == 0 and holder.lock(SHARED) == EAGAIN


def test_a_deadlock_is_not_detected_and_lasts_until_one_side_gives_up(views, locker):
    a, b = locker(views[0] / "f", CLASSIC), locker(views[1] / "f", CLASSIC)
    assert a.lock(EXCLUSIVE, 0, 1) == b.lock(EXCLUSIVE, 1, 1) == 0
    a.wait_for(EXCLUSIVE, 1, 1)
    b.wait_for(EXCLUSIVE, 0, 1)
    a.kill()
    assert b.result() == 0


@pytest.mark.parametrize("kind", [OFD, FLOCK])
def test_a_counter_under_a_lock_loses_no_step(views, kind):
    def count(_, view):
        with opened(view / "f") as file:
            for _ in range(25):
                assert lock(file, kind, EXCLUSIVE, waits=True) == 0
                write_at(file, b"%d" % (int(os.pread(file, 9, 0) or 0) + 1), 0)
                assert lock(file, kind, NONE) == 0

    in_parallel(count, views + views)
    assert (views[0] / "f").read_text() == "150"


def test_an_owner_holds_at_most_1024_ranges_of_a_file(views):
    with opened(views[1] / "f") as file, opened(views[2] / "f") as other:
        assert {lock(file, OFD, EXCLUSIVE, 10 * number, 3) for number in range(1024)} == {0}
        assert lock(file, OFD, EXCLUSIVE, 20_000, 1) == ENOLCK
        assert lock(file, OFD, NONE, 1, 1) == ENOLCK  # It would split one.
        assert rival(other, SHARED, 1, 1) and lock(other, OFD, EXCLUSIVE, 20_000, 1) == 0
        assert lock(file, OFD, EXCLUSIVE, 3, 7) == 0  # It joins two.
        assert lock(file, OFD, EXCLUSIVE, 30_000, 1) == 0


def test_file_holders_names_node_and_process(bed, locker):
    first, second = non_owners(bed)
    holders = {node: locker(node.mount_root / VOLUME / "held", kind)
               for node, kind in [(first, OFD), (second, FLOCK)]}
    assert [each.lock(EXCLUSIVE) for each in holders.values()] == [0, 0]

    def is_listed(asked, node):
        lines = asked.covol("file", "holders", f"{VOLUME}/held").stdout.splitlines()
        return any(mentions(line, node.name, "python") and
                   re.search(rf"\b{holders[node].process.pid}\b", line) for line in lines)

    for asked in bed.nodes:
        assert is_listed(asked, first) and is_listed(asked, second)
    holders[first].kill()
    assert not is_listed(second, first) and is_listed(first, second)
    assert "absent" in refusal(first, "file", "holders", f"{VOLUME}/absent")


@pytest.mark.parametrize("change", ["move", "takeover", "redirection"])
def test_locks_and_waits_outlast(new_bed, locker, change):
    bed = new_bed()
    owner, (here, there) = cast(bed, "owner")
    holders = holders_of_each_kind(locker, here)
    waiters = waiters_of_each_kind(locker, there)
    if change == "move":
        for node in (here, there, owner):
            owner.covol("volume", "move", VOLUME, "--to", node.name)
    elif change == "takeover":
        bed.kill(owner)
        await_owner_among([here, there])
    else:
        owner.covol("volume", "redirect", VOLUME, "on")
        here.await_mode(VOLUME, "FILE_REDIRECTED")
    for kind, holder, waiter in zip(KINDS, holders, waiters):
        assert locker(there.mount_root / VOLUME / kind, kind).lock(EXCLUSIVE) == EAGAIN
        assert waiter.is_waiting() and holder.lock(NONE) == 0
        assert waiter.result() == 0 and holder.lock(SHARED) == EAGAIN


@pytest.mark.parametrize("role", ["owner", "member"])
def test_locks_end_with_an_eviction_and_their_descriptors_fail(new_bed, locker, role):
    bed = new_bed()
    node, others = cast(bed, role)
    for name in (*KINDS, "unlocked"):
        (others[0].mount_root / VOLUME / name).write_text("text")
    holders = holders_of_each_kind(locker, node, os.O_RDONLY)
    bystander = locker(node.mount_root / VOLUME / "unlocked", OFD, os.O_RDONLY)
    waiters = waiters_of_each_kind(locker, others[-1])
    read = "os.pread(file, 9, 0)"
    assert [each.call(read) for each in holders] == [b"text"] * 3
    with frozen(node):
        assert [each.result() for each in waiters] == [0, 0, 0]
    assert [each.call(read) for each in holders] == [EIO] * 3
    node.await_mode(VOLUME, "DIRECT")
    assert [(each.call(read), each.lock(SHARED)) for each in holders] == [(EIO, EIO)] * 3
    assert bystander.call(read) == b"text"
    for kind, waiter in zip(KINDS, waiters):
        newcomer = locker(node.mount_root / VOLUME / kind, kind)
        assert [newcomer.lock(SHARED), waiter.lock(NONE), newcomer.lock(SHARED)] == [EAGAIN, 0, 0]


def test_locks_end_when_their_daemon_stops(new_bed, locker):
    bed = new_bed(nodes=2)
    node, (owner,) = cast(bed, "member")
    holders_of_each_kind(locker, node)
    waiters = waiters_of_each_kind(locker, owner)
    assert bed.stop(node) == [0]
    assert [each.result() for each in waiters] == [0, 0, 0]
