/* A live process as an address space needs it: its memory, its map, and the files behind that map, even those that were
 * deleted, replaced or lie in another mount namespace.
 *
 * Open the view, create a space from its accessors (any of which may be replaced) with UNSPOOL_SPACE_ALL_MAPPED, and
 * update the space whenever the process has run. After an exec, start again with a new view and space. */
#pragma once

#include "arch/abi.h"
#include "base/read_ahead.h"
#include "base/status.h"
#include "target/linux/memory.h"
#include "target/linux/proc.h"

struct process_view {
    struct tracee_memory memory; /* the owner may replace `memory.tid` when that thread exits */
    const char *sysroot;         /* may be NULL; searched for what the process itself cannot give */
    struct proc_maps maps;       /* as the space has them */
    struct read_ahead cache;
};

/* `tid` is any live thread. False with errno. Close the view either way, after destroying its space. */
MUST_CHECK bool process_view_open(struct process_view *view, pid_t tid);
void process_view_close(struct process_view *view);

/* The reader keeps copies of what it has read, until `process_view_forget` or `process_view_update`. */
struct unspool_accessors process_view_accessors(struct process_view *view);
void process_view_forget(struct process_view *view);

/* Rereads the map and applies what changed; modules that stayed keep their files and cached rows. The first call also
 * names the process's perf map. STATUS_ABSENT once the thread has exited, which leaves the space as it was. */
MUST_CHECK enum status process_view_update(struct process_view *view, struct unspool_space *space);

/* Whether the file that the map has at `address` is still there, as far as its name shows. */
bool process_view_still_has(const struct process_view *view, uint64_t address);

/* Has the next update take what is in that range for new, even if it looks the same. */
void process_view_distrust(struct process_view *view, struct range range);

/* Names the process's perf map, as `process_view_update` does. Once it has gone, `pid` is taken to be its own. */
enum status process_add_perf_map(pid_t pid, struct unspool_space *space);

/* Whether `fd`, opened on a process's `mem`, is from before an exec or an exit. */
bool process_memory_is_stale(int fd);

/* The CPU that the process's executable is for, found without stopping it; or NULL. */
const struct unspool_arch *process_arch(pid_t tid);

/* What the header of a file, or of a process's program, says. */
struct cpu file_cpu(int fd);
struct cpu process_cpu(pid_t tid);

const struct unspool_mapping *process_mapping_at(const struct proc_maps *maps, uint64_t address);

/* The very file that is mapped, whatever became of its name; or -1. */
int process_open_mapped_file(pid_t tid, const struct unspool_mapping *mapping);

/* Whether a path from /proc is that of a file which has lost its name. */
bool path_is_deleted(const char *path);
