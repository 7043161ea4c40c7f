#include "target/linux/restart.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/linux/cut_call.h"
#include "target/linux/host.h"
#include "target/linux/memory.h"

#include <elf.h>
#include <string.h>

enum {
    SIGNAL_FRAME_REACH = 16 << 10,
};

static bool is_transfer(const struct restart *restart)
{
    return restart->result > 0;
}

static bool register_is(struct regcache *registers, unsigned number, uint64_t expected)
{
    uint64_t value;
    return regcache_get(registers, number, &value) && value == expected;
}

static struct cut_call decode(const struct regcache *registers, const struct proc_call *call)
{
    return cut_call_decode(registers->tid, registers->cpu->arch, call->number, call->arguments);
}

/* The first argument of a call that we know is surer than the kernel's copy, which our own changes may have spoilt. */
static enum host_return read_return(const struct restart *restart, struct regcache *registers, struct proc_call *call,
                                    int64_t *result)
{
    enum host_return state = host_call_returning(registers, call, result);
    if (state == HOST_FIRST_ARGUMENT_LOST || (host_restarts_calls_early && restart->phase >= RESTART_CUT))
        call->arguments[0] = restart->call.arguments[0];
    return state;
}

static bool is_same_return(const struct restart *restart, const struct proc_call *call, int64_t result)
{
    return restart->result == result && restart->call.number == call->number && restart->call.pc == call->pc &&
           restart->call.sp == call->sp &&
           memcmp(restart->call.arguments, call->arguments, sizeof call->arguments) == 0;
}

/* Only a signal's frame holds an address that follows a system call. */
static bool has_signal_frame_below(pid_t tid, const struct proc_call *call)
{
    uint32_t words[256];
    for (uint64_t depth = sizeof words; depth <= SIGNAL_FRAME_REACH; depth += sizeof words) {
        if (!tracee_memory_load(&(struct tracee_memory){tid, -1}, call->sp - depth, words, sizeof words))
            break;
        for (size_t i = 0; i < COUNT_OF(words); i++)
            if (words[i] == (uint32_t)call->pc)
                return true;
    }
    return false;
}

/* Where a return from a handler looks like one from the call that it interrupted, we go by the handlers that we have
 * let in. At the place of the last, a thread is back in its call if it has slept, with the same first argument. */
static bool is_trusted(const struct restart *restart, pid_t tid, const struct proc_call *call, enum host_return state)
{
    struct proc_status status;
    if (state != HOST_PERHAPS_RETURNING)
        return state == HOST_RETURNING;
    if (!restart->has_stopped)
        return !has_signal_frame_below(tid, call);
    return call->sp != restart->handled_sp ||
           (call->sp == restart->call.sp && call->arguments[0] == restart->call.arguments[0] &&
            proc_read_status(tid, &status) && status.sleeps - restart->handled_sleeps > 1);
}

static bool begin(struct restart *restart, struct regcache *registers, const struct proc_call *call, int64_t result)
{
    struct cut_call cut = decode(registers, call);
    struct linux_call next;
    if (result == -EINTR ? cut.call.kind == CALL_CLOSE : !cut_call_remainder(&cut, (uint64_t)result, &next))
        return false;
    struct call_timeout timeout = cut_call_timeout(&cut);
    restart->call = *call;
    restart->result = result;
    restart->is_connect = cut.call.kind == CALL_CONNECT;
    restart->deadline_ns = timeout.ns ? clock_ns() + timeout.ns : 0;
    restart->timeout_result = timeout.result;
    return true;
}

static void look_for_cut(struct restart *restart, struct regcache *registers)
{
    struct proc_call call;
    int64_t result;
    enum host_return state = read_return(restart, registers, &call, &result);
    if (state == HOST_NOT_RETURNING || (result != -EINTR && result <= 0))
        return;
    bool is_known = restart->phase != RESTART_NONE && is_same_return(restart, &call, result);
    if (is_known ? restart->phase == RESTART_SETTLED
                 : !is_trusted(restart, registers->tid, &call, state) || !begin(restart, registers, &call, result))
        return;
    restart->phase = RESTART_CUT;
    if (!is_transfer(restart) && host_call_again(registers, &call) &&
        regcache_get(registers, registers->cpu->arch->pc, &restart->retried_pc))
        restart->phase = RESTART_RETRIED;
}

static bool give_back_registers(const struct restart *restart, struct regcache *registers)
{
    struct regset *set = regcache_fetch(registers, NT_PRSTATUS);
    if (!set)
        return false;
    memcpy(set->bytes, restart->own_registers, MIN(set->size, sizeof restart->own_registers));
    set->dirty = true;
    return host_call_return(registers, &restart->call, restart->result);
}

/* Takes in what the call that we made has returned, and gives the phase that follows. */
static enum restart_phase account_for(struct restart *restart, const struct regcache *registers, int64_t result)
{
    bool is_overdue = restart->deadline_ns && clock_ns() >= restart->deadline_ns;
    bool was_cut = result == -EINTR || (result <= -HOST_RESTART_FIRST && result >= -HOST_RESTART_LAST);
    if (is_transfer(restart) || result > 0) {
        restart->result = MAX(restart->result, 0) + MAX(result, 0);
        struct cut_call cut = decode(registers, &restart->call);
        struct linux_call next;
        if (!cut_call_remainder(&cut, (uint64_t)restart->result, &next))
            return RESTART_NONE;
        return (was_cut || result > 0) && !is_overdue ? RESTART_RETURNED : RESTART_SETTLED;
    }
    if (was_cut && !is_overdue)
        return RESTART_RETURNED;
    restart->result = was_cut                                      ? restart->timeout_result
                      : restart->is_connect && result == -EALREADY ? -EINPROGRESS
                                                                   : result;
    return RESTART_NONE;
}

/* Where the kernel forgets a call, we may not be able to learn it a second time. */
static bool is_followed_to_its_end(const struct restart *restart)
{
    return is_transfer(restart) || restart->deadline_ns || restart->is_connect || host_restarts_calls_early;
}

static bool take_system_call_stop(struct restart *restart, struct regcache *registers)
{
    enum restart_phase phase = TAKE(restart->phase, RESTART_NONE);
    if (phase == RESTART_INSIDE) {
        enum restart_phase next = account_for(restart, registers, host_call_result(registers));
        restart->phase = give_back_registers(restart, registers) ? next : RESTART_NONE;
    } else if (phase == RESTART_ENTERING && is_followed_to_its_end(restart)) {
        restart->phase = RESTART_INSIDE;
    }
    return phase >= RESTART_ENTERING;
}

bool restart_take_stop(struct restart *restart, struct regcache *registers, enum ptrace_event_kind kind)
{
    if (kind == TRACEE_SYSTEM_CALL)
        return take_system_call_stop(restart, registers);
    bool is_before_signals = kind == TRACEE_INTERRUPTED || kind == TRACEE_SIGNAL || kind == TRACEE_GROUP_STOP;
    if (!is_before_signals || restart->phase == RESTART_INSIDE)
        restart->phase = RESTART_NONE;
    else if (restart->phase == RESTART_ENTERING)
        restart->phase = give_back_registers(restart, registers) ? RESTART_CUT : RESTART_NONE;
    else if (restart->phase == RESTART_RETURNED)
        restart->phase = RESTART_CUT;
    /* What job control has cut would be so without us. */
    if (is_before_signals && (kind != TRACEE_GROUP_STOP || restart->phase != RESTART_NONE))
        look_for_cut(restart, registers);
    restart->has_stopped = true;
    return false;
}

/* Leaves the registers showing the cut, if the thread is still there. */
static bool is_at_cut(struct restart *restart, struct regcache *registers)
{
    const struct unspool_arch *arch = registers->cpu->arch;
    struct proc_call call;
    int64_t result;
    bool is_there = restart->phase == RESTART_RETRIED
                        ? register_is(registers, arch->pc, restart->retried_pc) &&
                              register_is(registers, arch->sp, restart->call.sp) &&
                              host_call_return(registers, &restart->call, restart->result)
                        : read_return(restart, registers, &call, &result) != HOST_NOT_RETURNING &&
                              is_same_return(restart, &call, result);
    restart->phase = is_there ? RESTART_CUT : is_transfer(restart) ? RESTART_AWAY : RESTART_NONE;
    return is_there;
}

/* A signal that is only pending makes a stop of its own, unless we are leaving. */
static bool runs_handler(struct restart *restart, struct regcache *registers, int signal, bool can_follow)
{
    struct proc_status status;
    if (!(signal || (!can_follow && host_restarts_calls_early)) || !proc_read_status(registers->tid, &status) ||
        !(proc_signals_hold(&status.caught, signal) || (!can_follow && status.has_caught_signal)))
        return false;
    (void)!regcache_get(registers, registers->cpu->arch->sp, &restart->handled_sp);
    restart->handled_sleeps = status.sleeps;
    return true;
}

static bool make_remainder(const struct restart *restart, struct regcache *registers, struct proc_call *call)
{
    struct cut_call cut = decode(registers, &restart->call);
    struct linux_call next;
    if (!cut_call_remainder(&cut, (uint64_t)restart->result, &next))
        return false;
    if (next.kind != cut.call.kind || cut.call.was_carried)
        call->number = (uint64_t)linux_call_number(cut.arch, next.kind);
    memcpy(call->arguments, next.arguments, sizeof call->arguments);
    return true;
}

static bool make_again(struct restart *restart, struct regcache *registers)
{
    struct proc_call call = restart->call;
    const struct regset *set = regcache_fetch(registers, NT_PRSTATUS);
    if (!set || (is_transfer(restart) && !make_remainder(restart, registers, &call)))
        return false;
    memcpy(restart->own_registers, set->bytes, MIN(set->size, sizeof restart->own_registers));
    return host_call_again(registers, &call);
}

bool restart_before_resume(struct restart *restart, struct regcache *registers, int signal, bool can_follow)
{
    bool is_cut = restart->phase >= RESTART_AWAY && restart->phase <= RESTART_RETRIED && is_at_cut(restart, registers);
    if ((is_cut || (signal && host_restarts_calls_early)) && runs_handler(restart, registers, signal, can_follow)) {
        restart->phase = RESTART_NONE;
        return false;
    }
    if (is_cut && (can_follow || !is_transfer(restart))) {
        bool is_followed = can_follow && is_followed_to_its_end(restart);
        restart->phase = make_again(restart, registers) && is_followed ? RESTART_ENTERING : RESTART_NONE;
    } else if (!can_follow && restart->phase >= RESTART_ENTERING) {
        restart->phase = RESTART_NONE;
    }
    return restart->phase >= RESTART_ENTERING;
}

bool restart_is_unfinished(const struct restart *restart)
{
    return restart->phase >= RESTART_CUT && restart->phase <= RESTART_INSIDE &&
           (restart->phase == RESTART_RETURNED || is_transfer(restart) || restart->is_connect);
}
