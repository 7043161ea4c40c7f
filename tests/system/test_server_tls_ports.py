"""Each CPU's layout of thread-local storage, against its own glibc under qemu-user."""
import pytest

from support.tools import ROOT, compile_program, require, run
from truth.corpus import PORTS

PORT_FOLDERS = {"aarch64": "aarch64", "arm": "arm", "riscv": "riscv", "ppc": "powerpc", "mips": "mips",
                "hppa": "parisc"}


@pytest.mark.cross
@pytest.mark.parametrize("cpu", PORTS)
def test_blocks_are_where_the_dynamic_linker_has_them(cpu):
    triple, emulator = PORTS[cpu]
    library = compile_program("programs/tls_library.c", cc=f"{triple}-gcc", name="libloaded.so",
                              flags=("-shared", "-fPIC", "-DNAME=in_loaded", "-DSETTER=set_loaded"))
    port = next(port for prefix, port in PORT_FOLDERS.items() if cpu.startswith(prefix))
    sources = ("target/tls", "target/link_map", "target/inspect", "target/auxv", "base/buffer", "base/cursor",
               f"arch/{port}/abi")
    program = compile_program("programs/tls_self_check.c", *(f"../{source}.c" for source in sources),
                              cc=f"{triple}-gcc",
                              flags=("-D_GNU_SOURCE", f"-DLINUX_ABI={port}_linux_abi", f"-I{ROOT}", f"-I{ROOT}/include",
                                     "-pthread", "-rdynamic", "-fvisibility=hidden", "-ffunction-sections",
                                     "-fdata-sections", "-Wl,--gc-sections",
                                     "-Wl,--defsym=aarch64_register_sets=0"))  # only cores use it
    output = run(require(emulator), "-L", f"/usr/{triple}", program, library).stdout
    assert output.splitlines() == ["in_program found", "errno found", "in_loaded found"] * 2
