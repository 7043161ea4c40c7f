#include "target/observe/capture.h"

#include "arch/linux_calls.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "target/inspect.h"
#include "target/linux/ptrace.h"
#include "target/observe/condition.h"
#include "target/observe/parked.h"
#include "target/request.h"
#include "target/space.h"

#include <stdio.h>
#include <string.h>

enum {
    LAST_ROUND = 4,
    SMALLEST_BATCH = 64,
    BATCH_LIMIT = 16,              /* a process's CPU time is a sum over its threads */
    DISK_PAUSE_NS = 8 * NS_PER_MS, /* in each round, so that most disk reads finish before the last */
};

struct sitting {
    struct capture *capture;
    struct process *process;
    struct setting setting;
    ARRAY(struct subject) subjects;
    ARRAY(struct subject *) wanted; /* those that are being stopped */
    bool lacks_memory;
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

static struct subject *next_subject(const struct sitting *sitting, struct subject *after, unsigned progress)
{
    size_t index = after ? (size_t)(after - sitting->subjects.items) + 1 : 0;
    while (index < sitting->subjects.count && sitting->subjects.items[index].progress != progress)
        index++;
    return index < sitting->subjects.count ? &sitting->subjects.items[index] : NULL;
}

/* Keeps the copies of a thread, or has it taken again. One in uninterruptible sleep would not stop, but may soon wake.
 */
static bool judge(struct sitting *sitting, struct subject *subject)
{
    struct unspool_walker *walker = shared_walker();
    if (!walker)
        return out_of_memory(sitting);
    bool is_final = sitting->is_last_round || (subject->was_stopped && !sitting->capture->let_go);
    enum rehearsal result = is_final ? WALK_WHOLE : subject_rehearse(subject, &sitting->setting, walker);
    if (result == WALK_SHORT && sitting->is_map_old) {
        /* A process that has exited meanwhile is walked with the map that it had. */
        if (!read_map(sitting) && !TAKE(sitting->is_overtaken, false))
            return false;
        result = subject_rehearse(subject, &sitting->setting, walker);
    }
    if (result == WALK_WHOLE || result == WALK_SHORT)
        return subject_keep_copies(subject, &sitting->capture->copies) || out_of_memory(sitting);
    struct proc_thread now;
    if (subject->state == 'D' && proc_read_thread(subject->tid, &now))
        subject->state = now.state;
    subject->must_stop |= result == WALK_LACKS_REGISTERS && subject->state != 'D';
    subject_drop_copies(subject);
    return true;
}

static bool is_parked(const struct sitting *sitting, const struct subject *subject, struct blocked_thread *blocked)
{
    const struct capture *capture = sitting->capture;
    enum parking parking =
        capture->stays_attached ? PARKED_NOT : parked_recall(subject->tid, sitting->setting.arch, blocked);
    return parking == PARKED_WITH_TRACER || (parking != PARKED_NOT && !capture->stops_all) ||
           (parking == PARKED_WHOLE && !capture->target->request->is_interactive);
}

static void look_in_place(const struct sitting *sitting, struct subject *subject, struct blocked_thread *blocked)
{
    subject->is_blocked = blocked_thread_take(subject->tid, sitting->setting.arch, blocked) && blocked->call.pc;
    subject->call = blocked->call;
    subject->was_stopped = false;
    subject->has_all_registers = subject->must_stop;
}

/* The thread stays pending if it runs, or if it needs more registers than are to be had here. */
static bool copy_in_place(struct sitting *sitting, struct subject *subject)
{
    AUTO_CLOSE int schedule = proc_open_schedule(subject->tid);
    struct blocked_thread blocked;
    subject->turns = proc_count_turns(subject->tid, schedule);
    look_in_place(sitting, subject, &blocked);
    if (!subject->is_blocked || !subject->turns || (subject->must_stop && !is_parked(sitting, subject, &blocked)))
        return true;
    subject->snapshot->registers = blocked.registers;
    if (!subject_copy(subject, &sitting->setting))
        return out_of_memory(sitting);
    if (proc_count_turns(subject->tid, schedule) != subject->turns) {
        subject_drop_copies(subject);
        subject->is_blocked = false;
    }
    return true;
}

static bool is_to_be_stopped(const struct subject *subject)
{
    return subject->progress == SUBJECT_PENDING && (subject->state != 'D' || !subject->is_blocked);
}

static bool is_copyable(const struct sitting *sitting, const struct stopped_thread *stopped)
{
    return stopped->is_stopped && stopped->arch == sitting->setting.arch;
}

/* The kernel makes a terminal's read again by itself, but begins its VTIME afresh. */
static bool must_not_be_woken_again(const struct sitting *sitting, const struct subject *subject,
                                    const struct stopped_thread *stopped)
{
    bool reads = subject->is_blocked && subject->call.in_call &&
                 (int64_t)subject->call.number == linux_call_number(sitting->setting.arch, CALL_READ);
    return !sitting->capture->stays_attached && (stopped->is_cut || reads);
}

static void copy_held(void *context, const struct stopped_thread *threads)
{
    struct sitting *sitting = context;
    const struct setting *setting = &sitting->setting;
    for (size_t i = 0; i < sitting->wanted.count; i++) {
        struct subject *subject = sitting->wanted.items[i];
        if (!is_copyable(sitting, &threads[i]))
            continue;
        subject->snapshot->registers = threads[i].registers;
        if (must_not_be_woken_again(sitting, subject, &threads[i]))
            parked_note(subject->tid, setting->arch, &threads[i].registers,
                        setting_stack_at(setting, threads[i].registers.value[setting->arch->sp]),
                        sitting->capture->stops_all);
        sitting->lacks_memory |= !subject_copy(subject, setting);
    }
}

static bool carry_copies(void *context, const struct stopped_thread *threads, struct courier courier)
{
    struct sitting *sitting = context;
    for (size_t i = 0; i < sitting->wanted.count; i++)
        if (is_copyable(sitting, &threads[i]) && !subject_carry_copies(sitting->wanted.items[i], courier))
            return false;
    return courier_carry(courier, &sitting->lacks_memory, sizeof sitting->lacks_memory);
}

static bool take_stopped(struct sitting *sitting, struct subject *subject, const struct stopped_thread *stopped)
{
    if (!stopped->is_stopped) {
        subject->state = 'D';
        subject->must_stop = false;
        subject->snapshot->registers.known = 0;
        bool ok = copy_in_place(sitting, subject);
        if (subject->progress == SUBJECT_PENDING)
            subject->progress = proc_is_dead(subject->tid) ? SUBJECT_GONE : SUBJECT_DONE;
        return ok;
    }
    subject->was_stopped = subject->has_all_registers = true;
    subject->snapshot->registers = stopped->registers;
    return is_copyable(sitting, stopped) || be_overtaken(sitting);
}

static bool stop_the_rest(struct sitting *sitting)
{
    struct capture *capture = sitting->capture;
    ARRAY(struct stopped_thread) threads = {0};
    bool ok = true, is_brief = capture->let_go && !sitting->is_last_round;
    sitting->wanted.count = 0;
    for (struct subject *subject = NULL; ok && (subject = next_subject(sitting, subject, SUBJECT_PENDING));)
        if (is_to_be_stopped(subject))
            ok = (ARRAY_ADD(&threads, (struct stopped_thread){.tid = subject->tid}) &&
                  ARRAY_ADD(&sitting->wanted, subject)) ||
                 out_of_memory(sitting);
    if (ok && threads.count) {
        const struct errand errand = {copy_held, carry_copies, sitting};
        capture->errand = is_brief ? &errand : NULL;
        ok = capture->stop(capture->target, threads.items, threads.count);
        capture->errand = NULL;
        if (ok && !is_brief)
            copy_held(sitting, threads.items);
        ok = ok && (!sitting->lacks_memory || out_of_memory(sitting));
        for (size_t i = 0; ok && i < threads.count; i++)
            ok = take_stopped(sitting, sitting->wanted.items[i], &threads.items[i]);
        if (is_brief)
            capture->let_go(capture->target);
        sitting->is_map_old = true;
    }
    free(threads.items);
    return ok;
}

/* Each pass may show that a thread wants more of its stacks or registers, or find one blocked that was running. */
static bool take_blocked(struct sitting *sitting)
{
    for (int pass = 0; pass < SUBJECT_STACK_LIMIT; pass++) {
        for (struct subject *subject = NULL; (subject = next_subject(sitting, subject, SUBJECT_PENDING));) {
            bool is_hopeless = subject->must_stop && subject->has_all_registers;
            if ((pass && is_hopeless) || (sitting->is_last_round && subject->state != 'D'))
                continue;
            if (!copy_in_place(sitting, subject) || (subject->progress == SUBJECT_COPIED && !judge(sitting, subject)))
                return false;
        }
    }
    return true;
}

static bool take_round(struct sitting *sitting)
{
    struct capture *capture = sitting->capture;
    if (!take_blocked(sitting) || !stop_the_rest(sitting))
        return false;
    if (process_memory_is_stale(capture->view.memory.fd))
        return be_overtaken(sitting);
    process_view_forget(&capture->view);
    if ((!capture->let_go || sitting->is_last_round) && sitting->is_map_old && !read_map(sitting))
        return false;
    for (struct subject *subject = NULL; (subject = next_subject(sitting, subject, SUBJECT_COPIED));)
        if (!judge(sitting, subject))
            return false;
    return true;
}

static bool take_rounds(struct sitting *sitting)
{
    for (int round = 0; round <= LAST_ROUND && next_subject(sitting, NULL, SUBJECT_PENDING); round++) {
        if (round && next_subject(sitting, NULL, SUBJECT_PENDING)->state == 'D')
            nanosleep(&(struct timespec){.tv_nsec = DISK_PAUSE_NS}, NULL);
        sitting->is_last_round = round == LAST_ROUND;
        if (!take_round(sitting))
            return false;
    }
    return stack_copies_settle(&sitting->capture->copies) || out_of_memory(sitting);
}

/* One that job control has stopped has no call left to cut. */
static void describe(const struct sitting *sitting, struct subject *subject)
{
    static const struct finished_walk no_stack = {.end = UNSPOOL_END_NO_METHOD, .end_detail = "it has no user stack"};
    struct thread_snapshot *snapshot = subject->snapshot;
    struct proc_thread thread = {.state = 'X'};
    (void)!proc_read_thread(subject->tid, &thread);
    memcpy(snapshot->name, thread.name, MIN(sizeof snapshot->name, sizeof thread.name));
    subject->state = thread.state;
    subject->must_stop =
        (sitting->capture->stops_all && thread.state != 'D') || thread.state == 'T' || thread.state == 't';
    if (thread.state != 'S' || thread.is_kernel_worker)
        subject_drop_copies(subject);
    if (thread.state == 'Z' || thread.state == 'X') {
        subject->progress = SUBJECT_GONE;
    } else if (thread.is_kernel_worker) {
        snprintf(snapshot->note, sizeof snapshot->note,
                 "the kernel runs this thread for the program, as for io_uring, so it has no user stack");
        snapshot->walked = &no_stack;
        subject->is_blocked = false;
        subject->progress = SUBJECT_DONE;
    }
}

/* Threads that are asleep after their stacks were copied have not moved, if their process has used no CPU time. That
 * spares a file for each. `time` is from before, and becomes 0 once the process is seen not to be idle. */
static bool meet_batch(struct sitting *sitting, struct subject *first, struct subject *end, uint64_t *time)
{
    for (struct subject *subject = first; subject < end; subject++) {
        struct blocked_thread blocked;
        if (*time)
            look_in_place(sitting, subject, &blocked);
        if (*time && subject->is_blocked) {
            subject->snapshot->registers = blocked.registers;
            if (!subject_copy(subject, &sitting->setting))
                return out_of_memory(sitting);
        }
        describe(sitting, subject);
        *time = subject->state == 'R' ? 0 : *time;
    }
    *time = *time && proc_cpu_time(sitting->process->pid) == *time ? *time : 0;
    for (struct subject *subject = first; subject < end; subject++) {
        if (subject->progress == SUBJECT_COPIED && !*time)
            subject_drop_copies(subject);
        if (subject->progress == SUBJECT_COPIED && !judge(sitting, subject))
            return false;
    }
    return true;
}

static bool meet_subjects(struct sitting *sitting)
{
    struct subject *subjects = sitting->subjects.items;
    size_t count = sitting->subjects.count, size = MAX(count / BATCH_LIMIT, (size_t)SMALLEST_BATCH);
    uint64_t time = sitting->capture->stops_all ? 0 : proc_cpu_time(sitting->process->pid);
    for (size_t done = 0; done < count; done += size)
        if (!meet_batch(sitting, subjects + done, subjects + MIN(done + size, count), &time))
            return false;
    return true;
}

static bool add_subject(struct sitting *sitting, pid_t tid)
{
    struct subject subject = {process_add_snapshot(sitting->process, (uint64_t)tid), tid, .stack_count = 1};
    return subject.snapshot && (ARRAY_ADD(&sitting->subjects, subject) || out_of_memory(sitting));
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
                   : target_fail(target, "process %d is for %s, which unspool cannot unwind", sitting->process->pid,
                                 process_cpu(tid).machine ? cpu_name(process_cpu(tid)).text : "an unknown CPU");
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
    sitting->setting = (struct setting){process->cpu.arch, process->space, &capture->view, capture->copies.rest,
                                        capture->target->request->walk};
    proc_focus_on(pid);
    return read_map(sitting);
}

static bool conclude(struct sitting *sitting)
{
    for (struct subject *subject = NULL; (subject = next_subject(sitting, subject, SUBJECT_GONE));)
        process_remove_thread(
            map_get(&sitting->capture->target->threads, (uint64_t)TAKE(subject->snapshot, NULL)->tid));
    if (!sitting->process->threads)
        return be_overtaken(sitting);
    bool are_held = !sitting->capture->let_go || sitting->is_last_round;
    subjects_read_conditions(sitting->process, &sitting->capture->view, sitting->subjects.items,
                             sitting->subjects.count, are_held);
    return true;
}

enum capture_result capture_process(struct capture *capture, pid_t pid, pid_t only_tid)
{
    struct sitting sitting = {.capture = capture, .process = capture->target->processes};
    bool ok = prepare(&sitting, pid, only_tid) && add_subjects(&sitting, only_tid) && meet_subjects(&sitting) &&
              take_rounds(&sitting) && conclude(&sitting);
    for (struct subject *subject = NULL; (subject = next_subject(&sitting, subject, SUBJECT_COPIED));)
        subject_drop_copies(subject);
    free(sitting.subjects.items);
    free(sitting.wanted.items);
    proc_focus_on(0);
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
