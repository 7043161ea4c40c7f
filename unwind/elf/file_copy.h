/* A file's bytes, copied out as they are needed. To touch a mapped file that has been truncated, as `cp` does to the
 * one that it overwrites, raises SIGBUS, and a library can neither catch that in its host nor keep a descriptor for
 * each module. So the file is mapped only to keep hold of it, and the kernel is asked to do the copying. */
#pragma once

#include "base/status.h"

#include <stdatomic.h>
#include <unspool/target.h>

enum {
    FILE_WITNESS_SIZE = 64,
};

/* Whom a file serves. Any member may be NULL. */
struct file_user {
    const struct unspool_memory *own_memory; /* reads this process's memory, in place of the kernel's calls */
    void (*lost)(void *context);             /* told when bytes cannot be had; it may be in a signal handler */
    void *context;
};

struct held_file {
    struct span bytes;
    struct span mapping; /* empty if `bytes` came from malloc */
    bool is_touchable;
    struct file_user user;
    size_t witness_offset; /* of bytes that tell this build from one that is written over it */
    uint8_t witness[FILE_WITNESS_SIZE];
};

/* Holds what lies from `offset` to the end of a file. The descriptor stays the caller's. */
MUST_CHECK enum status held_file_open(struct held_file *file, int fd, uint64_t offset);
struct held_file held_file_adopt(void *bytes, size_t size); /* from malloc */
void held_file_close(struct held_file *file);

/* All of the bytes or none. Like `file_copy_get` and `file_copy_string`, it is async-signal-safe. */
MUST_CHECK bool held_file_read(const struct held_file *file, uint64_t offset, void *buffer, size_t size);

/* A stretch of a file, with room for all of it, in which pages are touched only as they are filled. */
struct file_copy {
    const struct held_file *file;
    uint64_t offset;
    struct span room;
    atomic_uchar *has_chunk; /* NULL if `room` is whole, and someone else's */
};

/* From `offset`, at least `size` bytes or all that are left; or none. Threads may share a copy. */
struct span file_copy_get(const struct file_copy *copy, uint64_t offset, uint64_t size);

/* NULL unless a whole string lies at `offset`. */
const char *file_copy_string(const struct file_copy *copy, uint64_t offset);

/* The stretch is cut to what the file holds. */
MUST_CHECK enum status file_copy_begin(struct file_copy *copy, const struct held_file *file, uint64_t offset,
                                       uint64_t size);
void file_copy_end(struct file_copy *copy);

static inline struct file_copy file_copy_of_memory(struct span bytes)
{
    return (struct file_copy){.room = bytes};
}
