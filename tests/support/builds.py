"""Other configurations of the product, each built as a user would, in a folder of its own."""
import contextlib
import fcntl
import os
import re

from support.tools import BUILD, ROOT, run

# What the make that runs the tests would otherwise pass down.
INHERITED = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LIBS", "MAKEFLAGS", "MAKELEVEL", "MFLAGS", "BUILD", "SANITIZE")
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in INHERITED}
LIBRARIES = re.search(r'^libraries="(.*)"', (ROOT / "configure").read_text(), re.MULTILINE)[1].split()
BARE = [f"--without-{library}" for library in LIBRARIES]


@contextlib.contextmanager
def locked(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def make(*arguments, **options):
    return run("make", f"-j{len(os.sched_getaffinity(0))}", *arguments, env=ENVIRONMENT, timeout=3600, **options)


def build(name, options, *targets):
    """Runs `configure OPTIONS` and `make TARGETS`, which must give no warning, and returns the build folder."""
    with locked(BUILD / "configurations" / name) as folder:
        recipe = folder / "recipe"
        wanted = repr(options) + (ROOT / "configure").read_text()
        if not recipe.exists() or recipe.read_text() != wanted:
            run(ROOT / "configure", *options, cwd=folder, env=ENVIRONMENT)
            recipe.write_text(wanted)
        complaints = make("WERROR=1", *targets, cwd=folder).stderr
        # Linking glibc statically always draws notes about host and user names, which it looks up through plug-ins.
        assert not re.search(r"warning(?!: Using '\w+' in statically linked)", complaints), complaints
    return folder / "build"
