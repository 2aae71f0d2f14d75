"""Covol's benchmarks. To add rows, write a module with a SUITE and list it in __main__.py."""
