"""Random faults, one or two at a time, under the workload. After each repair all work goes on.

COVOL_SOAK_SECONDS sets the length. COVOL_SOAK_SEED repeats a run's faults, but not its timing.
"""

import os
import random
import signal
import time

from faults import VOLUME
from testbed import run, wait_until
from workload.driver import Workload

EXTRA_SECONDS = float(os.environ.get("COVOL_SOAK_SECONDS", 180))
SEED = int(os.environ.get("COVOL_SOAK_SEED") or random.randrange(10**6))
# From well below a lease to well beyond `dead_after`.
LENGTHS_SECONDS = [0.1, 0.5, 1.5, 2.5, 4, 5, 8]


class Fault:
    def __init__(self, name, host, begin, repair, may_evict):
        self.name, self.host, self.begin, self.repair = f"{name} {host.name}", host, begin, repair
        self.may_evict = may_evict


def faults_of(bed):
    def freeze(host, may_evict):
        return Fault("freeze", host, lambda: host.send(signal.SIGSTOP),
                     lambda: host.send(signal.SIGCONT), may_evict)

    def cut(host, kind, index, may_evict):
        return Fault(f"cut {kind} {index or 'all'} of", host, lambda: host.cut(kind, index),
                     lambda: host.heal(kind, index), may_evict)

    target = bed.target
    faults = [Fault("kill", target, target.kill, target.start, False), freeze(target, False)]
    faults += [cut(target, "storage", index, False) for index in (1, None)]
    for node in bed.nodes:
        faults += [Fault("kill", node, node.kill, node.launch, True), freeze(node, True),
                   cut(node, "cluster", None, True), cut(node, "cluster", 1, True)]
        faults += [cut(node, "storage", index, False) for index in (1, 2, None)]
    return faults


def choose(chance, faults):
    first = chance.choice(faults)
    second = chance.choice([fault for fault in faults if fault.host is not first.host])
    return [first, second] if chance.random() < 0.5 else [first]


def await_admission(node):
    """A change of attributes needs the owner, so no eviction of the node is still to come."""
    touch = ["touch", node.mount_root / VOLUME / f"{node.name} is back"]
    wait_until(f"the owner to serve {node.name}", lambda: run(touch, check=False).returncode == 0)


def test_random_faults_lose_nothing(fault_bed):
    print(f"COVOL_SOAK_SEED={SEED}")
    chance = random.Random(SEED)
    bed = fault_bed()
    faults = faults_of(bed)
    deadline = time.monotonic() + EXTRA_SECONDS
    with Workload(bed, rest_seconds=0.02) as work:
        while time.monotonic() < deadline:
            chosen = choose(chance, faults)
            at_risk = [fault.host for fault in chosen if fault.may_evict]
            # With a second fault, a split may have no larger side, or none that has the array.
            if len(chosen) > 1 and any("cluster all" in fault.name for fault in chosen):
                at_risk = bed.nodes
            work.excuse(*at_risk)
            for fault in chosen:
                print(time.strftime("%T"), fault.name)
                fault.begin()
                time.sleep(chance.choice(LENGTHS_SECONDS))
            for fault in chance.sample(chosen, len(chosen)):
                print(time.strftime("%T"), "repair:", fault.name)
                fault.repair()
            bed.await_mounts()
            for node in at_risk:
                await_admission(node)
            if at_risk:
                work.start(*at_risk)
            work.await_progress()
        for node in bed.nodes:
            node.await_mode(VOLUME, "DIRECT")
