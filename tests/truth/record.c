/* record OUTPUT CPU PROGRAM ENTRY_OFFSET COMMAND...
 * Single-steps PROGRAM from its entry point and keeps a stop at each distinct instruction. COMMAND starts with PROGRAM
 * itself, or with an emulator. */
#include "tests/truth/recorder.h"

#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* The tracer and the program take turns, and waking another CPU costs more than a step. */
static void stay_on_one_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((size_t)sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

int main(int count, char **arguments)
{
    static struct recorder recorder;
    if (count < 6 || !(recorder.cpu = cpu_by_name(arguments[2])))
        errx(2, "usage: record OUTPUT CPU PROGRAM ENTRY_OFFSET COMMAND...");
    char **command = arguments + 5;
    struct recording_header header = {.native = strcmp(command[0], arguments[3]) == 0};
    snprintf(header.cpu, sizeof header.cpu, "%s", arguments[2]);
    snprintf(header.program, sizeof header.program, "%s", arguments[3]);
    recorder.entry_offset = strtoull(arguments[4], NULL, 0);
    recorder.recording = recording_create(arguments[1], &header);
    recorder.register_count = cpu_register_count(recorder.cpu);

    stay_on_one_cpu();
    int status = header.native ? record_native(&recorder, command) : record_emulated(&recorder, command);
    if (status != 0)
        errx(1, "%s ended with status %d after %" PRIu64 " steps", header.program, status, recorder.steps);
    fprintf(stderr, "%zu stops in %" PRIu64 " steps\n", recorder.recording->stop_count, recorder.steps);
    recording_close(recorder.recording);
    return 0;
}
