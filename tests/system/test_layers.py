"""Includes point down only, as docs/architecture.md says."""
import re

import pytest

from support.tools import ROOT

pytestmark = pytest.mark.plain_build

MAY_INCLUDE = {
    "base": ("base/",),
    "arch": ("arch/", "base/"),
    "rsp": ("rsp/", "arch/", "base/"),
    "unwind": ("unwind/", "arch/", "base/"),
    "target": ("target/", "rsp/", "unwind/", "arch/", "base/"),
    "stub": ("stub/", "target/", "rsp/", "unwind/", "arch/", "base/"),
    "cli": ("cli/", "stub/", "target/", "rsp/", "unwind/", "arch/", "base/"),
}


def sources(layer):
    return [(path.relative_to(ROOT).as_posix(), path.read_text()) for path in sorted((ROOT / layer).rglob("*.[ch]"))]


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_includes_point_down(layer):
    includes = [(name, header) for name, text in sources(layer) for header in re.findall(r'#include "(.*)"', text)]
    assert includes
    assert [(name, header) for name, header in includes if not header.startswith(MAY_INCLUDE[layer])] == []


def test_only_the_linux_layer_calls_ptrace():
    users = [name for layer in MAY_INCLUDE for name, text in sources(layer) if "<sys/ptrace.h>" in text]
    assert users and [name for name in users if not name.startswith("target/linux/")] == []


def test_only_arch_knows_a_cpu_by_its_number():
    users = [name for layer in MAY_INCLUDE for name, text in sources(layer) if re.search(r"\bEM_[A-Z0-9]", text)]
    assert users and [name for name in users if not name.startswith("arch/")] == []


def test_the_judge_names_no_rung():
    assert set(re.findall(r"\bRUNG_\w+", (ROOT / "unwind/walk/judge.c").read_text())) == {"RUNG_COUNT"}
