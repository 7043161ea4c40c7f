/* What depends on the CPU that we run on. Each target/linux/<port>/ defines every function here. Threads are stopped.
 */
#pragma once

#include "arch/linux_calls.h"
#include "target/linux/proc.h"
#include "target/linux/regcache.h"

#include <signal.h>

MUST_CHECK bool host_describe(pid_t tid, struct target_cpu *cpu);

/* A register set, laid out as the register table says. `size` is the room on entry, and is updated. A port with no
 * quirks calls `ptrace_get_regset` and `ptrace_set_regset`. */
MUST_CHECK bool host_regset_read(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size);
MUST_CHECK bool host_regset_write(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes,
                                  size_t size);

/* Makes the thread go on from `at`, in that mode, with whatever else that takes (a second pc, privilege bits). */
MUST_CHECK bool host_set_location(struct regcache *registers, struct code_point at);

/* The value from which the ABI finds thread-local storage, as the program's own code would read it. */
MUST_CHECK bool host_thread_pointer(struct regcache *registers, uint64_t *pointer);

/* System calls. */

/* The call that the thread is in, at a system-call stop (entry or exit). Elsewhere it may give false, and must if the
 * thread entered the kernel by a trap. */
MUST_CHECK bool host_system_call_number(struct regcache *registers, uint64_t *number);

/* Called just before a running thread is interrupted, for ports whose stop loses what a retry needs. */
void host_before_interrupt(pid_t tid);

enum {
    HOST_RESTART_FIRST = 512, /* the kernel's ERESTARTSYS; these codes never reach a program */
    HOST_RESTART_UNLESS_HANDLED = 514,
    HOST_RESTART_LAST = 516,
};

/* Whether the kernel decides about restarting a call before the thread stops, and forgets that there was one. */
extern const bool host_restarts_calls_early;

enum host_return {
    HOST_NOT_RETURNING,
    HOST_RETURNING,
    HOST_PERHAPS_RETURNING, /* or else back from a signal's handler, and then the first argument may be wrong */
    HOST_FIRST_ARGUMENT_LOST,
};

/* At an interrupt or signal stop: the call from which the thread is returning, as it was made, and its result. An error
 * is a negative errno on every CPU, here and below. */
enum host_return host_call_returning(struct regcache *registers, struct proc_call *call, int64_t *result);

/* At the system-call stop that ends a call. */
int64_t host_call_result(struct regcache *registers);

/* For a thread that is returning from the call at `call->pc`: makes it call that in its place, or return `result`. The
 * caller flushes. */
MUST_CHECK bool host_call_again(struct regcache *registers, const struct proc_call *call);
MUST_CHECK bool host_call_return(struct regcache *registers, const struct proc_call *call, int64_t result);

/* Keeps the kernel from moving the pc back to restart a call, because the debugger has sent the thread elsewhere. */
void host_system_call_forget(struct regcache *registers);

/* How many bytes a load takes that the decoder does not describe, or 0 if that is not known. */
unsigned host_load_size(const struct target_cpu *cpu, struct span code, struct code_point at);

/* Whether the instruction would store the flag that a hardware step sets. */
bool host_reveals_step(const struct unspool_arch *arch, struct span code);

enum {
    HOST_CODE_LIMIT = 32,
};

struct host_code {
    uint8_t bytes[HOST_CODE_LIMIT];
    size_t size;
};

/* Sets the registers, pc included, to make a call from `address` (a multiple of 4), and gives the code to put there:
 * the call, then a breakpoint. The caller saves and restores NT_PRSTATUS and any other set that this fetches. */
MUST_CHECK bool host_system_call_prepare(struct regcache *registers, enum linux_call_kind call,
                                         const uint64_t arguments[6], uint64_t address, struct host_code *code);

/* At that breakpoint: the result, or false with the call's error in errno. */
MUST_CHECK bool host_system_call_result(struct regcache *registers, uint64_t *result);

/* Traps. */

enum host_trap {
    HOST_TRAP_NONE,       /* an ordinary signal */
    HOST_TRAP_BREAKPOINT, /* may be a breakpoint instruction: the server looks for one at the pc */
    HOST_TRAP_DEBUG,      /* a hardware step, breakpoint or watchpoint */
};

/* What raised a signal. `stepped` says that the thread was resumed with TRACEE_STEP. */
enum host_trap host_classify_trap(const siginfo_t *info, bool stepped);

/* On a CPU with two instruction sets, `code` may trap in both: by SIGILL, and also at a narrow instruction that comes
 * next. The first thread to get there shows which of `settled` belongs in its place. Otherwise those are empty. */
struct trap_choice {
    struct span code;
    struct span settled[2]; /* for the wide set, and for the narrow one */
};

/* Corrects `choice`, which holds the trap that a `Z0` packet's kind asks for; 0 is no kind. False if none is safe. */
MUST_CHECK bool host_choose_trap(const struct target_cpu *cpu, const struct unspool_memory *memory, uint64_t address,
                                 unsigned kind, struct trap_choice *choice);

/* One instruction at `from` that goes to `to` and changes nothing else. False if the CPU has none: an instruction that
 * runs out of line is then followed by a breakpoint, which costs a second stop. */
bool host_encode_jump(const struct target_cpu *cpu, uint64_t from, struct code_point to, struct host_code *code);

/* STATUS_UNSUPPORTED for a kind that the CPU lacks, and STATUS_OVER_BUDGET if they do not all fit. */
enum status host_points_check(const struct target_cpu *cpu, const struct hardware_point *points, size_t count);

/* Makes the thread's debug registers hold exactly these points, which have passed the check, or none. */
MUST_CHECK bool host_points_apply(const struct target_cpu *cpu, pid_t tid, const struct hardware_point *points,
                                  size_t count);

/* After HOST_TRAP_DEBUG: the point that fired, or NULL. `address` gets an address inside it. */
const struct hardware_point *host_points_hit(const struct target_cpu *cpu, pid_t tid, const siginfo_t *info,
                                             const struct hardware_point *points, size_t count, uint64_t *address);
