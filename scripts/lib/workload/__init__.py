"""Programs that use a volume and check their data, for the fault tests and the benchmarks.

`driver.Workload` runs them. Nothing is imported here, so that a worker starts quickly.
"""
