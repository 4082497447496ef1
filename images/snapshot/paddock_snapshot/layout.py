"""Writes a stopped process's memory in the form that images/snapshot/restore.c reads.

Libraries' code is saved too, though the image has it. One file on a volume is one open and one page
cache for every sandbox, whatever the engine's storage driver.
"""

import mmap
import os
import re
import struct
import subprocess
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from . import SnapshotError

PAGE = mmap.PAGESIZE
STACK_SIZE = 8 << 20
TABLE_SIZE = 1 << 19
CHUNK = 1 << 21
# A run of touched pages, with any short gaps in it: each run costs a system call at every restore.
TOUCHED_RUN = re.compile(rb"[\x40-\xff]+(?:[\x00-\x3f]{1,32}[\x40-\xff]+)*")
MAPPING = re.compile(r"^(\w+)-(\w+) (\S{4}) \S+ \S+ (\d+) *(.*)$(?s:.*?)^VmFlags:(.*)$", re.M)


class Kind(IntEnum):
    SAVED = 0
    ZERO = 1
    WIPED_ON_FORK = 2
    DROPPABLE = 3
    KERNEL = 4


class Region(NamedTuple):
    start: int
    end: int
    protection: int
    kind: Kind
    name: str


def _split_untouched(region: Region, pagemap: int) -> Iterator[Region]:
    """Anonymous pages that were never touched are left out of the file."""
    entries = os.pread(pagemap, (region.end - region.start) // PAGE * 8, region.start // PAGE * 8)
    position = region.start
    for run in TOUCHED_RUN.finditer(entries[7::8]):  # the top bits say present or swapped
        start, end = (region.start + page * PAGE for page in run.span())
        yield region._replace(start=position, end=start, kind=Kind.ZERO)
        yield region._replace(start=start, end=end)
        position = end
    yield region._replace(start=position, kind=Kind.ZERO)


def _regions(pid: int, pagemap: int) -> Iterator[Region]:
    for mapping in MAPPING.finditer(Path(f"/proc/{pid}/smaps").read_text()):
        start, end, modes, inode, name, flags = mapping.groups()
        protection = sum(1 << bit for bit, mode in enumerate("rwx") if mode in modes)
        region = Region(int(start, 16), int(end, 16), protection, Kind.SAVED, name)
        if name == "[vsyscall]":
            continue
        if "w" in modes and "s" in modes:
            raise SnapshotError(f"a preloaded module shares writable memory ({name})")
        if name.startswith(("[vdso", "[vvar")):
            yield region._replace(kind=Kind.KERNEL, protection=0)
        elif {"dp", "wf"} & set(flags.split()):
            yield region._replace(kind=Kind.DROPPABLE if " dp" in flags else Kind.WIPED_ON_FORK)
        elif inode != "0":
            yield region if protection else region._replace(kind=Kind.ZERO)
        else:
            if name == "[stack]":  # it will no longer grow by itself
                bottom = region.end - STACK_SIZE
                yield Region(bottom - 256 * PAGE, bottom, 0, Kind.ZERO, "")
                region = region._replace(start=bottom)
            yield from _split_untouched(region, pagemap)


def _joined(regions: Iterator[Region]) -> list[Region]:
    """A library's code and constants become one region. Each costs time at every restore, fork and
    exit, and the more so the more sandboxes map the file."""

    def is_constant(region: Region) -> bool:
        return region.kind is Kind.SAVED and not region.protection & mmap.PROT_WRITE

    joined: list[Region] = []
    for region in regions:
        last = joined[-1] if joined else None
        if last and last.end == region.start and is_constant(last) and is_constant(region):
            protection = last.protection | region.protection
            joined[-1] = last._replace(end=region.end, protection=protection)
        elif region.end > region.start:
            joined.append(region)
    return joined


def _copy(region: Region, memory: int, file: BinaryIO) -> None:
    for start in range(region.start, region.end, CHUNK):
        size = min(CHUNK, region.end - start)
        # A mapping may reach past the end of its file.
        if file.write(os.pread(memory, size, start).ljust(size, b"\0")) != size:
            raise SnapshotError("the engine's disk is full")


def write(pid: int, resume: bytes, file: BinaryIO) -> None:
    with open(f"/proc/{pid}/pagemap", "rb") as pagemap, open(f"/proc/{pid}/mem", "rb") as memory:
        regions = _joined(_regions(pid, pagemap.fileno()))
        table = bytearray()
        file.seek(TABLE_SIZE)
        for region in regions:
            offset = file.tell() if region.kind is Kind.SAVED else 0
            name = region.name.encode() if region.kind is Kind.KERNEL else b""
            size = region.end - region.start
            table += struct.pack("<3Q2I16s", region.start, size, offset, *region[2:4], name)
            if region.kind is Kind.SAVED:
                _copy(region, memory.fileno(), file)

    heap, stack = ([r for r in regions if r.name == name] for name in ("[heap]", "[stack]"))
    kernel = f"{os.uname().release} {os.uname().version}".encode()
    cpu = subprocess.check_output(["/opt/paddock/bin/guest", "--cpu-features"])
    header = struct.pack("<8s136s96s2Q", b"PDKSNAP2", kernel, cpu, file.tell(), len(regions))
    header += resume + struct.pack("<3Q", heap[0].start, heap[-1].end, stack[-1].end)
    if len(header + table) > TABLE_SIZE:
        raise SnapshotError("the interpreter has too many memory regions")
    file.seek(0)
    file.write(header + table)
