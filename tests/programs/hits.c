/* `hits THREADS PASSES` makes each thread pass a row of labelled instructions under a storm of signals. The labels
 * cover each way of getting past a breakpoint. A handler counts any pc that is in no file, as a copy's would be. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    THREAD_LIMIT = 64,
    RANGE_LIMIT = 32,
    SIGNALS_IN_FLIGHT = 4
};

#define SITE(name) ".globl " #name "\n" #name ": "

long total;
long gauntlet(long value);
void poke(long *address);
extern char at_fault[];

__asm__(
    ".text\n"
    "gauntlet:\n" SITE(at_push) "push %rbx\n"   /* emulated, with a store */
    SITE(at_add) "add $3, %rdi\n"               /* out of line */
    SITE(at_relative) "lock incq total(%rip)\n" /* out of line, with a new displacement */
                      "test $1, %dil\n" SITE(
                          at_branch) "jz 1f\n" /* emulated, by the flags */
                                     "nop\n1:\n" SITE(
                                         at_call) "call 3f\n" /* emulated */
                                                  "mov $39, %eax\n" SITE(
                                                      at_syscall) "syscall\n" /* in place, to the call's entry */
                                                                  "mov $1, %ecx\n" SITE(
                                                                      at_loop) "loop 2f\n" /* in place, by a step */
                                                                               "2: mov %rdi, %rax\npop %rbx\nret\n"
                                                                               "3: inc %rdi\n" SITE(
                                                                                   at_return) "ret\n"
                                                                                              "poke:\n" SITE(
                                                                                                  at_fault) "addq $1, "
                                                                                                            "(%rdi)"
                                                                                                            "\nret\n");

static struct {
    uintptr_t start, end;
} code[RANGE_LIMIT];
static int code_count;
static atomic_long wrong, stray, sent, received, faults, busy;
static long passes;

static int note_code(struct dl_phdr_info *file, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && code_count < RANGE_LIMIT) {
            code[code_count].start = file->dlpi_addr + segment->p_vaddr;
            code[code_count++].end = file->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        }
    }
    return 0;
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uintptr_t pc = (uintptr_t)registers[REG_RIP];
    if (signal == SIGSEGV) {
        faults++;
        stray += pc != (uintptr_t)at_fault || info->si_addr != NULL;
        registers[REG_RIP] += 4;
        return;
    }
    int known = 0;
    for (int i = 0; i < code_count; i++)
        known |= pc >= code[i].start && pc < code[i].end;
    stray += !known;
    wrong += info->si_code != SI_QUEUE;
    received++;
}

static void *run(void *unused)
{
    for (long i = 0; i < passes; i++) {
        wrong += gauntlet(i) != i + 4;
        poke(NULL);
    }
    busy--;
    for (;;)
        pause();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long count = strtol(argv[1], NULL, 10) % THREAD_LIMIT;
    passes = strtol(argv[2], NULL, 10);
    dl_iterate_phdr(note_code, NULL);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGRTMIN + 1, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    pthread_t threads[THREAD_LIMIT];
    busy = count;
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, run, NULL);
    while (busy > 0 || received < sent) {
        if (busy > 0 && sent - received < SIGNALS_IN_FLIGHT * count)
            sent += pthread_sigqueue(threads[sent % count], SIGRTMIN + 1, (union sigval){0}) == 0;
        usleep(20);
    }
    printf("total %ld, faults %ld, wrong %ld, stray %ld, invented %ld, signals %ld\n", total, faults, wrong, stray,
           received - sent, sent);
    return 0;
}
