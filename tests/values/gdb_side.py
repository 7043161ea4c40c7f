"""Runs inside gdb. At seeded stops of a program, it leaves a core and what it makes of every variable."""
import json
import os
import random
import re
from typing import Any

import gdb


def text_of(symbol: Any, frame: Any) -> str | None:
    try:
        value = symbol.value(frame)
        text: str = value.format_string(raw=True, max_depth=4, static_members=False, deref_refs=True)
        if "{...}" in text and not re.search("= [^{]", text.replace("= <optimized out>", "")):
            text = text if not value.is_optimized_out else "<optimized out>"
    except gdb.error:
        return None
    return None if text in ("<optimized out>", "<synthetic pointer>") or text.startswith("<error") else text


def variables_of(frame: Any) -> list[tuple[str, str | None]]:
    """In the frame of an inlined call, gdb 13 may take an entry value from the wrong caller's registers."""
    found, physical = [], frame
    while physical.type() == gdb.INLINE_FRAME:
        physical = physical.older()
    try:
        block = frame.block()
    except RuntimeError:
        return []
    while block and not block.is_static and not block.is_global:
        found += [(symbol.name, text_of(symbol, physical)) for symbol in block
                  if symbol.is_variable or symbol.is_argument
                  or (symbol.is_constant and symbol.type.code != gdb.TYPE_CODE_ENUM)]
        block = None if block.function else block.superblock
    return found


def frames() -> list[dict[str, Any]]:
    found, frame = [], gdb.newest_frame()
    while frame:
        if frame.type() != gdb.TAILCALL_FRAME:
            inlined = frame.type() == gdb.INLINE_FRAME
            found.append({"pc": frame.pc(), "function": frame.name(), "inlined": inlined,
                          "variables": variables_of(frame)})
        else:
            while found and found[-1]["inlined"] and found[-1]["pc"] == frame.pc():
                found.pop()
        frame = frame.older()
    return found


def frames_without_guesses() -> list[dict[str, Any]]:
    """clang leaves a variable in a scratch register until a call has returned, and gdb then shows what a callee has put
    there. Such a value changes when the innermost frame's scratch registers do."""
    found, newest = frames(), gdb.newest_frame()
    scratch = {name: int(newest.read_register(name)) for name in "rax rcx rdx rsi rdi r8 r9 r10 r11".split()}
    for name, value in scratch.items():
        gdb.execute(f"set ${name} = {value ^ 0x5555}")
    again = frames()
    for name, value in scratch.items():
        gdb.execute(f"set ${name} = {value}")
    first_caller = 1 + next(index for index, frame in enumerate(found) if not frame["inlined"])
    for frame, other in zip(found[first_caller:], again[first_caller:]):
        frame["variables"] = [pair for pair, same in zip(frame["variables"], other["variables"])
                              if pair == same or frame["pc"] != other["pc"]]
    return found


def main() -> None:
    plan = json.loads(os.environ["VALUES_PLAN"])
    chance = random.Random(plan["seed"])
    gdb.execute("set print repeats 10")
    gdb.execute(plan["start"], to_string=True)
    for number in range(plan["stops"]):
        point = gdb.Breakpoint(chance.choice(plan["functions"]), temporary=True)
        point.ignore_count = chance.randrange(plan["skips"])
        gdb.execute("continue", to_string=True)
        if not gdb.selected_inferior().pid:
            break
        gdb.execute(f"stepi {1 + chance.randrange(plan['steps'])}", to_string=True)
        gdb.execute(f"gcore {plan['directory']}/{number}.core", to_string=True)
        with open(f"{plan['directory']}/{number}.json", "w") as file:
            json.dump(frames_without_guesses() if plan.get("by_clang") else frames(), file)


main()
