/* The parts of the target that reads stacks through a gdb stub. A function here that returns false has recorded a
 * failure. */
#pragma once

#include "base/map.h"
#include "rsp/description.h"
#include "rsp/queries.h"
#include "target/files/build_ids.h"
#include "target/files/executable.h"
#include "target/firmware/firmware.h"
#include "target/firmware/kernel.h"

/* What may be read on a chip with no operating system, where reading a peripheral can change it. */
struct remote_guard {
    rsp_ranges safe;          /* the ELF's segments, --readable, and stacks whose end is known: read in blocks */
    rsp_ranges stacks;        /* those whose end is not: read just where the walk asks */
    rsp_ranges ram;           /* from the probe's memory map */
    rsp_ranges reached;       /* code in no ELF file that the walk has come to */
    struct map leads;         /* the pages that registers and stack words point into */
    uint64_t pcs[CORE_LIMIT]; /* each CPU fetches from there, so it is memory */
    size_t fixed_count;       /* of `safe`: those that do not depend on where the chip stopped */
    uint64_t stack_top;       /* 0 if unknown */
};

enum probe_kind {
    PROBE_NONE,
    PROBE_OPENOCD,
    PROBE_PYOCD,
    PROBE_RS,
    PROBE_OTHER,
};

/* An ELF file that the target has loaded. */
struct remote_module {
    char *path;
    uint64_t header_address;
    struct build_id build_id; /* empty until it is known */
    bool is_program;
};

/* One of a chip's CPUs. */
struct remote_core {
    struct rsp_thread_id id; /* the stub's */
    struct thread *thread;   /* which is the task that it runs, if any */
};

struct remote {
    struct target *target;
    const struct target_request *request;
    struct rsp_client client;
    struct rsp_stop stop;
    struct rsp_description description;
    const struct unspool_arch *arch;
    struct image *exe;  /* --exe, or NULL */
    struct buffer auxv; /* empty if the stub has none */
    bool has_reported_loss;

    enum probe_kind probe;
    bool is_bare_metal; /* while it stays set, a later stop keeps the description, the CPU and the space */
    struct firmware firmware;
    struct remote_core cores[CORE_LIMIT];
    unsigned core_count;
    struct remote_guard guard;
    struct map pages;  /* of memory that was read since the target stopped */
    uint64_t read_end; /* of the last block, to notice a walk that climbs a deep stack */
    size_t read_ahead;

    ARRAY(struct remote_module) modules;
    bool lacks_file_access;
    bool has_chosen_file_system;
    bool has_fetched_module;
    bool has_local_module;
    ARRAY(struct finished_walk) walks;
};

/* Records that `what` failed, with the connection's own error if that is the cause. */
bool remote_fail(struct remote *remote, const char *what, enum status status);

/* Reads the target as it is at `stop`. */
MUST_CHECK bool remote_read_stopped_target(struct remote *remote);

/* Leaves it to another how the target is left. */
void remote_hand_over(struct remote *remote);

/* Warns, once, that the connection was lost after the stacks could be found. */
void remote_report_loss(struct remote *remote);

/* Makes the target's space over the stub's memory and files. */
MUST_CHECK bool remote_create_space(struct remote *remote, unsigned flags);

/* Says that nothing more will be fetched from the target once its modules are known. */
void remote_do_without_files(struct remote *remote);

/* probe.c */

enum probe_kind remote_identify_probe(struct remote *remote);
bool remote_leaves_by_continuing(const struct remote *remote);

/* Whether the first stop may be only the probe's doing. If so, a warning says how the chip will be left. */
bool remote_probe_may_have_halted(struct remote *remote);
void remote_offer_symbols(struct remote *remote);

/* False if the bytes that a read gave stand for a failure. */
bool remote_confirms_read(struct remote *remote, uint64_t address, struct span bytes);

/* Answers an `F` request, which comes without its letter. With `interrupts`, the chip is to stop afterwards. */
MUST_CHECK bool remote_serve_semihosting(struct remote *remote, struct rsp_scan request, bool interrupts);

/* threads.c */

/* Gives the target its threads, with --set-register applied. */
MUST_CHECK bool remote_read_threads(struct remote *remote);

/* Fills in a signal that the stub reported, unless it is only how debuggers stop things. */
void remote_name_signal(struct thread_snapshot *thread, int rsp_signal);

/* cpu.c */

/* Sets `arch` and `is_bare_metal` from the description, the target's own ELF header, --exe and --arch. */
MUST_CHECK bool remote_choose_cpu(struct remote *remote);

/* Sets `arch` to what the server named, if --exe and --arch agree. */
MUST_CHECK bool remote_accept_cpu(struct remote *remote, const struct unspool_arch *arch);

/* Fails for a `g` reply that is not the chosen CPU's. */
bool remote_fail_of_registers(struct remote *remote);

/* 0 if the auxiliary vector has no such entry. */
uint64_t remote_auxv_value(const struct remote *remote, uint64_t type);

/* memory.c */

struct unspool_memory remote_memory(struct remote *remote);

/* Takes bytes that the target is known to hold, so that they need not be asked for. */
void remote_memory_preload(struct remote *remote, uint64_t address, struct span bytes);
void remote_memory_forget(struct remote *remote);

/* guard.c */

MUST_CHECK bool remote_guard_begin(struct remote *remote);

/* Admits the stacks and the code that the threads' registers lead to, in place of those of an earlier call. */
MUST_CHECK bool remote_guard_follow_threads(struct remote *remote);

/* The widest range that may be fetched for a read; empty if it must not start at all. */
struct range remote_guard_allow(struct remote *remote, uint64_t address, size_t size);

/* Notes a word that the walk has read, which may be a return address. */
void remote_guard_note_word(struct remote *remote, uint64_t word);
void remote_guard_free(struct remote_guard *guard);

/* files.c */

/* NULL, with a failure, when out of memory. The module lives until the next is added. */
struct remote_module *remote_add_module(struct remote *remote, const char *path, uint64_t header_address);
struct remote_module *remote_module_at(const struct remote *remote, uint64_t header_address); /* or NULL */
void remote_forget_modules(struct remote *remote);

/* A descriptor for a file on this machine that has the module's build id, or -1. */
int remote_open_local_copy(struct remote *remote, const struct remote_module *module);

/* The accessor for a space, whose context is the remote. */
int remote_open_file(void *context, const struct unspool_mapping *mapping);

/* A descriptor, at offset 0, for a copy of one of the target's own files; or -1 with errno. */
int remote_fetch_file(struct remote *remote, const char *path);

/* modules.c */

/* Makes the space, and finds what the target has loaded. */
MUST_CHECK bool remote_find_modules(struct remote *remote);

/* Adds a line of the target's memory map to the space. */
MUST_CHECK bool remote_add_mapping(struct remote *remote, const struct unspool_mapping *mapping);

/* How far --exe lies from where it was linked. */
uint64_t remote_program_bias(struct remote *remote);

/* The running program as the target names it; false, with no failure, if the stub does not say. */
bool remote_program_path(struct remote *remote, struct buffer *path);

/* backtrace.c */

/* Takes the threads, their frames and the space from unspool-server's own unwinder. `is_done` is false if the stub has
 * none, or if walking here could do better. */
MUST_CHECK bool remote_take_backtraces(struct remote *remote, bool *is_done);
void remote_forget_backtraces(struct remote *remote);
