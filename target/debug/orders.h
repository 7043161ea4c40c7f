/* Every ptrace call that moves a thread. A decision is recorded as orders, and the thread's state changes at once. A
 * call that fails stalls the thread: it is held, with what is left of its orders, until the kernel accepts them or has
 * another event for it. The rest of run control sees only a thread that is slow to stop. */
#pragma once

#include "target/debug/traced.h"

/* Holds the thread, because a ptrace call has just failed with errno, and has the tracer come back to it. */
void thread_stall(struct thread *thread);

void thread_forget_orders(struct thread *thread);

/* The event replaces any orders, and stays with the thread until they are forgotten. */
void thread_keep_event(struct thread *thread, struct ptrace_event event);

/* Blocks what can be. Unblocking takes effect when the thread is next settled. */
bool thread_block_signals(struct thread *thread);
void thread_unblock_signals(struct thread *thread);

/* Gives the kernel a stopped thread's changed registers and its own signal mask. */
bool thread_settle(struct thread *thread);

void thread_carry_out(struct thread *thread);

/* Orders the thread out of its stop, after which it counts as being in `state`. */
void thread_leave(struct thread *thread, enum ptrace_resume how, enum thread_state state);

void thread_halt(struct thread *thread);
void process_halt(struct process *process);
