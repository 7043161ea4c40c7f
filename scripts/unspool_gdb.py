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
MAILBOX_ADDRESS = 0x756e7370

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
        return self.frames[index + 1]["method"] == "cfi" and self.gdb_has_file(pc)


def read_backtrace(inferior: Any, annex: str) -> str:
    """Sending a packet would make gdb discard the frame that it is building, so this goes as a search and a read."""
    request = f"unspool-backtrace:{annex}".encode()
    end = inferior.search_memory(MAILBOX_ADDRESS, len(request), request)
    return bytes(inferior.read_memory(MAILBOX_ADDRESS, end - MAILBOX_ADDRESS)).decode() if end else ""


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

    def greet(self, _event: Any = None) -> None:
        """Asks each connection once whether it is unspool-server. gdb is building no frame when this is called."""
        connection = gdb.selected_inferior().connection
        if hasattr(connection, "send_packet") and connection.num not in self.serves:
            try:
                reply = connection.send_packet("qGDBServerVersion") or b""
                self.serves[connection.num] = reply.startswith(b"name:unspool-server;")
            except gdb.error:
                pass  # It is running, and is asked again at its next stop.

    def fetch(self, thread: Any, limit: int) -> Optional[Trace]:
        pid, tid, _ = thread.ptid
        document = read_backtrace(thread.inferior, f"{tid or pid:x};frames={limit:x};registers;names;modules")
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
        if connection is None or not self.serves.get(connection.num):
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
        if index is None or not self.trace:
            return None
        frame = self.trace.frames[index]
        if index + 1 == len(self.trace.frames):
            # Python cannot tell gdb that a stack ends, but gdb does stop at a frame that is its own caller.
            ends_untabled = self.trace.end == "outermost" and frame["method"] in ("emulation", "frame-pointer")
            return describe_caller(pending, {"cfa": f"{sp + 1:x}", **frame}, frame) if ends_untabled else None
        if self.trace.gdb_can_unwind(index) or "cfa" not in frame:
            self.left_to_gdb.add(pc)
            return None
        return describe_caller(pending, frame, self.trace.frames[index + 1])


def arm_caller_status(status: int, frame: Record, caller: Record) -> int:
    """The return address, in whichever frame's link register it survives, says whether the caller is Thumb code."""
    for link in (int(record["r.lr"], 16) for record in (caller, frame) if "r.lr" in record):
        if link & ~1 == int(caller["pc"], 16):
            return status & ~ARM_THUMB_BIT | (ARM_THUMB_BIT if link & 1 else 0)
    return status


def describe_caller(pending: Any, frame: Record, caller: Record) -> Any:
    arch = pending.architecture()
    pointer = gdb.lookup_type("void").pointer()
    # A frame's id must not change as it runs, so without a symbol the CFA alone tells frames apart.
    start = int(frame["pc"], 16) - int(frame["offset"], 16) if "offset" in frame else 0
    info = pending.create_unwind_info(FrameId(*(gdb.Value(n).cast(pointer) for n in (int(frame["cfa"], 16), start))))
    values = {key[2:]: int(value, 16) for key, value in caller.items() if key.startswith("r.")}
    for register in arch.registers():
        if register.name not in values and register.name not in SHARED_REGISTERS:
            continue
        current = pending.read_register(register)
        if current.is_optimized_out and register.name not in values:
            continue
        number = values[register.name] if register.name in values else int(current)
        if register.name == "cpsr" and register.name not in values and pointer.sizeof == 4:
            number = arm_caller_status(number, frame, caller)
        info.add_saved_register(register, gdb.Value(number).cast(arch.integer_type(8 * current.type.sizeof, False)))
    return info


def install() -> None:
    unwinder = Unwinder()
    gdb.unwinder.register_unwinder(None, unwinder, replace=True)
    for event in (gdb.events.cont, gdb.events.memory_changed, gdb.events.register_changed):
        event.connect(unwinder.forget)
    for event in (gdb.events.new_objfile, gdb.events.free_objfile, gdb.events.clear_objfiles):
        event.connect(unwinder.forget_files)
    for event in (gdb.events.stop, gdb.events.before_prompt):
        event.connect(unwinder.greet)
    unwinder.greet()


install()
