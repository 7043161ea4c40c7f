"""Each CPU's layout of thread-local storage, against its own glibc under qemu-user."""
import pytest

from support.tools import ROOT, compile_program, require, run
from truth.corpus import PORTS


@pytest.mark.cross
@pytest.mark.parametrize("cpu", PORTS)
def test_blocks_are_where_the_dynamic_linker_has_them(cpu):
    triple, emulator = PORTS[cpu]
    library = compile_program("programs/tls_library.c", cc=f"{triple}-gcc", name="libloaded.so",
                              flags=("-shared", "-fPIC", "-DNAME=in_loaded", "-DSETTER=set_loaded"))
    program = compile_program("programs/tls_self_check.c", "../stub/inspect/tls.c", "../stub/inspect/libraries.c",
                              "../base/buffer.c", cc=f"{triple}-gcc",
                              flags=("-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/include", "-pthread", "-rdynamic"))
    output = run(require(emulator), "-L", f"/usr/{triple}", program, library).stdout
    assert output.splitlines() == ["in_program found", "errno found", "in_loaded found"] * 2
