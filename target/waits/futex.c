/* An owner is named only where the kernel's own protocol has one, or where the memory has the whole shape of a C
 * library's lock and the thread's innermost frames do not say that it is something else. */
#include "target/waits/futex.h"

#include "base/path.h"
#include "target/inspect.h"
#include "target/space.h"
#include "target/waits/identity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unspool/names.h>

enum {
    OPERATION_MASK = 0x7f,
    OPERATION_WAIT = 0,
    OPERATION_LOCK_PI = 6,
    OPERATION_WAIT_BITSET = 9,
    OPERATION_WAIT_REQUEUE_PI = 11,
    OPERATION_LOCK_PI2 = 13,
    OWNER_MASK = 0x3fffffff,
    WAITERS_SHIFT = 31,
    FRAMES_OF_A_WAIT = 6,
    WORD_SIZE = 4,
    CONDITION_SIZE = 48,
};

/* What the innermost frames say. */
enum claim {
    CLAIM_NONE, /* they have no names */
    CLAIM_FOREIGN,
    CLAIM_MUTEX,
    CLAIM_RWLOCK,
    CLAIM_CONDITION,
    CLAIM_JOIN,
    CLAIM_SEMAPHORE,
    CLAIM_BARRIER,
};

static const char *const kinds[] = {"futex", "futex", "mutex", "rwlock", "condition", "join", "semaphore", "barrier"};

struct futex {
    struct wait_reader *reader;
    uint64_t address;
    uint32_t expected;
    bool inherits_priority;
    enum claim claim;
};

/* What a shape was found to be. */
struct object {
    enum claim kind;
    int first_word; /* from the futex */
    uint32_t owner; /* 0 if it records none */
};

static enum claim claim_of_name(const char *name)
{
    static const struct {
        const char *prefix;
        enum claim claim;
    } prefixes[] = {
        {"pthread_mutex_", CLAIM_MUTEX},   {"mtx_", CLAIM_MUTEX},
        {"pthread_rwlock_", CLAIM_RWLOCK}, {"pthread_cond_", CLAIM_CONDITION},
        {"cnd_", CLAIM_CONDITION},         {"pthread_join", CLAIM_JOIN},
        {"pthread_clockjoin", CLAIM_JOIN}, {"pthread_timedjoin", CLAIM_JOIN},
        {"thrd_join", CLAIM_JOIN},         {"sem_", CLAIM_SEMAPHORE},
        {"new_sem_", CLAIM_SEMAPHORE},     {"pthread_barrier_", CLAIM_BARRIER},
    };
    name += strspn(name, "_");
    name += strncmp(name, "GI_", strlen("GI_")) == 0 ? strspn(name, "GI_") : 0;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i].prefix, strlen(prefixes[i].prefix)) == 0)
            return prefixes[i].claim;
    return CLAIM_FOREIGN;
}

static const char *path_of(struct unspool_module *module)
{
    struct unspool_module_info info = {0};
    if (module)
        unspool_module_describe(module, &info);
    return info.path ? info.path : "";
}

static bool is_c_library(struct unspool_module *module)
{
    static const char *const prefixes[] = {"libc.", "libc-", "libpthread", "ld-musl"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(path_base_name(path_of(module)), prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* In a static program, any code may. */
static bool may_be_c_library(struct unspool_space *space, struct unspool_module *module)
{
    if (is_c_library(module))
        return true;
    struct unspool_module *other;
    for (size_t i = 0; (other = unspool_space_module(space, i)); i++)
        if (is_c_library(other))
            return false;
    return module;
}

/* i386 makes its calls from the vDSO. Other runtimes make theirs through `syscall`. */
static enum claim read_claim(struct unspool_space *space, const struct thread_snapshot *snapshot)
{
    struct unspool_walker *walker = shared_walker();
    if (!walker)
        return CLAIM_FOREIGN;
    unspool_walk_begin(walker, space, &snapshot->registers,
                       &(struct unspool_walk_options){.max_frames = FRAMES_OF_A_WAIT});
    const struct unspool_module *library = NULL;
    bool has_unnamed = false;
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame);) {
        struct unspool_module *module = unspool_space_module_at(space, frame.lookup_pc);
        struct unspool_symbol symbol;
        bool is_named = unspool_space_symbol(space, frame.lookup_pc, &symbol) == UNSPOOL_OK;
        if (!library && strcmp(path_of(module), "[vdso]") == 0)
            continue;
        if (library ? module != library
                    : !may_be_c_library(space, module) || (is_named && strcmp(symbol.name, "syscall") == 0))
            break;
        library = module;
        has_unnamed |= !is_named;
        if (is_named && claim_of_name(symbol.name) != CLAIM_FOREIGN)
            return claim_of_name(symbol.name);
    }
    return has_unnamed ? CLAIM_NONE : CLAIM_FOREIGN;
}

/* All ones if it cannot be read, which fits no shape. */
static uint32_t word(const struct futex *futex, int index)
{
    struct process *process = futex->reader->process;
    struct unspool_memory memory = process_memory(process);
    uint64_t value, address = futex->address + (uint64_t)((int64_t)index * WORD_SIZE);
    return memory_read_integer(&memory, process->cpu.arch, address, WORD_SIZE, &value) ? (uint32_t)value : UINT32_MAX;
}

static bool is_wide(const struct futex *futex)
{
    return futex->reader->process->cpu.arch->address_size == 8;
}

/* lock, count, owner, and then users and kind; 32-bit CPUs have the kind first, and PA-RISC its users further on. */
static bool is_glibc_mutex(const struct futex *futex, struct object *object)
{
    enum {
        RECURSIVE = 1,
        TYPE_MASK = 3,
        ROBUST = 16,
        INHERITS = 32,
        PROTECTS = 64,
        OTHER_FLAGS = 128 | 256 | 512, /* shared, and two for elision */
        CEILING_SHIFT = 19,
    };
    uint32_t kind = word(futex, is_wide(futex) ? 4 : 3), lock = word(futex, 0), count = word(futex, 1);
    bool has_users = is_wide(futex) ? word(futex, 3) : word(futex, 4) || word(futex, 8);
    bool holds_owner = kind & (ROBUST | INHERITS);
    *object = (struct object){CLAIM_MUTEX, 0, holds_owner ? lock & OWNER_MASK : word(futex, 2)};
    uint32_t state = kind & PROTECTS ? (uint32_t)zero_extend(futex->expected, CEILING_SHIFT) : futex->expected;
    return !(kind & ~(uint32_t)(TYPE_MASK | ROBUST | INHERITS | PROTECTS | OTHER_FLAGS)) && has_users &&
           !(kind & INHERITS) == !futex->inherits_priority && object->owner &&
           (holds_owner ? lock >> WAITERS_SHIFT && word(futex, 2) == object->owner
                        : state == 2 && lock && (count == 0 || (kind & TYPE_MASK) == RECURSIVE || kind & PROTECTS));
}

/* type, lock, waiters. One of the plain type holds EBUSY in place of its owner. */
static bool is_musl_mutex(const struct futex *futex, struct object *object)
{
    enum {
        KEEPS_OWNER = 15,
        INHERITS = 8,
        SHARED = 128,
        BUSY = 16,
    };
    uint32_t type = word(futex, -1), lock = word(futex, 0);
    *object = (struct object){CLAIM_MUTEX, -1, type & KEEPS_OWNER ? lock & OWNER_MASK : 0};
    return !(type & ~(uint32_t)(KEEPS_OWNER | SHARED)) && lock >> WAITERS_SHIFT &&
           (futex->inherits_priority ? type & INHERITS
                                     : word(futex, 1) && (object->owner || (lock & OWNER_MASK) == BUSY));
}

/* readers, writers, the phase's futex, the writers' futex, two zeros, and the writer. Readers are not recorded. */
static bool is_glibc_rwlock(const struct futex *futex, struct object *object)
{
    enum {
        WRITE_PHASE = 1,
        WRITE_LOCKED = 2,
        HAS_WAITERS = 2,
    };
    for (int first = -3; first <= -2; first++) {
        uint32_t readers = word(futex, first);
        *object = (struct object){CLAIM_RWLOCK, first,
                                  readers & WRITE_PHASE ? word(futex, first + (is_wide(futex) ? 6 : 7)) : 0};
        if (readers & WRITE_LOCKED && (word(futex, first + 2) & ~(uint32_t)HAS_WAITERS) == (readers & WRITE_PHASE) &&
            (word(futex, first + 3) | HAS_WAITERS) == 3 && word(futex, 0) & HAS_WAITERS && !word(futex, first + 4) &&
            !word(futex, first + 5))
            return true;
    }
    return false;
}

/* The word that the kernel clears when the thread has gone. */
static bool is_glibc_join(const struct futex *futex, struct object *object)
{
    *object = (struct object){CLAIM_JOIN, 0, futex->expected};
    return word(futex, 0) == futex->expected && wait_thread_id(futex->reader, object->owner) &&
           (futex->expected > 2 || !wait_thread_id(futex->reader, word(futex, -2)));
}

/* The thread's id, its errno, and its state, which is 2 while it can be joined. */
static bool is_musl_join(const struct futex *futex, struct object *object)
{
    *object = (struct object){CLAIM_JOIN, 0, word(futex, -2)};
    return futex->expected == 2 && word(futex, 0) == 2 && wait_thread_id(futex->reader, object->owner);
}

/* A condition's wait ends by taking its mutex. */
static bool find_object(const struct futex *futex, struct object *object)
{
    static bool (*const shapes[])(const struct futex *, struct object *) = {
        is_glibc_mutex, is_musl_mutex, is_glibc_rwlock, is_glibc_join, is_musl_join};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        if (!shapes[i](futex, object) || (futex->inherits_priority && object->kind != CLAIM_MUTEX))
            continue;
        bool is_unopposed =
            futex->claim == CLAIM_NONE || (futex->claim == CLAIM_CONDITION && object->kind == CLAIM_MUTEX);
        if (futex->claim == object->kind || futex->inherits_priority ||
            (is_unopposed && (!object->owner || wait_thread_id(futex->reader, object->owner))))
            return true;
    }
    *object = (struct object){CLAIM_MUTEX, 0, word(futex, 0) & OWNER_MASK};
    return futex->inherits_priority && word(futex, 0) != UINT32_MAX;
}

/* Where its futex lies in a condition or a semaphore depends on the library's version and on the byte order. */
static bool starts_variable(enum claim kind, uint64_t offset)
{
    return kind == CLAIM_CONDITION ? offset >= CONDITION_SIZE - 4 * WORD_SIZE && offset < CONDITION_SIZE
                                   : kind == CLAIM_SEMAPHORE && offset == WORD_SIZE;
}

static void take_owner(struct wait_reader *reader, struct thread_snapshot *snapshot, uint32_t owner)
{
    struct thread_wait *wait = &snapshot->condition.waits;
    wait->owner = wait_thread_id(reader, owner);
    if (!owner || wait->owner || owner >= OWNER_MASK)
        return;
    wait->owner = wait_ids_are_ours(reader) ? owner : 0;
    if (!snapshot->note[0])
        snprintf(snapshot->note, sizeof snapshot->note,
                 "the lock's owner, thread %" PRIu32 ", has exited or is in another process", owner);
}

bool wait_read_futex(struct wait_reader *reader, struct thread_snapshot *snapshot, const uint64_t *arguments)
{
    struct thread_wait *wait = &snapshot->condition.waits;
    unsigned operation = arguments[1] & OPERATION_MASK;
    struct futex futex = {reader, arguments[0], (uint32_t)arguments[2],
                          operation == OPERATION_LOCK_PI || operation == OPERATION_LOCK_PI2, CLAIM_NONE};
    if (!futex.inherits_priority && operation != OPERATION_WAIT && operation != OPERATION_WAIT_BITSET &&
        operation != OPERATION_WAIT_REQUEUE_PI)
        return false;
    futex.claim = read_claim(reader->process->space, snapshot);
    struct object object;
    bool is_found = find_object(&futex, &object);
    if (!is_found)
        object = (struct object){futex.claim, 0, 0};
    snprintf(wait->kind, sizeof wait->kind, "%s", kinds[object.kind]);
    take_owner(reader, snapshot, object.owner);
    if (object.kind == CLAIM_JOIN || futex.address == arch_wrap(reader->process->cpu.arch, UINT64_MAX))
        return true;
    wait_name_object(reader, wait, futex.address + (uint64_t)((int64_t)object.first_word * WORD_SIZE));
    if (wait->name[0] && starts_variable(object.kind, wait->address - reader->named.start))
        wait_name_object(reader, wait, reader->named.start);
    return true;
}
