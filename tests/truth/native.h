/* Tracing an x86 program by ptrace, on an x86-64 host. Each of these ends the tool if it fails. */
#pragma once

#include "tests/truth/recorder.h"

#include <sys/ptrace.h>

/* Leaves the program stopped just after its exec, with its threads and vfork children to be traced too. */
pid_t native_launch(char **command);
void native_request(int what, pid_t tid, void *data);
struct machine_state native_state(const struct recorder *recorder, pid_t tid);
