#include "target/observe/capture.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/sorted.h"
#include "target/inspect.h"
#include "target/linux/ptrace.h"
#include "target/observe/parked.h"
#include "target/request.h"
#include "target/space.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_COPY_SIZE = 128 << 10, /* a stack on a heap does not end with its mapping */
    WHOLE_COPY_LIMIT = 256 << 20,
    STACK_LIMIT = 4, /* of one thread: its own, a signal's, a coroutine's */
    LAST_ROUND = 4,
    DISK_PAUSE_NS = 8 * NS_PER_MS, /* in each round, so that most disk reads finish before the last */
};

struct subject {
    struct thread_snapshot *snapshot;
    pid_t tid;
    char state; /* as /proc gave it */
    enum {
        SUBJECT_PENDING,
        SUBJECT_TAKEN,
        SUBJECT_DONE,
        SUBJECT_GONE,
    } progress;
    bool must_stop;
    bool was_stopped;
    bool has_all_registers; /* that a walk can use */
    struct wanted_stack {
        uint64_t sp;
        bool is_whole;
        uint64_t copy_start;
    } stacks[STACK_LIMIT];
    size_t stack_count;
};

struct sitting {
    struct capture *capture;
    struct process *process;
    const struct unspool_arch *arch;
    ARRAY(struct subject) subjects;
    bool is_last_round;
    bool is_map_old; /* a thread has run since it was read */
    bool is_overtaken;
};

bool capture_refuse(struct target *target, pid_t pid, pid_t tid, int error)
{
    AUTO_BUFFER struct buffer cause = {0};
    ptrace_explain_refusal(tid, error, &cause);
    return target_fail(target, "cannot attach to process %d: %s", pid, buffer_string(&cause));
}

static bool out_of_memory(const struct sitting *sitting)
{
    return target_fail(sitting->capture->target, "out of memory");
}

static bool be_overtaken(struct sitting *sitting)
{
    sitting->is_overtaken = true;
    return false;
}

/* The main stack may have grown since the map was read, so `sp` may lie just short of its mapping. */
static struct range stack_extent(const struct sitting *sitting, struct wanted_stack stack)
{
    const struct proc_maps *maps = &sitting->capture->view.maps;
    const struct unspool_arch *arch = sitting->arch;
    uint64_t limit = stack.is_whole ? WHOLE_COPY_LIMIT : FIRST_COPY_SIZE;
    size_t count = ARRAY_COUNT_UP_TO(&maps->mappings, stack.sp);
    const struct unspool_mapping *before = count ? &maps->mappings.items[count - 1] : NULL;
    if (arch->stack_grows_up)
        return (struct range){MAX(before ? before->start : 0, stack.sp - MIN(stack.sp, limit)), stack.sp + 1};
    if (before && stack.sp < before->end)
        return (struct range){MAX(before->start, stack.sp - MIN(stack.sp, arch->red_zone)),
                              MIN(before->end, stack.sp + limit)};
    uint64_t end = count < maps->mappings.count ? maps->mappings.items[count].end : stack.sp;
    return (struct range){stack.sp, MIN(end, stack.sp + limit)};
}

/* False when out of memory. */
static bool copy_stacks(const struct sitting *sitting, struct subject *subject, struct stack_copy *copies)
{
    const struct unspool_registers *registers = &subject->snapshot->registers;
    bool is_complete = true;
    subject->stacks[0].sp = registers->value[sitting->arch->sp];
    for (size_t i = 0; i < subject->stack_count; i++) {
        struct range extent = stack_extent(sitting, subject->stacks[i]);
        size_t size = (size_t)(extent.end - MIN(extent.start, extent.end));
        uint8_t *bytes = malloc(size + 1);
        size = bytes ? tracee_memory_read(&sitting->capture->view.memory, extent.start, bytes, size) : 0;
        copies[i] = (struct stack_copy){extent.start, size, bytes, (uint64_t)subject->tid};
        subject->stacks[i].copy_start = extent.start;
        is_complete &= bytes != NULL;
    }
    return is_complete;
}

/* `blocked` is NULL for a thread that is stopped. */
static bool take_stacks(struct sitting *sitting, struct subject *subject, const struct blocked_thread *blocked)
{
    struct stack_copy copies[STACK_LIMIT];
    bool ok = copy_stacks(sitting, subject, copies);
    bool is_still = !blocked || blocked_thread_is_still(subject->tid, blocked);
    for (size_t i = 0; i < subject->stack_count; i++)
        if (is_still)
            ok &= stack_copies_add(&sitting->capture->copies, copies[i]);
        else
            free(copies[i].bytes);
    if (is_still)
        subject->progress = SUBJECT_TAKEN;
    return ok || out_of_memory(sitting);
}

static bool is_parked(const struct sitting *sitting, const struct subject *subject, struct blocked_thread *blocked)
{
    const struct capture *capture = sitting->capture;
    enum parking parking = capture->stays_attached ? PARKED_NOT : parked_recall(subject->tid, sitting->arch, blocked);
    return parking == PARKED_WITH_TRACER || (parking == PARKED_ALONE && !capture->stops_all);
}

/* The thread stays pending if it runs, or if it needs more registers than are to be had here. */
static bool take_in_place(struct sitting *sitting, struct subject *subject)
{
    struct blocked_thread blocked;
    if (!blocked_thread_take(subject->tid, sitting->arch, &blocked) || !blocked.call.pc)
        return true;
    subject->has_all_registers = subject->must_stop;
    if (subject->must_stop && !is_parked(sitting, subject, &blocked))
        return true;
    subject->snapshot->registers = blocked.registers;
    return take_stacks(sitting, subject, &blocked);
}

static bool take_stopped(struct sitting *sitting, struct subject *subject, const struct stopped_thread *stopped)
{
    subject->was_stopped = subject->has_all_registers = stopped->is_stopped;
    if (stopped->is_stopped) {
        if (stopped->arch && stopped->arch != sitting->arch)
            return be_overtaken(sitting);
        subject->snapshot->registers = stopped->registers;
        struct wanted_stack stack = {.sp = stopped->registers.value[sitting->arch->sp], .is_whole = true};
        if (stopped->is_cut && !sitting->capture->stays_attached)
            parked_note(subject->tid, sitting->arch, &stopped->registers, stack_extent(sitting, stack));
        return take_stacks(sitting, subject, NULL);
    }
    subject->state = 'D';
    subject->must_stop = false;
    subject->snapshot->registers.known = 0;
    if (!take_in_place(sitting, subject))
        return false;
    if (subject->progress == SUBJECT_PENDING)
        subject->progress = proc_is_dead(subject->tid) ? SUBJECT_GONE : SUBJECT_DONE;
    return true;
}

#define FOR_EACH_SUBJECT(subject, sitting, wanted)                                                        \
    for (struct subject *subject = (sitting)->subjects.items, *end = subject + (sitting)->subjects.count; \
         subject < end; subject++)                                                                        \
        if (subject->progress == (wanted))

static bool stop_the_rest(struct sitting *sitting)
{
    struct capture *capture = sitting->capture;
    ARRAY(struct stopped_thread) threads = {0};
    bool ok = true;
    FOR_EACH_SUBJECT(subject, sitting, SUBJECT_PENDING)
    ok = ok && (ARRAY_ADD(&threads, (struct stopped_thread){.tid = subject->tid}) || out_of_memory(sitting));
    if (ok && threads.count) {
        ok = capture->stop(capture->target, threads.items, threads.count);
        const struct stopped_thread *next = threads.items;
        FOR_EACH_SUBJECT(subject, sitting, SUBJECT_PENDING)
        ok = ok && take_stopped(sitting, subject, next++);
        if (capture->let_go && !sitting->is_last_round)
            capture->let_go(capture->target);
        sitting->is_map_old = true;
    }
    free(threads.items);
    return ok;
}

static bool read_map(struct sitting *sitting)
{
    enum status status = process_view_update(&sitting->capture->view, sitting->process->space);
    sitting->is_map_old = false;
    if (status == STATUS_ABSENT)
        return be_overtaken(sitting);
    return status == STATUS_OK ||
           target_fail(sitting->capture->target, "cannot read the memory map of process %d: %s", sitting->process->pid,
                       status == STATUS_SYSTEM ? strerror(errno) : status_text(status));
}

/* A frame has been found outside the thread's copies, from `last`, the stack pointer of the one before. False if there
 * is no more to be had. */
static bool want_more(const struct sitting *sitting, struct subject *subject, uint64_t last, uint64_t sp)
{
    for (struct wanted_stack *stack = subject->stacks; stack < subject->stacks + subject->stack_count; stack++) {
        struct range whole = stack_extent(sitting, (struct wanted_stack){.sp = stack->sp, .is_whole = true});
        if (!stack->is_whole && range_holds(whole, last) && (range_holds(whole, sp) || sp == whole.end))
            return stack->is_whole = true;
    }
    uint8_t byte;
    if (!memory_read(&sitting->capture->copies.rest, sp, &byte, 1))
        return false;
    if (subject->stack_count < STACK_LIMIT)
        subject->stacks[subject->stack_count++] = (struct wanted_stack){.sp = sp};
    return true;
}

enum rehearsal {
    WALK_WHOLE,
    WALK_SHORT,
    WALK_LACKS_REGISTERS,
    WALK_LACKS_STACK,
};

static enum rehearsal rehearse(struct sitting *sitting, struct subject *subject, struct unspool_walker *walker)
{
    struct stack_copies *copies = &sitting->capture->copies;
    const struct stack_copy *copy = NULL;
    bool lacks_registers = true;
    uint64_t last = subject->stacks[0].sp;
    unspool_walk_begin(walker, sitting->process->space, &subject->snapshot->registers,
                       &sitting->capture->target->request->walk);
    struct unspool_frame frame;
    for (size_t depth = 1; unspool_walk_step(walker, &frame); depth++) {
        lacks_registers = blocked_walk_lacks_registers(sitting->arch, unspool_walk_registers(walker), depth);
        if (!frame.has_sp)
            continue;
        if (!copy || frame.sp - copy->start > copy->size)
            copy = stack_copies_find(copies, (uint64_t)subject->tid, frame.sp);
        if (!copy && depth > 1)
            return want_more(sitting, subject, last, frame.sp) ? WALK_LACKS_STACK : WALK_SHORT;
        last = frame.sp;
    }
    enum unspool_end end = unspool_walk_end(walker, NULL);
    return end == UNSPOOL_END_OUTERMOST || end == UNSPOOL_END_FRAME_LIMIT ? WALK_WHOLE
           : lacks_registers && !subject->has_all_registers               ? WALK_LACKS_REGISTERS
                                                                          : WALK_SHORT;
}

/* A thread in uninterruptible sleep would not stop, but it may soon wake. */
static bool judge_subject(struct sitting *sitting, struct subject *subject)
{
    struct unspool_walker *walker = shared_walker();
    if (!walker)
        return out_of_memory(sitting);
    bool is_held = subject->was_stopped && !sitting->capture->let_go;
    enum rehearsal result = is_held || sitting->is_last_round ? WALK_WHOLE : rehearse(sitting, subject, walker);
    if (result == WALK_SHORT && sitting->is_map_old) {
        /* A process that has exited meanwhile is walked with the map that it had. */
        if (!read_map(sitting) && !TAKE(sitting->is_overtaken, false))
            return false;
        result = rehearse(sitting, subject, walker);
    }
    subject->progress = result == WALK_WHOLE || result == WALK_SHORT ? SUBJECT_DONE : SUBJECT_PENDING;
    struct proc_thread now;
    if (result == WALK_LACKS_REGISTERS && subject->state == 'D' && proc_read_thread(subject->tid, &now))
        subject->state = now.state;
    subject->must_stop |= result == WALK_LACKS_REGISTERS && subject->state != 'D';
    for (size_t i = 0; subject->progress == SUBJECT_PENDING && i < subject->stack_count; i++)
        stack_copies_discard(&sitting->capture->copies, (uint64_t)subject->tid, subject->stacks[i].copy_start);
    return true;
}

/* A thread that blocks often is given a second chance to be found so. */
static bool take_round(struct sitting *sitting)
{
    struct capture *capture = sitting->capture;
    for (int chance = 0; chance < 2; chance++)
        FOR_EACH_SUBJECT(subject, sitting, SUBJECT_PENDING)
        {
            subject->was_stopped = false;
            bool may_lie = (!subject->must_stop || chance == 0) && (!sitting->is_last_round || subject->state == 'D');
            if (may_lie && !take_in_place(sitting, subject))
                return false;
        }
    if (!stop_the_rest(sitting))
        return false;
    if (process_memory_is_stale(capture->view.memory.fd))
        return be_overtaken(sitting);
    process_view_forget(&capture->view);
    bool is_held = !capture->let_go || sitting->is_last_round;
    if (!(stack_copies_settle(&capture->copies) || out_of_memory(sitting)) ||
        (is_held && sitting->is_map_old && !read_map(sitting)))
        return false;
    FOR_EACH_SUBJECT(subject, sitting, SUBJECT_TAKEN)
    if (!judge_subject(sitting, subject))
        return false;
    return true;
}

static bool take_rounds(struct sitting *sitting)
{
    for (int round = 0;; round++) {
        sitting->is_last_round = round == LAST_ROUND;
        if (!take_round(sitting))
            return false;
        bool is_pending = false, awaits_disk = false;
        FOR_EACH_SUBJECT(subject, sitting, SUBJECT_PENDING)
        {
            is_pending = true;
            awaits_disk |= subject->state == 'D';
        }
        if (!is_pending)
            return true;
        if (awaits_disk)
            nanosleep(&(struct timespec){.tv_nsec = DISK_PAUSE_NS}, NULL);
    }
}

/* One that job control has stopped has no call left to cut. */
static bool add_subject(struct sitting *sitting, pid_t tid)
{
    static const struct finished_walk no_stack = {.end = UNSPOOL_END_NO_METHOD, .end_detail = "it has no user stack"};
    struct proc_thread thread;
    if (!proc_read_thread(tid, &thread))
        return errno != ENOMEM || out_of_memory(sitting);
    if (thread.state == 'Z' || thread.state == 'X')
        return true;
    struct thread_snapshot *snapshot = process_add_snapshot(sitting->process, (uint64_t)tid);
    if (!snapshot)
        return false;
    snprintf(snapshot->name, sizeof snapshot->name, "%s", thread.name);
    if (thread.is_kernel_worker) {
        snprintf(snapshot->note, sizeof snapshot->note,
                 "the kernel runs this thread for the program, as for io_uring, so it has no user stack");
        snapshot->walked = &no_stack;
    }
    struct subject subject = {.snapshot = snapshot,
                              .tid = tid,
                              .state = thread.state,
                              .progress = thread.is_kernel_worker ? SUBJECT_DONE : SUBJECT_PENDING,
                              .must_stop = (sitting->capture->stops_all && thread.state != 'D') ||
                                           thread.state == 'T' || thread.state == 't',
                              .stack_count = 1};
    return ARRAY_ADD(&sitting->subjects, subject) || out_of_memory(sitting);
}

static bool add_subjects(struct sitting *sitting, pid_t only_tid)
{
    if (only_tid)
        return add_subject(sitting, only_tid);
    pid_array tids = {0};
    bool ok = proc_list_threads(sitting->process->pid, &tids) ||
              (errno == ENOMEM ? out_of_memory(sitting) : be_overtaken(sitting));
    for (size_t i = 0; ok && i < tids.count; i++)
        ok = add_subject(sitting, tids.items[i]);
    free(tids.items);
    return ok;
}

static bool open_space(struct sitting *sitting, pid_t tid)
{
    struct capture *capture = sitting->capture;
    struct target *target = capture->target;
    process_drop_space(sitting->process);
    process_view_close(&capture->view);
    if (!process_view_open(&capture->view, tid))
        return errno == ENOENT || errno == ESRCH ? be_overtaken(sitting)
                                                 : capture_refuse(target, sitting->process->pid, tid, errno);
    const struct unspool_arch *arch = process_arch(tid);
    if (!arch)
        return process_memory_is_stale(capture->view.memory.fd) || proc_is_dead(tid)
                   ? be_overtaken(sitting)
                   : target_fail(target, "process %d is for a CPU that this build does not know",
                                 sitting->process->pid);
    capture->view.sysroot = target->request->sysroot;
    struct unspool_accessors accessors = process_view_accessors(&capture->view);
    capture->copies.rest = TAKE(accessors.memory, ((struct unspool_memory){stack_copies_read, &capture->copies}));
    return process_create_space(sitting->process, arch, &accessors, UNSPOOL_SPACE_ALL_MAPPED);
}

static bool prepare(struct sitting *sitting, pid_t pid, pid_t only_tid)
{
    struct capture *capture = sitting->capture;
    struct process *process = sitting->process;
    pid_t tid = only_tid ? only_tid : proc_live_thread(pid);
    bool is_same = process->space && process->pid == pid && !process_memory_is_stale(capture->view.memory.fd);
    process->pid = pid;
    process_remove_threads(process);
    stack_copies_free(&capture->copies);
    if (!tid)
        return be_overtaken(sitting);
    if (is_same)
        unspool_space_refresh_generated(process->space);
    else if (!open_space(sitting, tid))
        return false;
    capture->view.memory.tid = tid;
    sitting->arch = process->cpu.arch;
    return read_map(sitting);
}

static bool conclude(struct sitting *sitting)
{
    FOR_EACH_SUBJECT(subject, sitting, SUBJECT_DONE)
    if (subject->state == 'D' && !subject->was_stopped && !subject->snapshot->note[0])
        snprintf(subject->snapshot->note, sizeof subject->snapshot->note,
                 "it is in uninterruptible sleep, so few of its registers are known");
    FOR_EACH_SUBJECT(subject, sitting, SUBJECT_GONE)
    process_remove_thread(map_get(&sitting->capture->target->threads, (uint64_t)subject->tid));
    return sitting->process->threads || be_overtaken(sitting);
}

enum capture_result capture_process(struct capture *capture, pid_t pid, pid_t only_tid)
{
    struct sitting sitting = {.capture = capture, .process = capture->target->processes};
    bool ok = prepare(&sitting, pid, only_tid) && add_subjects(&sitting, only_tid) && take_rounds(&sitting) &&
              conclude(&sitting);
    free(sitting.subjects.items);
    if (ok)
        capture->target->state = TARGET_STOPPED;
    return ok ? CAPTURE_TAKEN : sitting.is_overtaken ? CAPTURE_OVERTAKEN : CAPTURE_FAILED;
}

void capture_init(struct capture *capture, struct target *target,
                  bool (*stop)(struct target *, struct stopped_thread *, size_t), void (*let_go)(struct target *))
{
    *capture = (struct capture){.target = target, .stop = stop, .let_go = let_go, .view.memory.fd = -1};
}

void capture_free(struct capture *capture)
{
    process_view_close(&capture->view);
    stack_copies_free(&capture->copies);
}
