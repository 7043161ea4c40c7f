/* Walks of the calling process. A prepared space never changes, so a refresh publishes a new one, and frees an old one
 * once no walker's slot points to it. */
#include "arch/host.h"
#include "base/buffer.h"
#include "base/map.h"
#include "unwind/self/own_memory.h"
#include "unwind/self/own_space.h"
#include "unwind/self/unloading.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unspool/self.h>

enum {
    DEFAULT_WALKERS = 64,
    DEFAULT_WALKER_SIZE = 2 << 20,
    CACHE_LINE = 64,
    ATTEMPT_LIMIT = 8, /* at one walk, each of which may find another library closed */
    REHEARSAL_FRAMES = 64,
};

struct slot {
    _Alignas(CACHE_LINE) _Atomic(struct unspool_space *) space; /* in use by the slot's holder; NULL if it is free */
    atomic_uintptr_t last_thread;
    struct unspool_walker *walker; /* made on first use */
    struct own_stack stack;
    struct unloading_watch watch;
};

struct unspool_self {
    _Atomic(struct unspool_space *) current;
    const struct unspool_arch *arch;
    struct host_layout layout;
    unsigned rungs;
    bool reads_stacks_in_place;
    size_t main_stack_limit;
    struct slot *slots;
    size_t slot_count;
    uint8_t *walker_memory;
    size_t walker_size;

    pthread_mutex_t refresh_lock;
    ARRAY(struct unspool_space *) retired;
};

const struct unspool_arch *unspool_self_arch(void)
{
    return host_arch();
}

void unspool_self_accessors(struct unspool_accessors *accessors)
{
    *accessors = (struct unspool_accessors){.memory.read = own_memory_read, .open_file = own_file_open};
}

void unspool_self_registers(const void *context, struct unspool_registers *registers)
{
    struct host_layout layout;
    host_layout_make(&layout);
    host_context_registers(&layout, context, registers);
}

static bool is_in_use(struct unspool_self *self, const struct unspool_space *space)
{
    for (size_t i = 0; i < self->slot_count; i++)
        if (atomic_load(&self->slots[i].space) == space)
            return true;
    return false;
}

static enum status publish_new_space(struct unspool_self *self)
{
    struct unspool_space *previous = atomic_load(&self->current), *space;
    TRY(own_space_create(previous, &space));
    if (!ARRAY_ADD(&self->retired, previous)) {
        unspool_space_destroy(space);
        return STATUS_NO_MEMORY;
    }
    atomic_store(&self->current, space);
    for (size_t i = self->retired.count; i-- > 0;) {
        if (!is_in_use(self, self->retired.items[i])) {
            unspool_space_destroy(self->retired.items[i]);
            self->retired.items[i] = self->retired.items[--self->retired.count];
        }
    }
    return STATUS_OK;
}

enum unspool_status unspool_self_refresh(struct unspool_self *self)
{
    pthread_mutex_lock(&self->refresh_lock);
    enum status status = publish_new_space(self);
    pthread_mutex_unlock(&self->refresh_lock);
    return (enum unspool_status)status;
}

static enum status make_slots(struct unspool_self *self, size_t count)
{
    size_t size;
    if (__builtin_mul_overflow(count, self->walker_size, &size) ||
        !(self->slots = aligned_alloc(CACHE_LINE, count * sizeof *self->slots)))
        return STATUS_NO_MEMORY;
    memset(self->slots, 0, count * sizeof *self->slots);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return STATUS_NO_MEMORY;
    self->walker_memory = memory;
    self->slot_count = count;
    return STATUS_OK;
}

static enum status set_up(struct unspool_self *self, const struct unspool_self_options *options)
{
    struct unspool_accessors accessors;
    unspool_self_accessors(&accessors);
    if (options->accessors)
        accessors = *options->accessors;
    struct unspool_space *empty;
    TRY((enum status)unspool_space_create(self->arch, &accessors, options->space, &empty));
    empty->access->reads_own_memory = accessors.memory.read != own_memory_read;
    atomic_store(&self->current, empty);
    host_layout_make(&self->layout);
    self->rungs = options->rungs;
    self->reads_stacks_in_place = accessors.memory.read == own_memory_read && !self->arch->stack_grows_up;
    self->main_stack_limit = own_stack_limit();
    self->walker_size =
        options->walker_size ? MAX(options->walker_size, UNSPOOL_WALKER_MINIMUM_SIZE) : DEFAULT_WALKER_SIZE;
    TRY(make_slots(self, options->walkers ? options->walkers : DEFAULT_WALKERS));
    return publish_new_space(self);
}

enum unspool_status unspool_self_create(const struct unspool_self_options *options, struct unspool_self **self)
{
    if (!(*self = malloc(sizeof **self)))
        return UNSPOOL_NO_MEMORY;
    **self = (struct unspool_self){.arch = host_arch(), .refresh_lock = PTHREAD_MUTEX_INITIALIZER};
    enum status status = set_up(*self, options ? options : &(struct unspool_self_options){0});
    if (status != STATUS_OK) {
        unspool_self_destroy(*self);
        *self = NULL;
    }
    return (enum unspool_status)status;
}

void unspool_self_destroy(struct unspool_self *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->retired.count; i++)
        unspool_space_destroy(self->retired.items[i]);
    unspool_space_destroy(atomic_load(&self->current));
    if (self->walker_memory)
        munmap(self->walker_memory, self->slot_count * self->walker_size);
    free(self->retired.items);
    free(self->slots);
    free(self);
}

/* Takes a free slot and points it at the current space. A refresh either sees that pointer or has its own seen here. */
static bool try_slot(struct unspool_self *self, struct slot *slot, struct unspool_self_walk *walk)
{
    struct unspool_space *space = atomic_load(&self->current), *none = NULL;
    if (!atomic_compare_exchange_strong(&slot->space, &none, space))
        return false;
    for (struct unspool_space *latest; (latest = atomic_load(&self->current)) != space; space = latest)
        atomic_store(&slot->space, latest);
    if (!slot->walker)
        slot->walker = unspool_walker_create(self->walker_memory + (size_t)(slot - self->slots) * self->walker_size,
                                             self->walker_size);
    *walk = (struct unspool_self_walk){slot->walker, space, slot};
    return true;
}

/* A thread goes back to the slot whose cache it warmed, and takes another thread's only when there is no other. */
static struct slot *acquire(struct unspool_self *self, struct unspool_self_walk *walk)
{
    uintptr_t thread = (uintptr_t)pthread_self();
    size_t index = (size_t)(((uint64_t)hash_u64(thread) * self->slot_count) >> 32);
    for (size_t tries = 0; tries < 2 * self->slot_count; tries++) {
        struct slot *slot = &self->slots[index];
        uintptr_t last = atomic_load_explicit(&slot->last_thread, memory_order_relaxed);
        if ((last == thread || last == 0 || tries >= self->slot_count) && try_slot(self, slot, walk)) {
            atomic_store_explicit(&slot->last_thread, thread, memory_order_relaxed);
            return slot;
        }
        index = index + 1 < self->slot_count ? index + 1 : 0;
    }
    return NULL;
}

void unspool_self_finish(struct unspool_self_walk *walk)
{
    atomic_store_explicit(&((struct slot *)walk->reserved)->space, NULL, memory_order_release);
}

struct start {
    struct unspool_registers registers;
    struct unspool_walk_options options;
};

/* Without a context, the walk starts in the public function that made the capture, and steps out of it. */
static bool get_ready(struct unspool_self *self, const void *context, const struct host_capture *capture,
                      struct unspool_self_walk *walk, struct start *start)
{
    struct slot *slot = acquire(self, walk);
    if (!slot)
        return false;
    start->options =
        (struct unspool_walk_options){.rungs = self->rungs, .return_pc = !context, .skip_frames = !context};
    if (context)
        host_context_registers(&self->layout, context, &start->registers);
    else
        host_capture_registers(&self->layout, capture, &start->registers);
    if (self->reads_stacks_in_place)
        start->options.stack =
            own_stack_view(&slot->stack, self->main_stack_limit, (uintptr_t)start->registers.value[self->arch->sp]);
    return true;
}

static bool is_current(const struct unspool_self_walk *walk, const uint64_t *pcs, size_t count, struct range *checked)
{
    struct unloading_watch *watch = &((struct slot *)walk->reserved)->watch;
    return unloading_check(watch, walk->space, pcs, count, checked) &&
           (count == 0 || unspool_walk_end(walk->walker, NULL) != UNSPOOL_END_NO_METHOD ||
            unloading_check_dead_end(watch, walk->space, pcs[count - 1]));
}

/* A cursor cannot take a frame back, so the stack is walked once beforehand, to find what has been closed. */
__attribute__((noinline)) static bool rehearse(const struct unspool_self_walk *walk, const struct start *start)
{
    uint64_t pcs[REHEARSAL_FRAMES];
    struct range checked = {0};
    size_t count = unspool_backtrace(walk->walker, walk->space, &start->registers, &start->options, pcs, COUNT_OF(pcs));
    if (count < COUNT_OF(pcs))
        return is_current(walk, pcs, count, &checked);
    unspool_walk_begin(walk->walker, walk->space, &start->registers, &start->options);
    for (struct unspool_frame frame; unspool_walk_step(walk->walker, &frame);)
        if (!is_current(walk, &frame.pc, 1, &checked))
            return false;
    return true;
}

__attribute__((noinline)) bool unspool_self_begin(struct unspool_self *self, const void *context,
                                                  struct unspool_self_walk *walk)
{
    struct host_capture capture;
    struct start start;
    host_capture(&capture);
    if (!get_ready(self, context, &capture, walk, &start))
        return false;
    for (int attempt = 1; attempt < ATTEMPT_LIMIT && !rehearse(walk, &start); attempt++)
        continue;
    unspool_walk_begin(walk->walker, walk->space, &start.registers, &start.options);
    return true;
}

__attribute__((noinline)) size_t unspool_self_backtrace(struct unspool_self *self, const void *context, uint64_t *pcs,
                                                        size_t capacity)
{
    struct host_capture capture;
    struct unspool_self_walk walk;
    struct start start;
    host_capture(&capture);
    if (!get_ready(self, context, &capture, &walk, &start))
        return 0;
    size_t count;
    int attempt = 0;
    do
        count = unspool_backtrace(walk.walker, walk.space, &start.registers, &start.options, pcs, capacity);
    while (!is_current(&walk, pcs, count, &(struct range){0}) && ++attempt < ATTEMPT_LIMIT);
    unspool_self_finish(&walk);
    return count;
}
