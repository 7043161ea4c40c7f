/* Reading a stopped program, whatever kind of target holds it. A function that gives false sets errno. */
#pragma once

#include "target/signals.h"
#include "target/target.h"

/* Memory as the program has it without our traps. A read gives the count of leading bytes that it got. */
size_t process_read(struct process *process, uint64_t address, void *bytes, size_t size);
struct unspool_memory process_memory(struct process *process);

/* Reads `count` words of the process's size and order. */
MUST_CHECK enum status process_read_words(struct process *process, uint64_t address, uint64_t *words, size_t count);

/* Appends a string of at most PATH_MAX bytes. */
MUST_CHECK enum status process_read_path(struct process *process, uint64_t address, struct buffer *path);

/* These append. */
MUST_CHECK bool process_auxv(const struct process *process, struct buffer *out);
MUST_CHECK bool process_program_path(const struct process *process, struct buffer *out);
MUST_CHECK bool thread_siginfo(const struct thread *thread, struct buffer *out);

/* One entry (AT_...) of the auxiliary vector; 0 if there is none. */
uint64_t process_auxv_value(const struct process *process, uint64_t type);

/* A process's registers in the order of its target description, which numbers them. NULL past the last. */
const struct register_info *process_register(const struct process *process, unsigned number);

/* `info->bits / 8` bytes in the CPU's order. */
MUST_CHECK bool thread_read_register(struct thread *thread, const struct register_info *info, void *bytes);

/* Every register that has an unwinder's number. */
MUST_CHECK bool thread_registers(struct thread *thread, struct unspool_registers *registers);

/* Where the thread is, without mode or privilege bits in the address. */
MUST_CHECK bool thread_location(struct thread *thread, struct code_point *at);
MUST_CHECK bool thread_pointer(struct thread *thread, uint64_t *pointer);

/* Empty if it is not known. */
void thread_name(const struct thread *thread, char name[THREAD_NAME_SIZE]);

/* What is known of the signal that the thread stopped for. */
struct signal_facts thread_signal_facts(const struct thread *thread, int signal);

/* The thread's own snapshot, or one that is taken now. A thread that is running has no registers in it. */
void thread_describe(struct thread *thread, struct thread_snapshot *snapshot);

/* Adds a stopped thread with an empty snapshot, for the caller to fill. NULL, with a failure, when out of memory. */
struct thread_snapshot *process_add_snapshot(struct process *process, uint64_t tid);

static inline void process_set_pid(struct process *process, pid_t pid)
{
    process->pid = process->shown_pid = pid;
}
