"""The help, the man page and the completion agree with the parser, and a usage error helps."""
import re

import pytest

from support.tools import ROOT, UNSPOOL, run

OPTIONS = set(re.findall(r'\{"(?:-., )?(--[a-z-]+)",', (ROOT / "cli/option_table.c").read_text()))
COMMANDS = re.findall(r'\.name = "(\w+)"', (ROOT / "cli/main.c").read_text())


def complete(*words):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _unspool; echo "${COMPREPLY[@]}"'
    return set(run("bash", "-c", script, ROOT / "scripts/unspool.bash", UNSPOOL, *words).stdout.split())


def refusal(*words):
    result = run(UNSPOOL, *words, check=False)
    assert result.returncode == 2 and not result.stdout
    return result.stderr


def test_the_man_page_describes_every_option():
    assert len(OPTIONS) > 35 and len(COMMANDS) >= 5
    text = (ROOT / "man/unspool.1").read_text().replace("\\-", "-")
    assert set(re.findall(r"--[a-z][a-z-]*", text)) - {"--help"} == OPTIONS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_completion_offer_just_the_options_that_a_command_takes(command):
    taken = {option for option in OPTIONS if "does not apply to this" not in refusal(command, f"{option}=")}
    text = run(UNSPOOL, command, "--help").stdout
    assert set(re.findall(r"^  (?:-., )?(--[a-z-]+)", text, re.M)) == taken
    assert f"unspool {command} " in text.partition("\nExamples:\n")[2]
    assert max(map(len, text.splitlines())) <= 100
    assert run(UNSPOOL, "help", command).stdout == text
    assert f"\n  {command} " in run(UNSPOOL, "--help").stdout
    assert complete(command, "--") == taken | {"--help"}


def test_completion_of_commands_and_values():
    assert complete("sh") == {"shell"} and complete("") == {*COMMANDS, "--help", "--version"}
    assert complete("bt", "--methods", "cfi,e") == {"cfi,emulation"}
    assert complete("profile", "--format", "") == {"folded", "svg", "pprof"}
    assert "1" in complete("bt", "") & complete("bt", "-p", "") and "bash" in complete("bt", "--", "bas")
    assert complete("bt", "--core", "") == complete("audit", "") == set()


def test_a_usage_error_suggests_only_what_the_command_takes():
    assert "did you mean --json?" in refusal("bt", "--jsno", "1")
    assert "did you mean --max-frames?" in refusal("bt", "-max-frames=3", "1")
    assert "see unspool profile --help" in refusal("profile", "--jsno", "1")
    assert "--core" in refusal("bt", "core") and "--core" in refusal("bt")
    assert "--core" not in refusal("profile", "core") + refusal("profile") + refusal("profile", "1", "--", "true")
