"""The manual agrees with the server's packets and options, and its recipes for editors work."""
import json
import re

from support.debugging import Server
from support.tools import ROOT, SERVER, compile_program, require, run


def test_each_documented_packet_is_served_and_guarded_as_it_says():
    source = "".join(path.read_text() for path in (ROOT / "stub/packets").glob("*.c"))
    tables = "".join(re.findall(r"const struct packet \w+\[] = \{.*?\n};", source, re.S))
    rows = re.findall(r'\{"([^"]+)", \w+,[^,]+, (true|false)', tables)
    served = {(name, changes == "true") for name, changes in rows}
    table = (ROOT / "docs/packets.md").read_text().partition("|---")[2].partition("\n\n")[0]
    documented = {(name, bool(bold)) for bold, name in re.findall(r"(\*\*)?`([^`]+)`", table)}
    assert len(documented) > 100 and documented <= served


def test_every_option_is_in_the_manual():
    options = re.findall(r"^  (--[a-z-]+)", run(SERVER, "--help").stdout, re.M)
    assert len(options) > 15
    for page in ("docs/server.md", "man/unspool-server.1"):
        text = (ROOT / page).read_text().replace("\\-", "-")
        assert [option for option in options if option not in text] == []


def recipe(kind, program, server):
    """The launch configuration of that type, with this test's paths."""
    text = (ROOT / "docs/debuggers.md").read_text().replace("2345", str(server.port))
    text = text.replace("${workspaceFolder}/program", str(program))
    text = text.replace("/usr/local/share/unspool", f"{ROOT}/scripts")
    recipes = map(json.loads, re.findall(r"```json\n(.*?)```", text, re.S))
    return next(found for found in recipes if found["type"] == kind)


def test_the_recipe_for_gdbs_machine_interface(spawn):
    program = compile_program("programs/workshop.c", flags=("-O2", "-g", "-pthread"))
    with Server("127.0.0.1:0", program) as server:
        launch = recipe("cppdbg", program, server)
        gdb = spawn(require(launch["MIMode"]), "-nx", "--interpreter=mi", "-iex", "set sysroot /", launch["program"])

        def ask(command, until=r"\^"):
            print(command, file=gdb.stdin, flush=True)
            return next(line for line in gdb.stdout if re.match(until, line))

        assert ask("-gdb-set mi-async on").startswith("^done")
        assert ask(f"-target-select remote {launch['miDebuggerServerAddress']}").startswith("^connected")
        ask("-break-insert inner")
        assert 'func="inner"' in ask("-exec-continue", r"\*stopped")
        assert re.findall(r'func="(\w+)"', ask("-stack-list-frames")) == ["inner", "outer", "main"]
        assert ask("-thread-info").count('name="worker"') == 2
        assert 'exit-code="01"' in ask("-exec-continue", r"\*stopped")


def test_the_recipe_for_lldb_dap(spawn):
    program = compile_program("programs/workshop.c", flags=("-O2", "-g", "-pthread"))
    with Server("127.0.0.1:0", program) as server:
        launch = recipe("lldb-dap", program, server)
        adapter = spawn(require("lldb-dap-19"), text=False)

        def messages():
            while header := adapter.stdout.readline():
                adapter.stdout.readline()
                yield json.loads(adapter.stdout.read(int(header.split()[1])))

        def ask(command, event=None, **arguments):
            body = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments}).encode()
            adapter.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            adapter.stdin.flush()
            return next(message for message in messages()
                        if (message.get("event") == event if event else message.get("command") == command))

        ask("initialize", adapterID="lldb-dap", pathFormat="path")
        reply = ask(launch["request"], initCommands=["settings set symbols.enable-external-lookup false"], **launch)
        assert reply["success"], reply
        ask("setFunctionBreakpoints", breakpoints=[{"name": "inner"}])
        stop = ask("configurationDone", "stopped")["body"]
        while "breakpoint" not in stop["reason"]:  # the adapter's other thread may still report the first stop
            stop = next(message for message in messages() if message.get("event") == "stopped")["body"]
        thread = stop["threadId"]
        frames = ask("stackTrace", threadId=thread)["body"]["stackFrames"]
        assert [frame["name"].split()[0] for frame in frames[:3]] == ["inner", "outer", "main"]
        assert ask("continue", "exited", threadId=thread)["body"]["exitCode"] == 1
