"""Data that says, in every sector, whose it is, where it belongs and which step wrote it."""

SECTOR_BYTES = 512
ZEROS = bytes(SECTOR_BYTES)


class WrongAnswer(Exception):
    """The volume has lost, repeated or made up something."""


def sector(job: str, offset: int, step: int) -> bytes:
    line = f"{job} offset {offset} step {step}\n".encode()
    return (line * (SECTOR_BYTES // len(line) + 1))[:SECTOR_BYTES]


def stamped(job: str, offset: int, size_bytes: int, step: int) -> bytes:
    starts = range(offset, offset + size_bytes, SECTOR_BYTES)
    return b"".join(sector(job, start, step) for start in starts)[:size_bytes]


def expect(found: bytes, offset: int, *allowed: bytes) -> None:
    """Each sector must be that of one of `allowed`: an unfinished write may be torn."""
    if found in allowed:
        return
    if len(found) != len(allowed[0]):
        raise WrongAnswer(f"got {len(found)} bytes at offset {offset}, not {len(allowed[0])}")
    for start in range(0, len(found), SECTOR_BYTES):
        part = slice(start, start + SECTOR_BYTES)
        if all(found[part] != data[part] for data in allowed):
            wanted = " or ".join(_describe(data[part]) for data in allowed)
            raise WrongAnswer(f"offset {offset + start} has {_describe(found[part])}, not {wanted}")


def _describe(data: bytes) -> str:
    return repr(data.partition(b"\n")[0][:64]) if any(data) else "zeros"
