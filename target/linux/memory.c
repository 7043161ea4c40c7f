#include "target/linux/memory.h"

#include "target/linux/proc.h"
#include "target/linux/ptrace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    /* The memory file copies twice, a page at a time; process_vm_readv costs more to start, and copies once. */
    DIRECT_READ_THRESHOLD = 4096,
};

bool tracee_memory_open(struct tracee_memory *memory, pid_t tid)
{
    *memory = (struct tracee_memory){tid, proc_open(tid, "mem", O_RDWR)};
    return memory->fd >= 0;
}

void tracee_memory_close(struct tracee_memory *memory)
{
    if (memory->fd >= 0)
        close(memory->fd);
    memory->fd = -1;
}

static size_t read_directly(const struct tracee_memory *memory, uint64_t address, void *bytes, size_t size)
{
    struct iovec ours = {bytes, size};
    struct iovec theirs = {(void *)(uintptr_t)address, size};
    ssize_t count = address == (uintptr_t)address ? process_vm_readv(memory->tid, &ours, 1, &theirs, 1, 0) : 0;
    return (size_t)MAX(count, 0);
}

/* pread refuses the upper half of the addresses, where the vsyscall page is, but the file can seek there. */
static ssize_t read_file(int fd, uint64_t address, void *bytes, size_t size)
{
    if ((off_t)address >= 0)
        return pread(fd, bytes, size, (off_t)address);
    return lseek(fd, (off_t)address, SEEK_SET) == -1 ? -1 : read(fd, bytes, size);
}

size_t tracee_memory_read(const struct tracee_memory *memory, uint64_t address, void *bytes, size_t size)
{
    size_t done = size >= DIRECT_READ_THRESHOLD ? read_directly(memory, address, bytes, size) : 0;
    if (done == size)
        return done;
    ssize_t count = read_file(memory->fd, address + done, (char *)bytes + done, size - done);
    return done + (size_t)MAX(count, 0);
}

static bool poke(pid_t tid, uint64_t address, const uint8_t *bytes, size_t size)
{
    for (size_t part; size > 0; address += part, bytes += part, size -= part) {
        unsigned long word;
        size_t offset = address % sizeof word;
        part = MIN(size, sizeof word - offset);
        if (!ptrace_peek(tid, (uintptr_t)(address - offset), &word))
            return false;
        memcpy((char *)&word + offset, bytes, part);
        if (!ptrace_poke(tid, (uintptr_t)(address - offset), word))
            return false;
    }
    return true;
}

/* Under proc_mem.force_override the memory file keeps to page protection, and only ptrace writes code. */
static bool poke_by_any_thread(const struct tracee_memory *memory, uint64_t address, const void *bytes, size_t size)
{
    pid_array tids = {0};
    bool done = poke(memory->tid, address, bytes, size);
    bool is_listed = !done && errno == ESRCH && proc_list_threads(memory->tid, &tids);
    errno = is_listed ? ESRCH : errno;
    for (size_t i = 0; is_listed && !done && errno == ESRCH && i < tids.count; i++)
        done = poke(tids.items[i], address, bytes, size);
    int error = is_listed && errno == ESRCH ? EBUSY : errno;
    free(tids.items);
    errno = error;
    return done;
}

bool tracee_memory_write(const struct tracee_memory *memory, uint64_t address, const void *bytes, size_t size)
{
    ssize_t count = pwrite(memory->fd, bytes, size, (off_t)address);
    if (count >= 0 && (size_t)count == size)
        return true;
    if (count >= 0)
        errno = count == 0 ? ESRCH : EIO;
    uint8_t first;
    size_t done = (size_t)MAX(count, 0);
    /* What cannot even be read is not mapped. */
    return errno == EIO && read_file(memory->fd, address + done, &first, 1) == 1 &&
           poke_by_any_thread(memory, address + done, (const char *)bytes + done, size - done);
}

bool tracee_memory_load(const struct tracee_memory *memory, uint64_t address, void *bytes, size_t size)
{
    return read_directly(memory, address, bytes, size) == size;
}

bool tracee_memory_store(const struct tracee_memory *memory, uint64_t address, const void *bytes, size_t size)
{
    struct iovec ours = {(void *)bytes, size};
    struct iovec theirs = {(void *)(uintptr_t)address, size};
    return address == (uintptr_t)address && process_vm_writev(memory->tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}
