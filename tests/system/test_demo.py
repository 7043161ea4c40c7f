"""`make demo`, which is the first thing that a new user runs."""
import os
import re

import pytest

from support.tools import BUILD, require, run


@pytest.mark.plain_build
def test_the_demo_reaches_main_through_the_stripped_library():
    require("gdb")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    # Other tests are running these programs, so they must not be linked again.
    kept = [f"--old-file=build/bin/{name}" for name in ("unspool", "unspool-server")]
    output = run("make", "-s", *kept, "demo", cwd=BUILD.parent, env=environment).stdout
    _, stop, crash, debugger, server, unaided, command = re.split(r"^== ", output, flags=re.M)
    assert "price = 12, customer = 0x0" in stop and "SIGSEGV" in crash
    assert re.search(r"#3 .* ledger_sum .*\n#4 .* close_day .*\n#5 .* main ", debugger) and "close_day" not in unaided
    for trace in (server, command):
        assert re.search(r"price_order.*libledger.so.*ledger_sum.*close_day.* main.*outermost", trace, re.S), trace
    assert re.search(r"\(inlined\) +discounted +orders.c:", command) and "await_orders" in command
