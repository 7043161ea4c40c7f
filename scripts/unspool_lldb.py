"""Adds `unspool-bt [all|TID]` to lldb: unspool-server's backtrace, with lldb's names and lines.

Load it with `command script import /usr/local/share/unspool/unspool_lldb.py`.
"""
from typing import Any, Dict, Iterator, Optional

import lldb

PAGE_SIZE = 0x100000


def send(debugger: Any, packet: str) -> str:
    answer = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand(f"process plugin packet send {packet}", answer)
    # lldb ends the reply with a newline of its own.
    return str(answer.GetOutput() or "").partition("\nresponse: ")[2][:-1]


def fetch(debugger: Any, annex: str) -> Optional[str]:
    pages = ""
    kind = "m"
    while kind == "m":
        reply = send(debugger, f"qXfer:unspool-backtrace:read:{annex}:{len(pages):x},{PAGE_SIZE:x}")
        kind, pages = reply[:1] if reply != "m" else "", pages + reply[1:]
    return pages if kind == "l" else None


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def decoded(fields: Dict[str, str], key: str) -> str:
    return bytes.fromhex(fields.get(key, "")).decode(errors="backslashreplace")


def at_line(file: Any, line: int) -> str:
    return f" at {file.GetFilename()}:{line}" if file.IsValid() and line else ""


def levels(target: Any, frame: Dict[str, str]) -> Iterator[str]:
    """The inlined calls at a frame's pc, innermost first, and then its function."""
    pc = int(frame["pc"], 16)
    address = target.ResolveLoadAddress(int(frame["lookup"], 16) if "lookup" in frame else pc - ("exact" not in frame))
    module = f"{address.GetModule().GetFileSpec().GetFilename()}`" if address.GetModule().IsValid() else ""
    place = at_line(address.GetLineEntry().GetFileSpec(), address.GetLineEntry().GetLine())
    block = address.GetBlock().GetContainingInlinedBlock()
    while block.IsValid():
        yield f"{module}{block.GetInlinedName()} [inlined]{place}"
        place = at_line(block.GetInlinedCallSiteFile(), block.GetInlinedCallSiteLine())
        block = block.GetParent().GetContainingInlinedBlock()
    name = address.GetFunction().GetDisplayName() or address.GetSymbol().GetDisplayName() or decoded(frame, "function")
    yield f"{module}{name or '??'}{place}  [{frame['method']}]"


def render(target: Any, document: str) -> Iterator[str]:
    count = 0
    for line in document.splitlines():
        kind, _, rest = line.partition(" ")
        fields = dict(field.partition("=")[::2] for field in rest.split(" "))
        if kind == "thread":
            count = 0
            yield f"thread {int(fields['tid'], 16)}, name = '{decoded(fields, 'name')}'"
        elif kind == "frame":
            for level in levels(target, fields):
                yield f"  frame #{count}: 0x{int(fields['pc'], 16):0{2 * target.GetAddressByteSize()}x} {level}"
                count += 1
        elif kind == "end":
            yield f"  end: {fields['reason']}" + (f": {decoded(fields, 'detail')}" if "detail" in fields else "")


def backtrace(debugger: Any, command: str, context: Any, result: Any, _variables: Any) -> None:
    """Print unspool-server's backtrace of this thread, of all, or of one. Syntax: unspool-bt [all|TID]"""
    which = command.strip().lower() or str(context.GetThread().GetThreadID())
    try:
        annex = "all" if which == "all" else f"{int(which, 16 if which.startswith('0x') else 10):x}"
    except ValueError:
        result.SetError("usage: unspool-bt [all|TID]")
        return
    document = fetch(debugger, annex + ";names")
    if document is None:
        result.SetError("no backtrace: this needs a stopped thread under unspool-server")
        return
    for line in render(context.GetTarget(), document):
        result.AppendMessage(printable(line))


def __lldb_init_module(debugger: Any, _variables: Any) -> None:
    debugger.HandleCommand(f"command script add --overwrite -f {__name__}.backtrace unspool-bt")
