/* What the parts of the core target share. */
#pragma once

#include "arch/register_sets.h"
#include "base/read_ahead.h"
#include "target/core/notes.h"
#include "target/linux/proc.h"
#include "unwind/elf/image.h"

/* The register set that was last read, as the register table has it. */
struct arranged_set {
    const struct core_thread *thread;
    uint32_t note;
    struct span bytes;
    uint8_t room[REGSET_SIZE_LIMIT];
};

struct core {
    struct target *target;
    const char *name; /* for messages */
    int fd;
    struct image *image;
    const struct unspool_arch *arch;
    void *variant;                     /* of `arch`, if the process has one */
    ARRAY(struct image_segment) loads; /* by address */
    struct core_notes notes;
    struct read_ahead cache;
    char *executable;      /* as the target named it; may be NULL */
    struct proc_maps maps; /* made on first need; the paths point into the notes */
    const char *open_path; /* of the mapped file that was last read for its contents */
    int open_fd;
    struct arranged_set arranged;
};

/* memory.c */

const struct image_segment *core_load_at(const struct core *core, uint64_t address);
unsigned core_permissions(const struct image_segment *load);

/* Only what the core itself holds, up to the end of a segment. `context` is the core. */
size_t core_fetch(void *context, uint64_t address, void *bytes, size_t size);

/* That, and what the core leaves to the files. */
size_t core_read(struct process *process, uint64_t address, void *bytes, size_t size);
const struct proc_maps *core_mappings(struct process *process);

/* threads.c */

MUST_CHECK bool core_add_threads(struct core *core);

/* QEMU leaves the mode bit out of a MIPS pc. Once the modules are known, this puts it back where a trace shows it. */
void core_restore_modes(struct core *core);

/* Completes the process's CPU, once it has a space. */
MUST_CHECK bool core_describe_cpu(struct core *core);
bool core_read_register(struct thread *thread, const struct register_info *info, void *bytes);
bool core_thread_pointer(struct thread *thread, uint64_t *pointer);
bool core_siginfo(const struct thread *thread, struct buffer *out);
