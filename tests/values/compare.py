"""What `unspool bt --args --locals` says of a core, against what gdb said at the stop that the core is from."""
import json
import os
import re
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Iterator

from support.tools import SEED, backtrace, require, run

STRING = r'"(?:[^"\\]|\\.)*"'


@dataclass
class Tally:
    stops: int = 0
    same: int = 0
    missing: list[str] = field(default_factory=list)
    different: list[str] = field(default_factory=list)

    @property
    def share(self) -> float:
        return self.same / (self.same + len(self.missing) + len(self.different))


def spelling(text: str) -> str:
    """Without what two debuggers may rightly spell differently: which alias names an address, errors' words, the type
    of a pointer to a method, and the first bytes of a UTF-8 character at the end of a string."""
    text = re.sub(r'(", )?<incomplete sequence ([\\0-7]+)>', lambda match: '"' * (not match[1]) + match[2] + '"', text)
    text = re.sub(r"\([^=]*?::\*\)\([^=]*?\)\) (?=0x)", "", text)
    text = re.sub(r"<error: Cannot access memory at address 0x\w+>|<error reading variable[^>]*>", "<unreadable>", text)
    return re.sub(rf"({STRING})|(0x[0-9a-f]+) <(?!unreadable|repeats)(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>",
                  lambda match: match[1] or match[2], text)


def is_absent(text: str | None) -> bool:
    """Also true of a structure or an array of which no part is there."""
    frame = r"<No data fields>|<repeats \d+ times>|[\w.]+ = |<[^=]*> = |\.\.\.|[{}, ]"
    return text is None or ("<optimized out>" in text and not re.sub(f"<optimized out>|{frame}", "", text))


def physical(frames: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Each frame with its inlined calls, outermost first: at a call's first instruction gdb omits inner ones."""
    levels = []
    for frame in frames:
        levels.append(frame)
        if not frame["inlined"]:
            yield levels[::-1]
            levels = []


def compare_level(theirs: dict[str, Any], ours: dict[str, Any], where: str, tally: Tally) -> None:
    for name, group in groupby(sorted(theirs["variables"], key=lambda pair: pair[0]), key=lambda pair: pair[0]):
        own = [variable["value"] for variable in ours["locals"] + ours["args"] if variable["name"] == name]
        known = [spelling(value) for value in own if value is not None]
        for text in (text for _, text in group if not is_absent(text)):
            if spelling(text) in known:
                tally.same += 1
            else:
                (tally.different if known else tally.missing).append(
                    f"{where} {ours['pc']} {theirs['function']}: {name} = {text}, not {known}")


def compare_stops(directory: Path, *command: Any, start: str = "starti", **plan: Any) -> Tally:
    """`plan` has the count of `stops`, and how to reach each: `functions`, `skips` of them, and `steps` after."""
    plan = {"seed": SEED, "directory": str(directory), "start": start, **plan}
    run(require("gdb"), "-nx", "-batch", "-iex", "set auto-load off", "-iex", "set debuginfod enabled off", "-ex",
        "set breakpoint pending on", "-x", Path(__file__).with_name("gdb_side.py"), "--args", *command, timeout=3600,
        env={**os.environ, "VALUES_PLAN": json.dumps(plan), "LC_ALL": "C.UTF-8", "PYTHONHASHSEED": "0"})
    tally = Tally()
    for record in sorted(directory.glob("*.json")):
        ours = backtrace("--args", "--locals", "--core", record.with_suffix(".core"))["threads"][0]["frames"]
        tally.stops += 1
        for their_frame, our_frame in zip(physical(json.loads(record.read_text())), physical(ours)):
            assert their_frame[0]["pc"] == int(our_frame[0]["pc"], 16), record
            for theirs, own in zip(their_frame, our_frame):
                compare_level(theirs, own, record.stem, tally)
    return tally
