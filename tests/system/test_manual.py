"""The help, the man page and the completion know the options that the parser does."""
import re

import pytest

from support.tools import ROOT, UNSPOOL, run

OPTIONS = set(re.findall(r'\{"(--[a-z-]+)",', (ROOT / "cli/options.c").read_text()))


def complete(*words):
    script = 'source "$0"; COMP_WORDS=(unspool "$@"); COMP_CWORD=$#; _unspool; echo "${COMPREPLY[@]}"'
    return set(run("bash", "-c", script, ROOT / "scripts/unspool.bash", *words).stdout.split())


def test_every_option_is_described():
    assert len(OPTIONS) > 25
    for text in (run(UNSPOOL, "--help").stdout, (ROOT / "man/unspool.1").read_text().replace("\\-", "-")):
        assert set(re.findall(r"--[a-z][a-z-]*", text)) - {"--help"} == OPTIONS


@pytest.mark.parametrize("command", ["bt", "shell", "profile", "symbolize"])
def test_completion_offers_the_options_that_a_command_takes(command):
    taken = {option for option in OPTIONS
             if "does not apply to this" not in run(UNSPOOL, command, f"{option}=", check=False).stderr}
    assert complete(command, "--") == taken | {"--help"}


def test_completion_of_commands_and_values():
    assert complete("s") == {"shell", "symbolize"}
    assert complete("bt", "--methods", "cfi,e") == {"cfi,emulation"}
    assert "1" in complete("bt", "") and "bash" in complete("bt", "--", "bas")
