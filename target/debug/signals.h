/* Every signal that a thread is owed, from the stop that took it to its delivery. */
#pragma once

#include "target/debug/traced.h"

void signal_arrive(struct thread *thread, const siginfo_t *info);
void signal_hold(struct thread *thread, const siginfo_t *info);
void signal_judge_held(struct thread *thread);
void signal_report_held(struct thread *thread);
void signal_mark_reported(struct thread *thread, int signal);
void signal_pass_pending(struct thread *thread, int signal);
void signal_answer(struct thread *thread, int signal);
void signal_release_all(struct thread *thread);
bool signal_is_waiting(const struct thread *thread);
bool signal_is_fault(const siginfo_t *info);
void signal_send_due(struct thread *thread);

/* Puts the signal to leave this stop with in the thread's orders. Any others that are due are sent. */
void signal_take_due(struct thread *thread);
