#include "unwind/elf/file_copy.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    SMALL_FILE_SIZE = 32 << 10, /* up to this, one read costs less than a mapping */
    CHUNK_SIZE = 8 << 10,
    STEP_SIZE = 256 << 10,   /* of one copy, during which its pages are counted twice */
    LARGEST_PAGE = 64 << 10, /* also what the kernel maps around a fault */
    HUGE_PAGE = 2 << 20,
};

struct held_file held_file_adopt(void *bytes, size_t size)
{
    return (struct held_file){.bytes = {bytes, size}, .is_touchable = true};
}

static enum status read_whole(struct held_file *file, int fd, uint64_t offset, size_t size)
{
    AUTO_FREE void *bytes = malloc(size + 1);
    if (!bytes)
        return STATUS_NO_MEMORY;
    ssize_t count = pread(fd, bytes, size, (off_t)offset);
    if (count < 0)
        return STATUS_SYSTEM;
    *file = held_file_adopt(TAKE(bytes, NULL), (size_t)count);
    return STATUS_OK;
}

enum status held_file_open(struct held_file *file, int fd, uint64_t offset)
{
    struct stat facts;
    if (fstat(fd, &facts) != 0)
        return STATUS_SYSTEM;
    uint64_t size = (uint64_t)facts.st_size - MIN(offset, (uint64_t)facts.st_size);
    if (size <= SMALL_FILE_SIZE)
        return read_whole(file, fd, offset, (size_t)size);
    size_t slack = offset % LARGEST_PAGE;
    if (size > PTRDIFF_MAX)
        return STATUS_OVER_BUDGET;
    *file = (struct held_file){0};
    if (pread(fd, file->witness, sizeof file->witness, (off_t)offset) < 0)
        return STATUS_SYSTEM;
    uint8_t *mapping = mmap(NULL, (size_t)size + slack, PROT_READ, MAP_PRIVATE, fd, (off_t)(offset - slack));
    if (mapping == MAP_FAILED)
        return STATUS_SYSTEM;
    file->mapping = (struct span){mapping, (size_t)size + slack};
    file->bytes = (struct span){mapping + slack, (size_t)size};
    return STATUS_OK;
}

void held_file_close(struct held_file *file)
{
    if (file->mapping.size)
        munmap((void *)file->mapping.data, file->mapping.size);
    else
        free((void *)file->bytes.data);
}

static bool copy_through_pipe(const uint8_t *from, uint8_t *to, size_t size)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    for (ssize_t count; size > 0; from += count, to += count, size -= (size_t)count)
        if ((count = write(ends[1], from, size)) <= 0 || read(ends[0], to, (size_t)count) != count)
            break;
    close(ends[0]);
    close(ends[1]);
    return size == 0;
}

static bool copy_without_call(const struct unspool_memory *reader, struct iovec from, void *to)
{
    return reader ? reader->read(reader->context, (uintptr_t)from.iov_base, to, from.iov_len) == from.iov_len
                  : copy_through_pipe(from.iov_base, to, from.iov_len);
}

/* It fails too if the file has become another build. */
static bool copy_out(const struct held_file *file, size_t offset, void *buffer, size_t size)
{
    uint8_t witness[FILE_WITNESS_SIZE];
    const struct iovec to[] = {{buffer, size}, {witness, sizeof witness}};
    const struct iovec from[] = {{(void *)(file->bytes.data + offset), size},
                                 {(void *)(file->bytes.data + file->witness_offset), sizeof witness}};
    const struct unspool_memory *reader = file->user.own_memory;
    long count = reader ? -1 : syscall(SYS_process_vm_readv, syscall(SYS_gettid), to, 2L, from, 2L, 0L);
    bool is_read = (size_t)count == size + sizeof witness;
    /* Small kernels, qemu-user and some sandboxes lack the call. */
    if (reader || (count < 0 && errno != EFAULT))
        is_read = copy_without_call(reader, from[0], to[0].iov_base) && copy_without_call(reader, from[1], witness);
    return is_read && memcmp(witness, file->witness, sizeof witness) == 0;
}

/* Applies advice to the pages that lie wholly inside some bytes. */
static void advise(uintptr_t start, uintptr_t end, int advice)
{
    start += -start % LARGEST_PAGE;
    end -= end % LARGEST_PAGE;
    if (start < end)
        madvise((void *)start, end - start, advice);
}

static void unmap_pages_around(const struct held_file *file, size_t offset, size_t size)
{
    size_t end = MIN(offset + size + LARGEST_PAGE, file->bytes.size);
    uintptr_t base = (uintptr_t)file->bytes.data;
    advise(base + offset - MIN(offset, LARGEST_PAGE), base + end, MADV_DONTNEED);
}

bool held_file_read(const struct held_file *file, uint64_t offset, void *buffer, size_t size)
{
    if (offset > file->bytes.size || size > file->bytes.size - offset)
        return false;
    if (file->is_touchable) {
        memcpy(buffer, file->bytes.data + offset, size);
        return true;
    }
    int saved = errno;
    bool is_read = true;
    for (size_t done = 0, step; is_read && done < size; done += step) {
        step = MIN(size - done, STEP_SIZE);
        is_read = copy_out(file, (size_t)offset + done, (uint8_t *)buffer + done, step);
        if (size > LARGEST_PAGE)
            unmap_pages_around(file, (size_t)offset + done, step);
    }
    if (!is_read && file->user.lost)
        file->user.lost(file->user.context);
    errno = saved;
    return is_read;
}

enum status file_copy_begin(struct file_copy *copy, const struct held_file *file, uint64_t offset, uint64_t size)
{
    offset = MIN(offset, file->bytes.size);
    size = MIN(size, file->bytes.size - offset);
    if (file->is_touchable || size == 0) {
        *copy = file_copy_of_memory((struct span){file->bytes.data + offset, (size_t)size});
        return STATUS_OK;
    }
    size_t chunks = (size_t)size / CHUNK_SIZE + 1;
    uint8_t *room = malloc((size_t)size + chunks);
    if (!room)
        return STATUS_NO_MEMORY;
    if (size >= HUGE_PAGE)
        advise((uintptr_t)room, (uintptr_t)room + (size_t)size, MADV_NOHUGEPAGE);
    *copy = (struct file_copy){file, offset, {room, (size_t)size}, memset(room + size, 0, chunks)};
    return STATUS_OK;
}

void file_copy_end(struct file_copy *copy)
{
    if (copy->has_chunk)
        free((void *)copy->room.data);
    *copy = (struct file_copy){0};
}

static bool has_chunk(const struct file_copy *copy, size_t chunk)
{
    return atomic_load_explicit(&copy->has_chunk[chunk], memory_order_acquire);
}

/* Two threads that fill one chunk write the same bytes, so neither need wait. */
static bool fill(const struct file_copy *copy, size_t first, size_t end)
{
    size_t offset = first * CHUNK_SIZE, size = MIN(end * CHUNK_SIZE, copy->room.size) - offset;
    if (!held_file_read(copy->file, copy->offset + offset, (uint8_t *)copy->room.data + offset, size))
        return false;
    while (first < end)
        atomic_store_explicit(&copy->has_chunk[first++], true, memory_order_release);
    return true;
}

struct span file_copy_get(const struct file_copy *copy, uint64_t offset, uint64_t size)
{
    if (offset >= copy->room.size)
        return (struct span){0};
    struct span rest = {copy->room.data + offset, copy->room.size - (size_t)offset};
    if (!copy->has_chunk)
        return rest;
    size_t end = (size_t)(offset + MIN(MAX(size, 1), rest.size) - 1) / CHUNK_SIZE + 1;
    for (size_t chunk = (size_t)offset / CHUNK_SIZE; chunk < end; chunk++) {
        size_t first = chunk;
        while (chunk < end && !has_chunk(copy, chunk))
            chunk++;
        if (first < chunk && !fill(copy, first, chunk))
            return (struct span){0};
    }
    return (struct span){rest.data, MIN(rest.size, end * CHUNK_SIZE - (size_t)offset)};
}

const char *file_copy_string(const struct file_copy *copy, uint64_t offset)
{
    for (size_t searched = 0;;) {
        struct span bytes = file_copy_get(copy, offset, searched + 1);
        if (bytes.size <= searched)
            return NULL;
        /* Any NUL will do, and looking from the end spares a cache miss for each of a large table's names. */
        if (memrchr(bytes.data + searched, '\0', bytes.size - searched))
            return (const char *)bytes.data;
        searched = bytes.size;
    }
}
