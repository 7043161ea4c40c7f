/* What a device wrote when it crashed, in whichever format. */
#pragma once

#include "base/cursor.h"
#include "target/dump/regions.h"
#include "target/dump/serial_log.h"
#include "target/firmware/chip_registers.h"

enum {
    CRASH_THREAD_LIMIT = 1024,
    SHA256_HEX_SIZE = 64,
};

struct crash_thread {
    uint64_t task; /* the address of its control block; 0 if the dump does not say */
    struct chip_registers registers;
};

/* Starts zeroed. */
struct crash {
    const struct unspool_arch *arch;
    ARRAY(struct crash_thread) threads; /* the one that crashed first */
    struct regions memory;
    struct buffer kernel_state;           /* a copy of Zephyr's `_kernel`, whose address the dump leaves out */
    char exe_sha256[SHA256_HEX_SIZE + 1]; /* the first digits of the ELF file's digest; may be empty */
    char cause[200];                      /* in the device's own words; may be empty */
    bool stack_overflowed;
    unsigned exception;   /* the Cortex-M handler that wrote the dump; 0 if it does not say */
    struct buffer damage; /* what was lost or is not to be trusted, as clauses */
    struct buffer error;  /* why a reader gave false */
};

/* One format. A reader keeps what is sound and notes the rest as damage. It gives false if nothing can be shown. */
struct crash_format {
    const char *name;
    /* For a dump that was saved as binary. Both are NULL if the format is only text. */
    bool (*starts_file)(struct span bytes);
    bool (*read_file)(struct crash *crash, struct span bytes);
    /* For one in a log. The reader leaves `index` at the first line that it did not use. */
    bool (*starts_line)(const char *line);
    bool (*read_lines)(struct crash *crash, const struct serial_log *log, size_t *index);
    bool is_summary; /* the device prints it beside a fuller dump, if it writes one */
};

extern const struct crash_format esp_core_format, esp_panic_format, zephyr_format, crash_catcher_format;

/* Whether an ELF header is that of a core from one of the CPUs that ESP-IDF runs on. */
bool esp_may_have_written(struct span elf);

/* Gives false. */
PRINTF_LIKE(2) bool crash_fail(struct crash *crash, const char *format, ...);
PRINTF_LIKE(2) void crash_note_damage(struct crash *crash, const char *format, ...);

/* These fail as `crash_fail` does. A thread lives until the next is added. */
struct crash_thread *crash_add_thread(struct crash *crash, uint64_t task);
MUST_CHECK bool crash_add_memory(struct crash *crash, uint64_t address, struct span bytes);

/* Takes one word for each name in a list such as "r0 r1 - pc", where "-" passes one over. */
void crash_take_registers(const struct crash *crash, struct cursor *words, const char *names,
                          struct chip_registers *registers);

void crash_free(struct crash *crash);
