/* Sampling by the kernel's timer, which copies a running thread's registers and stack without stopping it. */
#include "arch/host.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "base/map.h"
#include "cli/profile/perf_ring.h"
#include "cli/profile/sampler.h"
#include "target/linux/process_view.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

enum {
    STACK_COPY_SIZE = 65528, /* the most that the kernel takes; it trims this to fit a record */
    ATTACH_ATTEMPTS = 8,
    SETTLING_NS = 1000000, /* a record may be stamped this long before it shows in its ring */
    NAME_SIZE = 16,
    /* Each thread's timer starts with the thread, so on average half a period of its time goes unseen. */
    SHORT_LIFE_PERIODS = 8,
    SHORT_LIVES_TO_HASTEN = 16,
    HASTE = 8,
    SHORTEST_PERIOD_NS = 100000,
    MMAP2_FILE_IDENTITY_SIZE = 24,
};

/* The registers by bit of `sample_regs_user`, from the kernel's asm/perf_regs.h; "-" is not asked for. 32-bit ARM is
 * missing because its samples do not say whether the thread runs Thumb code. */
static const struct layout {
    const char *arch;
    const char *narrow_arch; /* of a 32-bit process */
    const char *names;
    const char *narrow_names;
} layouts[] = {
    {"x86_64", "i386", "rax rbx rcx rdx rsi rdi rbp rsp rip eflags - - - - - - r8 r9 r10 r11 r12 r13 r14 r15",
     "eax ebx ecx edx esi edi ebp esp eip eflags"},
    {"aarch64", NULL,
     "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 "
     "x30 sp pc",
     NULL},
    {"riscv64", NULL,
     "pc ra sp gp tp t0 t1 t2 fp s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6", NULL},
};

struct register_map {
    const struct unspool_arch *arch;
    uint8_t numbers[64]; /* by bit; REGISTER_NONE for what unwinding does not use */
};

struct perf_thread {
    pid_t pid;
    uint64_t born_ns; /* 0 if that was before we came */
    char name[PROC_NAME_SIZE];
};

struct perf_sampler {
    struct sampler base;
    struct perf_rings rings;
    ARRAY(int) events;
    uint64_t period_ns;   /* that a sample stands for */
    uint64_t timer_ns;    /* that new threads inherit */
    unsigned short_lives; /* lately */
    uint64_t last_short_life_ns;
    uint64_t register_mask;
    struct register_map wide, narrow;
    struct host_layout host;
    struct map threads;       /* struct perf_thread, by tid */
    struct map thread_counts; /* by pid, as integers: a leader may exit before its process does */
};

static uint64_t map_registers(struct register_map *map, const char *arch, const char *names)
{
    uint64_t mask = 0;
    map->arch = arch ? arch_by_name(arch) : NULL;
    memset(map->numbers, REGISTER_NONE, sizeof map->numbers);
    char name[NAME_SIZE];
    for (int bit = 0, used; map->arch && sscanf(names, "%15s%n", name, &used) == 1; bit++, names += used) {
        int number = unspool_register_number(map->arch, name);
        if (number >= 0) {
            map->numbers[bit] = (uint8_t)number;
            mask |= BIT(bit);
        }
    }
    return mask;
}

static bool choose_layout(struct perf_sampler *perf)
{
    host_layout_make(&perf->host);
    const struct unspool_arch *own = process_arch(getpid());
    for (size_t i = 0; own && i < COUNT_OF(layouts); i++) {
        if (strcmp(layouts[i].arch, own->name) == 0) {
            perf->register_mask = map_registers(&perf->wide, layouts[i].arch, layouts[i].names) |
                                  map_registers(&perf->narrow, layouts[i].narrow_arch, layouts[i].narrow_names);
            return true;
        }
    }
    errno = EOPNOTSUPP;
    return false;
}

/* Returns the process's new count of threads. */
static uintptr_t count_threads(struct perf_sampler *perf, pid_t pid, int change)
{
    uintptr_t count = (uintptr_t)map_remove(&perf->thread_counts, (uint64_t)pid) + (uintptr_t)change;
    return count == 0 || map_put(&perf->thread_counts, (uint64_t)pid, (void *)count) ? count : 0;
}

static void name_thread(struct perf_sampler *perf, pid_t pid, pid_t tid, const char *name)
{
    struct perf_thread *thread = map_get(&perf->threads, (uint64_t)tid);
    if (!thread) {
        AUTO_FREE struct perf_thread *fresh = calloc(1, sizeof *fresh);
        if (!fresh || !map_put(&perf->threads, (uint64_t)tid, fresh))
            return;
        thread = TAKE(fresh, NULL);
        count_threads(perf, pid, 1);
    }
    thread->pid = pid;
    snprintf(thread->name, sizeof thread->name, "%s", name);
}

static const char *name_of(const struct perf_sampler *perf, pid_t tid)
{
    const struct perf_thread *thread = map_get(&perf->threads, (uint64_t)tid);
    return thread ? thread->name : "";
}

static void take_sample(struct perf_sampler *perf, struct cursor *record)
{
    struct sampled_thread thread = {.pid = (pid_t)cursor_u32(record), .is_copied = true};
    thread.tid = (pid_t)cursor_u32(record);
    thread.name = name_of(perf, thread.tid);
    uint64_t time_ns = cursor_u64(record), timer_ns = cursor_u64(record);
    if (timer_ns < perf->period_ns && hash_u64(time_ns) % perf->period_ns >= timer_ns)
        return;
    uint64_t abi = cursor_u64(record);
    const struct register_map *map = abi == PERF_SAMPLE_REGS_ABI_32 ? &perf->narrow : &perf->wide;
    if (abi == PERF_SAMPLE_REGS_ABI_NONE || (perf->base.options.only_tid && thread.tid != perf->base.options.only_tid))
        return;
    if (!(thread.arch = map->arch)) {
        perf->base.lost++;
        return;
    }
    FOR_EACH_BIT (bit, perf->register_mask) {
        uint64_t value = arch_wrap(map->arch, cursor_u64(record));
        if (map->numbers[bit] != REGISTER_NONE)
            registers_set(&thread.registers, map->numbers[bit], value);
    }
    if (map == &perf->wide)
        host_add_ambient(&perf->host, &thread.registers);
    thread.has_no_stack = !thread.registers.value[map->arch->pc] && !thread.registers.value[map->arch->sp];
    thread.stack = cursor_take(record, cursor_u64(record));
    uint64_t used = thread.stack.size ? cursor_u64(record) : 0;
    thread.is_cut = used >= thread.stack.size;
    thread.stack.size = (size_t)MIN(used, thread.stack.size);
    const struct sample_sink *sink = &perf->base.sink;
    sink->count(sink->context, sink->walk(sink->context, &thread), 1);
}

static void take_mapping(struct perf_sampler *perf, struct cursor *record)
{
    pid_t pid = (pid_t)cursor_u32(record);
    cursor_u32(record);
    struct unspool_mapping mapping = {.start = cursor_u64(record)};
    mapping.end = mapping.start + cursor_u64(record);
    mapping.offset = cursor_u64(record);
    cursor_take(record, MMAP2_FILE_IDENTITY_SIZE);
    mapping.permissions = UNSPOOL_READ | UNSPOOL_EXECUTE | (cursor_u32(record) & PROT_WRITE ? UNSPOOL_WRITE : 0);
    cursor_u32(record);
    mapping.path = cursor_string(record);
    if (!record->failed)
        perf->base.sink.map_code(perf->base.sink.context, pid, &mapping);
}

static void take_name(struct perf_sampler *perf, struct cursor *record, bool is_exec)
{
    pid_t pid = (pid_t)cursor_u32(record);
    pid_t tid = (pid_t)cursor_u32(record);
    name_thread(perf, pid, tid, cursor_string(record));
    if (is_exec)
        perf->base.sink.forget(perf->base.sink.context, pid);
}

/* Among threads that live for only a few periods, the timers run faster, and samples are thinned out to the rate. */
static void take_life(struct perf_sampler *perf, uint64_t born_ns, uint64_t died_ns)
{
    perf->base.fleeting += died_ns - born_ns < perf->timer_ns;
    if (died_ns - born_ns >= SHORT_LIFE_PERIODS * perf->period_ns || perf->timer_ns != perf->period_ns)
        return;
    bool is_soon =
        died_ns - TAKE(perf->last_short_life_ns, died_ns) < (uint64_t)HASTE * SHORT_LIFE_PERIODS * perf->period_ns;
    perf->short_lives = is_soon ? perf->short_lives + 1 : 1;
    if (perf->short_lives < SHORT_LIVES_TO_HASTEN || perf->period_ns <= SHORTEST_PERIOD_NS)
        return;
    perf->timer_ns = MAX(perf->period_ns / HASTE, SHORTEST_PERIOD_NS);
    perf->base.fleeting = 0;
    for (size_t i = 0; i < perf->events.count; i++)
        ioctl(perf->events.items[i], PERF_EVENT_IOC_PERIOD, &perf->timer_ns);
}

static void take_birth_or_death(struct perf_sampler *perf, struct cursor *record, bool is_birth)
{
    const struct sample_sink *sink = &perf->base.sink;
    pid_t pid = (pid_t)cursor_u32(record);
    pid_t parent = (pid_t)cursor_u32(record);
    pid_t tid = (pid_t)cursor_u32(record);
    pid_t parent_tid = (pid_t)cursor_u32(record);
    uint64_t time_ns = cursor_u64(record);
    if (is_birth) {
        name_thread(perf, pid, tid, name_of(perf, parent_tid));
        struct perf_thread *born = map_get(&perf->threads, (uint64_t)tid);
        if (born)
            born->born_ns = time_ns;
        if (pid != parent)
            sink->fork(sink->context, parent, pid);
        return;
    }
    AUTO_FREE struct perf_thread *thread = map_remove(&perf->threads, (uint64_t)tid);
    if (thread && thread->born_ns)
        take_life(perf, thread->born_ns, time_ns);
    if (thread && count_threads(perf, pid, -1) == 0)
        sink->forget(sink->context, pid);
}

static void take_record(void *context, const struct perf_event_header *header)
{
    struct perf_sampler *perf = context;
    struct cursor record = cursor_make((struct span){(const uint8_t *)(header + 1), header->size - sizeof *header},
                                       __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    if (header->type == PERF_RECORD_SAMPLE) {
        take_sample(perf, &record);
    } else if (header->type == PERF_RECORD_MMAP2) {
        take_mapping(perf, &record);
    } else if (header->type == PERF_RECORD_COMM) {
        take_name(perf, &record, header->misc & PERF_RECORD_MISC_COMM_EXEC);
    } else if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT) {
        take_birth_or_death(perf, &record, header->type == PERF_RECORD_FORK);
    } else if (header->type == PERF_RECORD_LOST) {
        cursor_u64(&record);
        perf->base.lost += cursor_u64(&record);
    }
}

static void close_events_from(struct perf_sampler *perf, size_t first)
{
    while (perf->events.count > first)
        cleanup_close(&perf->events.items[--perf->events.count]);
}

/* Time in the kernel counts for the user's frames that called it, where we may see it. */
static bool open_event(struct perf_sampler *perf, pid_t tid, const struct perf_ring *ring)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = perf->period_ns,
        .sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = perf->register_mask,
        .sample_stack_user = STACK_COPY_SIZE,
        .disabled = 1,
        .enable_on_exec = perf->base.options.awaits_exec,
        .inherit = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
    };
    AUTO_CLOSE int fd = perf_open_event(&attributes, tid, ring->cpu);
    if (fd < 0 && (errno == EACCES || errno == EPERM)) {
        attributes.exclude_kernel = 1;
        fd = perf_open_event(&attributes, tid, ring->cpu);
    }
    if (fd < 0)
        return errno == ESRCH;
    int *slot = ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0 ? ARRAY_PUSH(&perf->events) : NULL;
    if (slot)
        *slot = TAKE(fd, -1);
    return slot;
}

/* Between threads whose events are all inherited, the kernel swaps them in place of switching, and a long-lived
 * thread's timer then dies with each short-lived one. One event that is not inherited prevents that. */
static bool pin_events(struct perf_sampler *perf, pid_t tid)
{
    struct perf_event_attr attributes = {.config = PERF_COUNT_SW_DUMMY, .disabled = 1, .exclude_kernel = 1};
    AUTO_CLOSE int fd = perf_open_event(&attributes, tid, -1);
    int *slot = fd < 0 ? NULL : ARRAY_PUSH(&perf->events);
    if (slot)
        *slot = TAKE(fd, -1);
    return slot || errno == ESRCH;
}

static bool open_events(struct perf_sampler *perf, size_t first, const pid_array *tids)
{
    close_events_from(perf, first);
    for (size_t i = 0; i < tids->count; i++)
        for (size_t k = 0; k < perf->rings.rings.count; k++)
            if ((k == 0 && !pin_events(perf, tids->items[i])) ||
                !open_event(perf, tids->items[i], &perf->rings.rings.items[k]))
                return false;
    errno = ESRCH;
    return perf->events.count > first;
}

/* A thread that starts meanwhile may or may not have inherited its creator's events, so then it is done over. */
static bool attach(struct sampler *sampler, pid_t pid)
{
    struct perf_sampler *perf = (struct perf_sampler *)sampler;
    const struct unspool_arch *arch = process_arch(pid);
    if (arch && arch != perf->wide.arch && arch != perf->narrow.arch) {
        errno = EOPNOTSUPP;
        return false;
    }
    size_t first = perf->events.count;
    pid_array tids = {0}, again = {0};
    bool ok = true, is_settled = false;
    for (int attempt = 0; ok && !is_settled && attempt < ATTACH_ATTEMPTS; attempt++) {
        ok = proc_list_threads(pid, &tids) && open_events(perf, first, &tids) && proc_list_threads(pid, &again);
        is_settled = ok && again.count == tids.count && memcmp(again.items, tids.items, tids.count * sizeof pid) == 0;
    }
    for (size_t i = first; ok && !perf->base.options.awaits_exec && i < perf->events.count; i++)
        ok = ioctl(perf->events.items[i], PERF_EVENT_IOC_ENABLE, 0) == 0;
    for (size_t i = 0; ok && i < tids.count; i++) {
        char name[PROC_NAME_SIZE];
        proc_thread_name(pid, tids.items[i], name);
        name_thread(perf, pid, tids.items[i], name);
    }
    if (!ok)
        close_events_from(perf, first);
    cleanup_free(&tids.items);
    cleanup_free(&again.items);
    return ok;
}

static void serve(struct sampler *sampler, int timeout_ms)
{
    struct perf_sampler *perf = (struct perf_sampler *)sampler;
    perf_rings_wait(&perf->rings, timeout_ms);
    perf_rings_drain(&perf->rings, clock_ns() - SETTLING_NS, take_record, perf);
}

static bool stop(struct sampler *sampler)
{
    struct perf_sampler *perf = (struct perf_sampler *)sampler;
    close_events_from(perf, 0);
    perf_rings_drain(&perf->rings, UINT64_MAX, take_record, perf);
    return true;
}

static int destroy(struct sampler *sampler)
{
    struct perf_sampler *perf = (struct perf_sampler *)sampler;
    perf_rings_close(&perf->rings);
    size_t position = 0;
    for (void *thread; (thread = map_next(&perf->threads, &position));)
        free(thread);
    map_free(&perf->threads);
    map_free(&perf->thread_counts);
    free(perf->events.items);
    free(perf);
    return -1;
}

struct sampler *perf_sampler_open(const struct sampler_options *options, const struct sample_sink *sink)
{
    static const struct sampler_operations operations = {attach, serve, stop, destroy};
    struct perf_sampler *perf = calloc(1, sizeof *perf);
    if (!perf)
        return NULL;
    perf->base = (struct sampler){.operations = &operations, .options = *options, .sink = *sink, .exit_status = -1};
    perf->period_ns = perf->timer_ns = NS_PER_SECOND / options->rate;
    if (choose_layout(perf) && perf_rings_open(&perf->rings))
        return &perf->base;
    int error = errno;
    destroy(&perf->base);
    errno = error;
    return NULL;
}
