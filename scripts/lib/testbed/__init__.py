"""A real Covol cluster on one machine, for the demo, the tests and the benchmarks."""

from .bed import Testbed
from .commands import TestbedError, run, wait_until
from .mounts import memory_folder
from .node import Node
from .options import GIB, KIB, MIB, TIB, Options
from .target import Lun

__all__ = [
    "GIB", "KIB", "MIB", "TIB", "Lun", "Node", "Options", "Testbed", "TestbedError",
    "memory_folder", "run", "wait_until",
]
