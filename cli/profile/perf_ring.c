#include "cli/profile/perf_ring.h"

#include "base/cleanup.h"

#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    LARGEST_RING = 16 << 20, /* each sample takes 64 KB of it, however little of its stack is used */
    SMALLEST_RING = 256 << 10,
    ALL_RINGS = 256 << 20,
    SAMPLE_TIME_OFFSET = sizeof(struct perf_event_header) + 2 * sizeof(uint32_t),
};

int perf_open_event(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    attributes->size = PERF_ATTR_SIZE_VER4;
    attributes->type = PERF_TYPE_SOFTWARE;
    attributes->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attributes->sample_id_all = attributes->use_clockid = attributes->exclude_hv = 1;
    attributes->clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* A ring belongs to an idle event of our own, so that it outlives any thread of the target. */
static bool add_ring(struct perf_rings *rings, int cpu, size_t size)
{
    struct perf_event_attr attributes = {.config = PERF_COUNT_SW_DUMMY,
                                         .disabled = 1,
                                         .exclude_kernel = 1,
                                         .watermark = 1,
                                         .wakeup_watermark = (uint32_t)(size / 4)};
    AUTO_CLOSE int fd = perf_open_event(&attributes, 0, cpu);
    if (fd < 0)
        return errno == ENODEV;
    size_t page = (size_t)getpagesize();
    uint8_t *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    struct perf_ring *ring = ARRAY_PUSH(&rings->rings);
    if (ring)
        *ring = (struct perf_ring){cpu, TAKE(fd, -1), (void *)memory, memory + page, size};
    else
        munmap(memory, page + size);
    return ring;
}

bool perf_rings_open(struct perf_rings *rings)
{
    int cpus = (int)MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
    size_t size = LARGEST_RING;
    while (size > SMALLEST_RING && size > (size_t)(ALL_RINGS / cpus))
        size /= 2;
    for (; size >= SMALLEST_RING; size /= 2) {
        perf_rings_close(rings);
        int cpu = 0;
        while (cpu < cpus && add_ring(rings, cpu, size))
            cpu++;
        if (cpu == cpus || (errno != EPERM && errno != ENOMEM))
            return cpu == cpus && rings->rings.count > 0;
    }
    return false;
}

void perf_rings_close(struct perf_rings *rings)
{
    for (size_t i = 0; i < rings->rings.count; i++) {
        munmap(rings->rings.items[i].control, (size_t)getpagesize() + rings->rings.items[i].size);
        close(rings->rings.items[i].fd);
    }
    free(rings->rings.items);
    memset(&rings->rings, 0, sizeof rings->rings);
}

void perf_rings_wait(struct perf_rings *rings, int timeout_ms)
{
    AUTO_FREE struct pollfd *polled = calloc(rings->rings.count, sizeof *polled);
    for (size_t i = 0; polled && i < rings->rings.count; i++)
        polled[i] = (struct pollfd){rings->rings.items[i].fd, POLLIN, 0};
    poll(polled, polled ? rings->rings.count : 0, timeout_ms);
}

/* Records are aligned to 8 bytes, so neither a header nor a time wraps around. */
static const void *ring_at(const struct perf_ring *ring, uint64_t offset)
{
    return ring->data + ((ring->control->data_tail + offset) & (ring->size - 1));
}

/* UINT64_MAX if the ring is empty. A sample has its time near the start, and any other record at the end. */
static uint64_t oldest_time(const struct perf_ring *ring)
{
    if (__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) == ring->control->data_tail)
        return UINT64_MAX;
    const struct perf_event_header *header = ring_at(ring, 0);
    return *(const uint64_t *)ring_at(ring, header->type == PERF_RECORD_SAMPLE ? SAMPLE_TIME_OFFSET
                                                                               : header->size - sizeof(uint64_t));
}

static const struct perf_event_header *oldest_record(struct perf_rings *rings, const struct perf_ring *ring)
{
    const struct perf_event_header *header = ring_at(ring, 0);
    size_t before_end = (size_t)(ring->data + ring->size - (const uint8_t *)header);
    if (header->size <= before_end)
        return header;
    memcpy(rings->straightened, header, before_end);
    memcpy((uint8_t *)rings->straightened + before_end, ring->data, header->size - before_end);
    return (const void *)rings->straightened;
}

void perf_rings_drain(struct perf_rings *rings, uint64_t until_ns,
                      void (*take)(void *context, const struct perf_event_header *record), void *context)
{
    for (;;) {
        const struct perf_ring *oldest = NULL;
        uint64_t time = until_ns;
        for (const struct perf_ring *ring = rings->rings.items; ring < rings->rings.items + rings->rings.count;
             ring++) {
            uint64_t own = oldest_time(ring);
            if (own < time) {
                time = own;
                oldest = ring;
            }
        }
        if (!oldest)
            return;
        const struct perf_event_header *record = oldest_record(rings, oldest);
        take(context, record);
        __atomic_store_n(&oldest->control->data_tail, oldest->control->data_tail + record->size, __ATOMIC_RELEASE);
    }
}
