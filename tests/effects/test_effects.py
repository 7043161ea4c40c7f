"""The server emulates an instruction that a decoder calls complete, so its operations must do what the CPU does."""
import pytest

from support.tools import BUILD, SEED, compile_program, require, run

COMPARE = BUILD / "tests" / "effects" / "compare"
TRIALS = 4000
PORTS = {
    "aarch64": ("aarch64-linux-gnu",),
    "arm": ("arm-linux-gnueabihf", "-marm"),
    "arm-thumb": ("arm-linux-gnueabihf", "-mthumb"),
    "riscv64": ("riscv64-linux-gnu", "-march=rv64g"),
    "riscv32": ("riscv64-linux-gnu", "-march=rv32g", "-mabi=ilp32"),
    "ppc64le": ("powerpc64le-linux-gnu",),
    "ppc": ("powerpc-linux-gnu",),
    "mips64el": ("mips64el-linux-gnuabi64",),
    "mips": ("mips-linux-gnu",),
    "hppa": ("hppa-linux-gnu",),
}


@pytest.mark.cross
@pytest.mark.parametrize("port", PORTS)
def test_complete_instructions_do_what_qemu_does(port, spawn, tmp_path):
    triple, *flags = PORTS[port]
    arch = port.removesuffix("-thumb")
    program = compile_program("effects/space.S", cc=f"{triple}-gcc", flags=("-static", "-nostdlib", "-e_start", *flags))
    socket = tmp_path / "stub"
    spawn(require(f"qemu-{arch}"), *(("-cpu", "power10") if arch == "ppc64le" else ()), "-g", socket, program)
    *differences, compared = run(COMPARE, arch, socket, SEED, TRIALS).stdout.splitlines()
    assert not differences, "\n".join(differences[:40])
    assert int(compared) > TRIALS // 2
