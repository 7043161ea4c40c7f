/* Sampling the threads of a process and of its descendants from outside, by perf_event_open or by ptrace. Nothing runs
 * in the target. There can be one sampler at a time, since it waits for any child. */
#pragma once

#include "arch/arch.h"

#include <sys/types.h>
#include <unspool/space.h>

struct sampled_thread {
    pid_t pid;
    pid_t tid;
    const char *name;
    const struct unspool_arch *arch;
    struct unspool_registers registers;
    /* perf's copy, from SP up, and whether it stops for lack of room. Without one the thread is standing still. */
    struct span stack;
    bool is_copied;
    bool is_cut;
    bool has_no_stack; /* the kernel runs it for the program */
    bool is_held;      /* it waits for us, so nothing that can be put off is read */
    bool has_gone_on;  /* ptrace has copied its stack from `stack_address`, and the rest of its memory is live */
    uint64_t stack_address;
};

struct walked_stack {
    uint32_t handle; /* 0 if the sample is to be dropped */
    bool is_complete;
    bool lacks_registers; /* with more of them it might have been */
    uint64_t root_sp;     /* of a thread that has gone on; 0 unless the copy alone led to a root */
};

/* Everything arrives in the order in which it happened. */
struct sample_sink {
    /* Unwinds a thread. The sample counts only once `count` is called, which it may be many times. */
    struct walked_stack (*walk)(void *context, const struct sampled_thread *thread);
    void (*count)(void *context, struct walked_stack stack, uint64_t samples);
    /* From perf only; with ptrace the process's own map is there to be read. */
    void (*map_code)(void *context, pid_t pid, const struct unspool_mapping *mapping);
    void (*fork)(void *context, pid_t parent, pid_t child);
    /* The process has exited, or has begun to run another program. */
    void (*forget)(void *context, pid_t pid);
    void *context;
};

struct sampler_options {
    pid_t only_tid; /* 0 for all */
    unsigned rate;  /* in Hz */
    bool wall;      /* blocked threads too; ptrace only */
    bool awaits_exec;
};

struct sampler;

struct sampler_operations {
    /* Adds a process, with whatever it starts from now on. False with errno. */
    bool (*attach)(struct sampler *sampler, pid_t pid);
    /* Takes samples for at most `timeout_ms`. */
    void (*serve)(struct sampler *sampler, int timeout_ms);
    /* Hands over what is still pending; the sink hears no more. False if `destroy` is going to take long. */
    bool (*stop)(struct sampler *sampler);
    /* Waits until the target can be left unnoticed, frees the sampler, and gives its last `exit_status`. */
    int (*destroy)(struct sampler *sampler);
};

struct sampler {
    const struct sampler_operations *operations;
    struct sampler_options options;
    struct sample_sink sink;
    uint64_t lost;     /* samples that were due and could not be taken */
    uint64_t fleeting; /* threads that lived too briefly to be sampled at all */
    pid_t refused;     /* the thread for which `attach` has failed, if that is known */
    int error;         /* if not 0, sampling has ended though the target has not */
    int exit_status;   /* as a shell gives it, if the sampler has waited for a program that we started; else -1 */
};

/* Each gives NULL with errno if it cannot be used. The second needs SIGCHLD and SIGALRM blocked in every thread, and a
 * thread of its own that exits after `destroy`: that is what detaches it. */
struct sampler *perf_sampler_open(const struct sampler_options *options, const struct sample_sink *sink);
struct sampler *ptrace_sampler_open(const struct sampler_options *options, const struct sample_sink *sink);

/* A sampler needs a descriptor for each thread, or for each thread on each CPU. */
void sampler_raise_file_limit(void);
