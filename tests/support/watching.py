"""Watching programs/watched.c with more bytes than any debug registers hold."""
import re

FLAGS = ("-O1", "-g", "-D_GNU_SOURCE", "-pthread")

# How often each mode changes the area.
CHANGES = {"plain": 2, "heap": 2, "stack": 2, "threads": 15, "atomics": 2, "calls": 3, "blocked": 3, "stuck": 2,
           "mappings": 3, "ignored": 2, "timer": 1, "family": 2, "robust": 1, "tagged": 2}
SETTINGS = ("set print elements 4", "set print thread-events off", "handle SIGSEGV SIGUSR1 nostop noprint pass")


def count_hits(kind: str = "watch") -> tuple[str, ...]:
    """gdb's commands for a whole run."""
    return (*SETTINGS, "break ready", "break done", "continue", f"{kind} -l *watched", "ignore $bpnum 1000", "continue",
            "info watchpoints", "delete", "continue")


def hits_in(output: str) -> int:
    assert re.search(r"(?s)Hardware [^\n]*watchpoint.*Breakpoint \d+, done.*exited normally", output), output
    match = re.search(r"already hit (\d+) time", output)
    return int(match[1]) if match else 0
