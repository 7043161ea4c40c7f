/* The ptrace target as the rest of the program sees it. */
#include "target/ops.h"

#include "target/debug/attach.h"
#include "target/debug/breakpoints.h"
#include "target/debug/leave.h"
#include "target/debug/process.h"
#include "target/debug/resume.h"
#include "target/debug/schedule.h"
#include "target/debug/space.h"
#include "target/debug/start.h"
#include "target/debug/stops.h"
#include "target/debug/traced.h"
#include "target/debug/tracer.h"
#include "target/debug/write.h"
#include "target/linux/siginfo.h"

static size_t read_memory(struct process *process, uint64_t address, void *bytes, size_t size)
{
    return trap_table_read(traps_through(process), address, bytes, size);
}

static bool read_register(struct thread *thread, const struct register_info *info, void *bytes)
{
    return regcache_read(registers_of(thread), info, bytes);
}

static bool read_registers(struct thread *thread, struct unspool_registers *registers)
{
    return regcache_get_all(registers_of(thread), registers);
}

static bool read_thread_pointer(struct thread *thread, uint64_t *pointer)
{
    return host_thread_pointer(registers_of(thread), pointer);
}

static void read_thread_name(const struct thread *thread, char name[THREAD_NAME_SIZE])
{
    proc_thread_name(thread->process->pid, lwp(thread), name);
}

static bool read_siginfo(const struct thread *thread, struct buffer *out)
{
    siginfo_t info;
    if (!ptrace_get_siginfo(lwp(thread), &info))
        return false;
    info = siginfo_convert(&info, sizeof(long), thread->process->cpu.arch->address_size);
    buffer_add(out, &info, sizeof info);
    return !out->failed;
}

static bool read_auxv(const struct process *process, struct buffer *out)
{
    return proc_read(process_live_tid(process), "auxv", out);
}

static bool read_program_path(const struct process *process, struct buffer *out)
{
    /* A file that has been replaced keeps its " (deleted)", so that nobody takes the new one for it. */
    return proc_read_link(process_live_tid(process), "exe", out);
}

static const struct run_ops run_ops = {
    .resume = thread_resume,
    .run_on = process_run_on,
    .request_stop = thread_request_stop,
    .interrupt = target_interrupt,
    .reconcile = target_reconcile,
    .take_stop = target_take_stop,
    .expects_stop = target_expects_stop,
    .repeat_stops = target_repeat_stops,
    .resume_bystanders = target_resume_bystanders,
    .pause = target_pause,
    .unpause = target_unpause,
    .stay = target_stay,
    .detach = process_detach,
    .forget_ended = target_forget_ended,
    .kill = process_kill,
    .abandon = target_abandon,
};

static const struct point_ops point_ops = {
    .insert_breakpoint = breakpoint_insert,
    .remove_breakpoint = breakpoint_remove,
    .check_hardware = host_points_check,
    .insert_hardware = hardware_point_insert,
    .remove_hardware = hardware_point_remove,
};

static const struct start_ops start_ops = {
    .launch = target_launch,
    .attach = target_attach,
    .is_starting = target_is_starting,
};

static const struct target_ops debug_ops = {
    .read = read_memory,
    .read_register = read_register,
    .registers = read_registers,
    .thread_name = read_thread_name,
    .thread_pointer = read_thread_pointer,
    .siginfo = read_siginfo,
    .auxv = read_auxv,
    .program_path = read_program_path,
    .mappings = traced_process_mappings,
    .update_space = traced_process_update_space,
    .close = traced_target_close,
    .write = &debug_write_ops,
    .run = &run_ops,
    .points = &point_ops,
    .start = &start_ops,
};

struct target *tracer_add_target(struct tracer *tracer)
{
    struct target *target = target_create(&debug_ops, NULL, sizeof(struct schedule));
    if (!target)
        return NULL;
    schedule_of(target)->tracer = tracer;
    if (ARRAY_ADD(&tracer->targets, target))
        return target;
    target_destroy(target);
    return NULL;
}
