"""Where the product is, and how tests get tools and programs."""
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build"))
UNSPOOL = BUILD / "bin" / "unspool"
SERVER = BUILD / "bin" / "unspool-server"
SEED = int(os.environ.get("UNSPOOL_SEED", "1"))


def require(tool):
    """The path of a program or file. Without it a test is skipped, except in CI, where it fails."""
    path = str(tool) if os.path.isabs(tool) and os.path.exists(tool) else shutil.which(tool)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")
    return path


def run(*command, check=True, timeout=240, **options):
    """Runs a command to its end, and captures its output as text."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace",
                            timeout=timeout, **options)
    assert not check or result.returncode == 0, \
        f"{result.args} ended with {result.returncode}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result


def compile_program(*sources, flags=("-O2", "-g"), cc="gcc", name=None):
    """Builds sources (relative to tests/) once for each content and flags. Copy the result before changing it."""
    paths = [ROOT / "tests" / source for source in sources]
    headers = sorted({header for path in paths for header in path.parent.glob("*.h")})
    command = [require(cc), *map(str, paths), *map(str, flags)]
    digest = hashlib.sha256(repr(command).encode() + b"".join(path.read_bytes() for path in paths + headers))
    output = BUILD / "tests" / "programs" / digest.hexdigest()[:16] / (name or paths[0].stem)
    output.parent.mkdir(parents=True, exist_ok=True)
    with open(output.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = output.parent / "done"
        if not done.exists():
            run(*command, "-o", output)
            done.touch()
    return output


def backtrace(*arguments, **options):
    """What `unspool bt --json ARGUMENTS` prints, parsed."""
    return json.loads(run(UNSPOOL, "bt", "--json", *arguments, **options).stdout)


def functions(thread):
    """The names of a JSON thread's physical frames, innermost first."""
    return [frame["function"] for frame in thread["frames"] if not frame["inlined"]]
