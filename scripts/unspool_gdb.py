"""Lets gdb unwind with unspool-server's help, where it has no call frame information of its own.

Load it with `source /usr/local/share/unspool/unspool_gdb.py`. Turn it off with `disable unwinder global unspool`.
"""
import os
from typing import Any, Dict, List, NamedTuple, Optional, Set

import gdb
import gdb.unwinder

Record = Dict[str, str]

FIRST_FETCH = 16
FETCH_GROWTH = 8
PAGE_SIZE = 0x100000

# No frame saves these, and gdb reads some of them to interpret a frame at all.
SHARED_REGISTERS = {"eflags", "cs", "ss", "ds", "es", "fs", "gs", "fs_base", "gs_base", "cpsr", "vg", "pauth_dmask",
                    "pauth_cmask", "tpidr", "tpidruro", "msr", "status"}
ARM_THUMB_BIT = 0x20


class FrameId(NamedTuple):
    sp: Any
    pc: Any


class Trace:
    """The first `limit` frames of one thread, as the server sees them."""

    def __init__(self, document: str, limit: int) -> None:
        records: Dict[str, List[Record]] = {"process": [], "frame": [], "module": [], "end": []}
        for line in document.splitlines():
            kind, *fields = line.split(" ")
            records.get(kind, []).append({key: value for key, _, value in (field.partition("=") for field in fields)})
        self.limit = limit
        self.arch = records["process"][0]["arch"]
        self.frames = records["frame"]
        self.modules = records["module"]
        self.end = records["end"][0]["reason"]
        self.index = {(int(frame["pc"], 16), int(frame["sp"], 16)): index
                      for index, frame in enumerate(self.frames) if "sp" in frame}

    def is_cut_at(self, index: Optional[int]) -> bool:
        return self.end == "frame-limit" and (index is None or index == len(self.frames) - 1)

    def gdb_has_file(self, pc: int) -> bool:
        for module in self.modules:
            if int(module["start"], 16) <= pc < int(module["end"], 16):
                if "build-id" in module:
                    return any(objfile.build_id == module["build-id"] for objfile in gdb.objfiles())
                name = os.path.basename(os.fsdecode(bytes.fromhex(module.get("path", ""))))
                return any(os.path.basename(objfile.filename or "") == name for objfile in gdb.objfiles())
        return False

    def gdb_can_unwind(self, index: int) -> bool:
        frame = self.frames[index]
        pc = int(frame["pc"], 16)
        if "trampoline" in frame:
            # On x86, gdb examines a trampoline's code only if the name before it is one of these, or there is none.
            name = gdb.format_address(pc).partition("<")[2]
            return self.arch not in ("x86_64", "i386") or not name or "sigaction" in name or "__restore" in name \
                or "sigreturn" in name
        if index + 1 == len(self.frames):
            return True
        return self.frames[index + 1]["method"] == "cfi" and self.gdb_has_file(pc)


def read_object(connection: Any, annex: str) -> Optional[str]:
    document = ""
    while True:
        reply = connection.send_packet(f"qXfer:unspool-backtrace:read:{annex}:{len(document):x},{PAGE_SIZE:x}")
        page = (reply or b"").decode("latin-1")
        if page[:1] not in ("m", "l") or page == "m":
            return None
        document += page[1:]
        if page[0] == "l":
            return document


def integer_value(number: int, like: Any) -> Any:
    return gdb.Value(number).cast(like.type)


class Unwinder:
    def __init__(self) -> None:
        self.name = "unspool"
        self.enabled = True
        self.serves: Dict[int, bool] = {}  # by connection, once it has been asked
        self.left_to_gdb: Set[int] = set()  # pcs; stepping through them costs no packets
        self.trace: Optional[Trace] = None
        self.last_thread: Any = None
        self.last_level = self.last_index = -1

    def forget(self, _event: Any) -> None:
        self.trace = None

    def forget_files(self, _event: Any) -> None:
        self.left_to_gdb.clear()

    def fetch(self, thread: Any, limit: int) -> Optional[Trace]:
        connection = thread.inferior.connection
        pid, tid, _ = thread.ptid
        document = read_object(connection, f"{tid or pid:x};frames={limit:x};registers;names;modules")
        self.serves.setdefault(connection.num, bool(document))
        return Trace(document, limit) if document else None

    def locate(self, thread: Any, level: int, pc: int, sp: int) -> Optional[int]:
        """gdb tells of no event between the steps of a `next`, so a trace is trusted only while gdb moves outward."""
        index = self.trace.index.get((pc, sp)) if self.trace else None
        if thread != self.last_thread or level <= self.last_level or index is None or index <= self.last_index:
            self.trace = self.fetch(thread, max(FIRST_FETCH, 2 * level))
            index = self.trace.index.get((pc, sp)) if self.trace else None
        if self.trace and self.trace.is_cut_at(index):
            self.trace = self.fetch(thread, self.trace.limit * FETCH_GROWTH)
            index = self.trace.index.get((pc, sp)) if self.trace else None
        self.last_thread, self.last_level, self.last_index = thread, level, -1 if index is None else index
        return index

    def __call__(self, pending: Any) -> Any:
        thread = gdb.selected_thread()
        connection = thread.inferior.connection if thread else None
        if not hasattr(connection, "send_packet") or not self.serves.get(getattr(connection, "num"), True):
            return None
        try:
            pc, sp = (int(pending.read_register(name).format_string(format="x"), 16) for name in ("pc", "sp"))
            if pc in self.left_to_gdb:
                if pending.level() <= self.last_level:
                    self.trace = None
                return None
            index = self.locate(thread, pending.level(), pc, sp)
        except (gdb.error, ValueError):
            return None
        if index is None or not self.trace or "cfa" not in self.trace.frames[index]:
            return None
        if not self.trace.gdb_can_unwind(index):
            return describe_caller(pending, *self.trace.frames[index:index + 2])
        if index + 1 < len(self.trace.frames):
            self.left_to_gdb.add(pc)
        return None


def describe_caller(pending: Any, frame: Record, caller: Record) -> Any:
    pc = pending.read_register("pc")
    # A frame's id must not change as it runs, so without a symbol the CFA alone tells frames apart.
    start = int(frame["pc"], 16) - int(frame["offset"], 16) if "offset" in frame else 0
    pointer = pc.type if pc.type.code == gdb.TYPE_CODE_PTR else gdb.lookup_type("void").pointer()
    info = pending.create_unwind_info(FrameId(*(gdb.Value(n).cast(pointer) for n in (int(frame["cfa"], 16), start))))
    values = {key[2:]: int(value, 16) for key, value in caller.items() if key.startswith("r.")}
    for register in pending.architecture().registers():
        if register.name in values:
            number = values[register.name]
        elif register.name in SHARED_REGISTERS:
            number = int(pending.read_register(register))
            if register.name == "cpsr" and pc.type.sizeof == 4:
                number = number & ~ARM_THUMB_BIT | (ARM_THUMB_BIT if values.get("pc", 0) & 1 else 0)
        else:
            continue
        info.add_saved_register(register, integer_value(number, pending.read_register(register)))
    return info


def install() -> None:
    unwinder = Unwinder()
    gdb.unwinder.register_unwinder(None, unwinder, replace=True)
    for event in (gdb.events.cont, gdb.events.memory_changed, gdb.events.register_changed):
        event.connect(unwinder.forget)
    for event in (gdb.events.new_objfile, gdb.events.free_objfile, gdb.events.clear_objfiles):
        event.connect(unwinder.forget_files)


install()
