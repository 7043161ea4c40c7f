"""Kernels for the emulated boards, fetched with apt into the build folder. The system's apt state is not touched."""
import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

from support.builds import locked, make
from support.tools import BUILD, require, run

STORE = BUILD / "boards"
FETCH_TIMEOUT = 1800

# What a virtio network card needs, in the order of loading. A kernel has some of these built in.
NETWORK_MODULES = ["virtio_ring", "virtio", "virtio_mmio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev",
                   "virtio_pci", "failover", "net_failover", "virtio_net"]


def apt_options(state, architecture, suite):
    """Options that give apt a private state for another architecture, with this system's mirrors."""
    for name in ("lists/partial", "cache/archives/partial"):
        (state / name).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    options = {"APT::Architecture": architecture, "APT::Architectures": architecture, "Dir::State": state,
               "Dir::State::status": state / "status", "Dir::Cache": state / "cache", "APT::Sandbox::User": "root",
               "Acquire::Languages": "none", "Acquire::Retries": 3}
    if suite:
        mirror = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").stdout.split()
        main = next(uri for uri in mirror if uri.rstrip("/").endswith("/debian"))
        (state / "sources.list").write_text(f"deb {main} {suite} main\n")
        options.update({"Dir::Etc::SourceList": state / "sources.list", "Dir::Etc::SourceParts": os.devnull})
    return [word for key, value in options.items() for word in ("-o", f"{key}={value}")]


def unpack_dependency(metapackage, architecture, suite, into, patterns):
    """Unpacks the matching files of the versioned package that a metapackage stands for."""
    apt = apt_options(into / "apt", architecture, suite)
    run(require("apt-get"), *apt, "update", timeout=FETCH_TIMEOUT)
    shown = run("apt-cache", *apt, "show", "--no-all-versions", metapackage).stdout
    package = re.search(r"^Depends: ([^ ,\n]+)", shown, re.MULTILINE)[1]
    run("apt-get", *apt, "download", package, cwd=into, timeout=FETCH_TIMEOUT)
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", next(into.glob("*.deb"))], stdout=subprocess.PIPE) as tar:
        run("tar", "-x", "--wildcards", *patterns, cwd=into, stdin=tar.stdout, timeout=FETCH_TIMEOUT)


def debian_kernel(architecture, metapackage, suite=None):
    """A folder that holds `kernel`, and the network modules named so that they sort in the order of loading."""
    with locked(STORE / "kernels" / architecture) as folder:
        if not (folder / "kernel").exists():
            work = folder / "work"
            shutil.rmtree(work, ignore_errors=True)
            unpack_dependency(metapackage, architecture, suite, work, ["*/vmlinu*", "*virtio*.ko*", "*failover.ko*"])
            for order, name in enumerate(NETWORK_MODULES):
                for module in work.rglob(f"{name}.ko*"):
                    content = module.read_bytes()
                    (folder / f"{order}-{name}.ko").write_bytes(
                        lzma.decompress(content) if module.suffix == ".xz" else content)
            next(path for path in work.rglob("vmlinu*") if not path.is_symlink()).rename(folder / "kernel")
            shutil.rmtree(work)
        return folder


def kernel_source():
    with locked(STORE / "source") as folder:
        if not (folder / "done").exists():
            work = folder / "work"
            shutil.rmtree(work, ignore_errors=True)
            host = run("dpkg", "--print-architecture").stdout.strip()
            unpack_dependency("linux-source", host, None, work, ["*/linux-source-*.tar.xz"])
            run("tar", "-xf", next(work.rglob("*.tar.xz")), "--strip-components=1", cwd=folder, timeout=FETCH_TIMEOUT)
            shutil.rmtree(work)
            (folder / "done").touch()
        return folder


def built_kernel(name, architecture, triple):
    """The same, for a CPU that Debian has no kernel for: the smallest configuration, plus NAME.config from here."""
    with locked(STORE / "kernels" / name) as folder:
        if not (folder / "kernel").exists():
            for tool in ("flex", "bison", "bc", f"{triple}-gcc"):
                require(tool)
            work = folder / "work"
            options = ["-C", kernel_source(), f"O={work}", f"ARCH={architecture}", f"CROSS_COMPILE={triple}-"]
            make(*options, "tinyconfig")
            with open(work / ".config", "a") as config:
                for part in ("common", name):
                    config.write((Path(__file__).parent / "kernel" / f"{part}.config").read_text())
            make(*options, "olddefconfig")
            make(*options, "vmlinux")
            (work / "vmlinux").rename(folder / "kernel")
            shutil.rmtree(work)
        return folder


def debian_libraries(architecture, *packages):
    """A folder with another architecture's packages unpacked in it."""
    with locked(STORE / "libraries" / architecture) as folder:
        if not (folder / "root").exists():
            apt = apt_options(folder / "apt", architecture, None)
            run(require("apt-get"), *apt, "update", timeout=FETCH_TIMEOUT)
            run("apt-get", *apt, "download", *packages, cwd=folder, timeout=FETCH_TIMEOUT)
            for package in folder.glob("*.deb"):
                run("dpkg-deb", "-x", package, folder / "unpacking")
            shutil.rmtree(folder / "apt")
            (folder / "unpacking").rename(folder / "root")
        return folder / "root"
