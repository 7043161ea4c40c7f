"""The emulated boards, and the servers that are built for them."""
import dataclasses
from typing import Callable

from boards.kernels import built_kernel, debian_kernel, debian_libraries
from support.builds import build
from support.tools import require

TRIPLES = ["aarch64-linux-gnu", "arm-linux-gnueabihf", "arm-linux-gnueabi", "riscv64-linux-gnu",
           "powerpc64le-linux-gnu", "powerpc64-linux-gnu", "powerpc-linux-gnu", "mips64el-linux-gnuabi64",
           "mips64-linux-gnuabi64", "mipsel-linux-gnu", "mips-linux-gnu", "hppa-linux-gnu", "i686-linux-gnu"]

# These servers link Debian's libelf for their CPU. The others are built with nothing but a C library.
LIBELF_FROM = {"aarch64-linux-gnu": "arm64"}

VIRTIO = "virtio-net-device,netdev=net"
VIRTIO_PCI = "virtio-net-pci,netdev=net,romfile="


@dataclasses.dataclass
class Machine:
    triple: str
    qemu: str
    kernel: Callable
    console: str = "ttyS0"
    network: str = VIRTIO_PCI
    serial: tuple = ()  # QEMU's option for a second port, and its name on the board
    programs: str = ""  # the triple of the programs to debug, where it is not the server's
    flags: tuple = ()
    abi: tuple = ()  # what chooses it for every program to debug, where the triple does not
    server_flags: tuple = ()
    watchpoints_fire: bool = False


def arm64():
    return debian_kernel("arm64", "linux-image-arm64")


def armmp():
    return debian_kernel("armhf", "linux-image-armmp")


def ppc64():
    return built_kernel("ppc64", "powerpc", "powerpc64-linux-gnu")


def mips64():
    return built_kernel("mips64", "mips", "mips64-linux-gnuabi64")


def mipsel():
    return debian_kernel("mipsel", "linux-image-4kc-malta")


ARM = dict(console="ttyAMA0", network=VIRTIO, serial=("-device pci-serial,chardev=line", "/dev/ttyS0"),
           watchpoints_fire=True)
MALTA_SERIAL = ("-serial chardev:line", "/dev/ttyS1")
BIG_MALTA = dict(qemu="mips64 -M malta -cpu MIPS64R2-generic", kernel=mips64, network="tulip,netdev=net",
                 serial=MALTA_SERIAL)
N32 = ("-mabi=n32",)
MIPS16 = ("-mips16", "-minterlink-mips16")
MICROMIPS = ("-mmicromips", "-minterlink-compressed", "-ffixed-16")  # QEMU 7.2 gets swm wrong, which saves from s0
MACHINES = {
    "aarch64": Machine("aarch64-linux-gnu", "aarch64 -M virt -cpu cortex-a57", arm64, **ARM),
    "aarch64-sve": Machine("aarch64-linux-gnu", "aarch64 -M virt -cpu max,pauth-impdef=on,sve256=on",
                           arm64, flags=("-mbranch-protection=standard",), **ARM),
    "aarch64-arm": Machine("aarch64-linux-gnu", "aarch64 -M virt -cpu cortex-a57", arm64,
                           programs="arm-linux-gnueabihf", **ARM),
    "armhf": Machine("arm-linux-gnueabihf", "arm -M virt,highmem=off -cpu cortex-a15", armmp, **ARM),
    "armel": Machine("arm-linux-gnueabi", "arm -M virt,highmem=off -cpu cortex-a15", armmp, **ARM),
    "riscv64": Machine("riscv64-linux-gnu", "riscv64 -M virt",
                       lambda: debian_kernel("riscv64", "linux-image-riscv64", "trixie")),
    "ppc64le": Machine("powerpc64le-linux-gnu", "ppc64 -M pseries,x-vof=on -cpu power9",
                       lambda: debian_kernel("ppc64el", "linux-image-powerpc64le"), console="hvc0"),
    "ppc": Machine("powerpc-linux-gnu", "ppc -M ppce500 -cpu e500mc",
                   lambda: built_kernel("ppc", "powerpc", "powerpc-linux-gnu"), network="tulip,netdev=net"),
    "ppc64": Machine("powerpc64-linux-gnu", "ppc64 -M pseries,x-vof=on -cpu power9", ppc64, console="hvc0",
                     network="tulip,netdev=net"),
    "ppc64-ppc": Machine("powerpc64-linux-gnu", "ppc64 -M pseries,x-vof=on -cpu power9", ppc64, console="hvc0",
                         network="tulip,netdev=net", programs="powerpc-linux-gnu"),
    "mips64": Machine("mips64-linux-gnuabi64", **BIG_MALTA),
    "mips64-n32": Machine("mips64-linux-gnuabi64", abi=N32, **BIG_MALTA),
    "mipsn32": Machine("mips64-linux-gnuabi64", abi=N32, server_flags=N32, **BIG_MALTA),
    "mips": Machine("mips-linux-gnu", **BIG_MALTA),
    "mips64el": Machine("mips64el-linux-gnuabi64", "mips64el -M malta -cpu 5KEc",
                        lambda: debian_kernel("mips64el", "linux-image-5kc-malta"), serial=MALTA_SERIAL),
    # A CPU with no FPU, as in most routers.
    "mipsel": Machine("mipsel-linux-gnu", "mipsel -M malta -cpu 24Kc", mipsel, serial=MALTA_SERIAL),
    "mipsel-mips16": Machine("mipsel-linux-gnu", "mipsel -M malta -cpu 24Kc", mipsel, serial=MALTA_SERIAL,
                             flags=MIPS16, server_flags=MIPS16),
    "mipsel-micromips": Machine("mipsel-linux-gnu", "mipsel -M malta -cpu M14Kc", mipsel, serial=MALTA_SERIAL,
                                flags=MICROMIPS, server_flags=MICROMIPS),
    "hppa": Machine("hppa-linux-gnu", "hppa", lambda: built_kernel("hppa", "parisc", "hppa-linux-gnu"),
                    network="tulip,netdev=net"),
}


def cross_build(triple, *targets, flags=()):
    """A static server for a triple, and its build folder."""
    require(f"{triple}-gcc")
    options = ["--without-libelf"]
    if triple in LIBELF_FROM:
        root = debian_libraries(LIBELF_FROM[triple], "libelf-dev", "zlib1g-dev")
        options = [f"CPPFLAGS=-isystem {root}/usr/include", f"LDFLAGS=-L{root}/usr/lib/{triple}"]
    options += ["--enable-tracepoints", "--enable-page-watchpoints"]
    if triple.startswith("aarch64"):
        options.append("--enable-compiled-conditions")
    if flags:
        options.append(f"CC={triple}-gcc {' '.join(flags)}")
    return build(triple + "".join(flags), [f"--host={triple}", "--enable-static", "--server-only", *options], *targets)
