"""Runs inside lldb. A synchronous lldb waits for ever when it connects to a server that has no process."""
import lldb

TIMEOUT = 100


def events(listener):
    event = lldb.SBEvent()
    while listener.WaitForEvent(TIMEOUT, event):
        yield event
    raise TimeoutError


def await_state(listener, state):
    next(event for event in events(listener) if lldb.SBProcess.GetStateFromEvent(event) == state)


def launch_and_interrupt(debugger, program, address):
    debugger.SetAsync(True)
    listener, error = lldb.SBListener("test"), lldb.SBError()
    process = debugger.CreateTarget(program).ConnectRemote(listener, f"connect://{address}", "gdb-remote", error)
    await_state(listener, lldb.eStateConnected)
    assert process.RemoteLaunch(["spin"], None, None, None, None, None, 0, False, error), error
    process.Continue()
    next(event for event in events(listener) if event.GetType() == lldb.SBProcess.eBroadcastBitSTDOUT)
    print(process.GetSTDOUT(1000))  # unless lldb's own listener has printed it first
    process.SendAsyncInterrupt()
    await_state(listener, lldb.eStateStopped)
    thread = process.GetThreadAtIndex(0)
    print("interrupted in", *(frame.name for frame in thread if frame.name == "main"))
    for assignment in ("exit_code = 3", "keep_spinning = 0"):
        thread.GetFrameAtIndex(0).EvaluateExpression(assignment)
    process.Continue()
    await_state(listener, lldb.eStateExited)
    print("exit status", process.GetExitStatus())
    debugger.SetAsync(False)
