"""Breakpoints that the server passes by itself: no hit is missed or doubled, and no signal shows a copy's pc."""
import pytest

from support.debugging import Server, symbol_address
from support.driving import EVERY_SIGNAL, connect, fixed_program, print_command

THREADS = 16
WITHOUT_STOPPING_OTHERS = ["at_push", "at_add", "at_relative", "at_branch", "at_call", "at_return", "at_fault"]
IN_PLACE = ["at_syscall", "at_loop"]


@pytest.mark.parametrize("sites, passes", [(WITHOUT_STOPPING_OTHERS, 100), (["at_add"], 400), (IN_PLACE, 40)],
                         ids=["every kind", "out of line", "in place"])
def test_sixteen_threads_count_hits_under_a_signal_storm(sites, passes):
    program = fixed_program("hits")
    hits = THREADS * passes
    with Server("127.0.0.1:0", program, THREADS, passes) as server, connect(server.port) as client:
        assert client.ask("QPassSignals:" + EVERY_SIGNAL) == "OK"
        for site in sites:
            assert client.ask(f"Z0,{symbol_address(program, site):x},1;{print_command(site)}") == "OK"
        assert client.ask("vCont;c").startswith("W00")
        summary = server.expect(r"(total .*), signals (\d+)")
    assert summary[1] == f"total {hits}, faults {hits}, wrong 0, stray 0, invented 0"
    assert int(summary[2]) > 0
    assert {site: server.output.count(site + "\n") for site in sites} == dict.fromkeys(sites, hits)
