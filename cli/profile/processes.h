/* The address spaces of the processes that are being sampled. */
#pragma once

#include "cli/profile/tally.h"
#include "target/linux/process_view.h"
#include "target/request.h"
#include "target/space.h"

struct profiled_process {
    struct process_set *set;
    pid_t pid;
    ARRAY(struct unspool_mapping) code; /* as perf has told it, oldest first; the paths are the tally's strings */
    struct process_view view;
    struct unspool_space *space; /* NULL until the first sample */
    struct map sites;            /* by address, for code that is in a file */
    uint64_t retry_ns;           /* how long after an update a failed walk is no reason for another */
    uint64_t updated_ns;         /* when its map was last read */
    uint64_t refresh_ns;         /* when its generated code may next be read; 0 until a sample is in some */
    struct map headers;          /* a hash of each module's first bytes, by its address */
    bool has_run;                /* since its exec: a sample has found it in its own code */
};

/* Set the first two members, and zero the rest. */
struct process_set {
    struct tally *tally;
    struct target *target; /* it is not open: it holds the request and takes warnings */
    struct map processes;
};

/* Finds or adds one. NULL when out of memory. */
struct profiled_process *process_set_get(struct process_set *set, pid_t pid);
void process_set_fork(struct process_set *set, pid_t parent, pid_t child);
void process_set_forget(struct process_set *set, pid_t pid);
void process_set_free(struct process_set *set);

/* Makes `space` if there is none, from `code`. `tid` is the thread through which memory is read from now on. */
MUST_CHECK bool profiled_process_open(struct profiled_process *process, pid_t tid, const struct unspool_arch *arch);

/* Brings the space up to date with the process's own map. */
void profiled_process_update(struct profiled_process *process);

/* Whether the files that hold these addresses are still the ones that are loaded. If not, update and walk again. */
bool profiled_process_verify(struct profiled_process *process, const uint64_t *addresses, size_t count);

/* Takes the map of a process that was running before perf began to report. */
void profiled_process_adopt(struct profiled_process *process);
void profiled_process_map_code(struct profiled_process *process, const struct unspool_mapping *mapping);

/* The site of a frame's `lookup_pc`; 0 when out of memory. */
uint32_t profiled_process_site(struct profiled_process *process, uint64_t address);

/* Whether perf has told of code there. */
bool profiled_process_has_code_at(const struct profiled_process *process, uint64_t address);
