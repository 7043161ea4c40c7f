/* A file of stops. Each holds only what changed since the one before, in the host's own layout. */
#pragma once

#include "tests/truth/cpu.h"
#include "tests/truth/image.h"

#include <stdio.h>

enum {
    TRUE_DEPTH_LIMIT = 512,
};

enum true_frame_flag {
    FRAME_INTERRUPTED = 1 << 0, /* by a signal; its pc is exact */
    FRAME_TRAMPOLINE = 1 << 1,
    FRAME_PC_ONLY = 1 << 2,   /* the tracer could not see this frame's registers */
    FRAME_MILLICODE = 1 << 3, /* it called a helper that may return with another SP */
};

/* A frame that is waiting for a call or a signal handler to return, with its registers as it left them. */
struct true_frame {
    uint64_t pc;
    uint64_t flags;
    struct machine_state state;
};

struct true_stack {
    size_t depth;
    struct true_frame frames[TRUE_DEPTH_LIMIT]; /* the outermost first; the running frame is not among them */
};

struct recording_header {
    char cpu[16];
    char program[256];
    bool native;     /* the permissions in the map are the program's own, not an emulator's */
    bool is_sampled; /* nothing followed the calls, so the stops have no true frames */
};

struct recording {
    FILE *file;
    struct recording_header header;
    const struct cpu *cpu;
    struct image image;
    unsigned map_version;
    size_t stop_count; /* the current stop is number `stop_count` - 1 */
    struct machine_state state;
    struct true_stack stack;
};

struct recording *recording_create(const char *path, const struct recording_header *header);
void recording_put_map(struct recording *recording, const struct region *regions, size_t count);

/* `bytes` is one whole page of a mapped region. */
void recording_put_page(struct recording *recording, uint64_t address, const uint8_t *bytes);
void recording_put_stop(struct recording *recording, const struct machine_state *state, const struct true_stack *stack);

/* `root` is put before the paths of the program's files. */
struct recording *recording_open(const char *path, const char *root);

/* Moves to the next stop; false at the end. */
bool recording_next(struct recording *recording);
void recording_close(struct recording *recording);

/* Whether the current stop is in the seeded sample of one stop in `one_in`. */
bool recording_is_sampled(const struct recording *recording, uint64_t one_in, uint64_t seed);

/* A true frame of the current stop, from 0 for the running one to `stack.depth` for the root. */
struct true_frame recording_frame(const struct recording *recording, size_t index);

/* Whether the program has overwritten the return address of a true frame, so that no unwinder could find it. */
bool recording_has_lost(struct recording *recording, size_t index);

/* True if region `index` is where an ELF file starts. */
bool recording_load_bias(struct recording *recording, size_t index, uint64_t *bias);
