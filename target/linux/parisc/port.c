/* A PA-RISC kernel. Its single step relies on the recovery counter, which QEMU lacks, so steps are made in software. */
#include "target/linux/generic/port.h"
#include "arch/parisc/parisc.h"
#include "target/linux/ptrace.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

/* Words of NT_PRSTATUS. */
enum {
    RESULT = 28,
    CALL_RETURN = 31,
    QUEUE_FRONT = 40,
    QUEUE_BACK,
    SHIFT_AMOUNT = 44,
    INTERRUPTED_STATUS = 48, /* gdb reads the status word here, where the kernel does not put it */
    THREAD_POINTER = 53,
    WORD_COUNT = 80,
};

/* Offsets in the kernel's pt_regs. */
enum {
    USER_FLOATS = 128,
    USER_QUEUE = 424,
    USER_RESTART_FORBIDDEN = 440, /* orig_r28 */
    USER_SHIFT_AMOUNT = 452,
};

enum {
    PEEK_USER = 3,
    POKE_USER = 6,
    STATUS_NULLIFY = 1 << 21,
    STATUS_BRANCH_TAKEN = 1 << 19,
    CALL_LENGTH = 8, /* a branch to the gateway page, and its delay slot */
};

const bool host_restarts_calls_early = false;

/* In a system call the kernel zeroes the status word and leaves the queue stale: the thread goes on from r31. */
static bool is_in_call(const uint32_t *words)
{
    return words[PARISC_PSW] == 0;
}

static bool awaits_restart(const uint32_t *words)
{
    return -words[RESULT] >= HOST_RESTART_FIRST && -words[RESULT] <= HOST_RESTART_LAST;
}

static void set_queue(uint32_t *words, uint32_t address)
{
    words[QUEUE_FRONT] = address | PARISC_PRIVILEGE_MASK;
    words[QUEUE_BACK] = words[QUEUE_FRONT] + 4;
}

static bool read_regset(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size)
{
    uint32_t *words = bytes;
    (void)cpu;
    if (!ptrace_get_regset(tid, note, bytes, size))
        return false;
    if (note == NT_PRSTATUS && is_in_call(words))
        set_queue(words, words[CALL_RETURN]);
    if (note == NT_PRSTATUS)
        words[INTERRUPTED_STATUS] = words[PARISC_PSW];
    return true;
}

/* ptrace cannot tell the kernel that a thread has left a system call, or is back in one, so do what it would do. */
static void account_for_call(uint32_t *words, const uint32_t *current)
{
    if (is_in_call(current)) {
        words[PARISC_PSW] = 0;
        if ((words[QUEUE_FRONT] | PARISC_PRIVILEGE_MASK) == current[QUEUE_FRONT])
            return;
        words[CALL_RETURN] = words[QUEUE_FRONT] | PARISC_PRIVILEGE_MASK;
        words[RESULT] = awaits_restart(words) ? (uint32_t)-EINTR : words[RESULT];
    } else if (words[INTERRUPTED_STATUS] == 0 && awaits_restart(words)) {
        set_queue(words, words[QUEUE_FRONT] - CALL_LENGTH);
    }
}

static bool poke_changes(pid_t tid, uintptr_t offset, const uint32_t *words, const uint32_t *current, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] != current[i] && !port_request(POKE_USER, tid, offset + 4 * i, words[i]))
            return false;
    return true;
}

/* PTRACE_SETREGSET takes every other word in Linux 6.1, whose __get_user evaluates its argument twice. */
static bool write_regset(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes, size_t size)
{
    uint32_t words[WORD_COUNT] = {0}, current[WORD_COUNT];
    size_t current_size = sizeof current;
    if (!read_regset(cpu, tid, note, current, &current_size))
        return false;
    memcpy(words, bytes, MIN(size, sizeof words));
    if (note == NT_PRFPREG)
        return poke_changes(tid, USER_FLOATS, words, current, current_size / 4);
    account_for_call(words, current);
    return poke_changes(tid, 0, words, current, CALL_RETURN + 1) &&
           poke_changes(tid, USER_QUEUE, words + QUEUE_FRONT, current + QUEUE_FRONT, 2) &&
           poke_changes(tid, USER_SHIFT_AMOUNT, words + SHIFT_AMOUNT, current + SHIFT_AMOUNT, 1);
}

static bool set_location(struct regcache *registers, struct code_point at)
{
    uint64_t front = at.address | PARISC_PRIVILEGE_MASK;
    if (front == port_word(registers, QUEUE_FRONT) && (at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)))
        return true;
    uint64_t status = port_word(registers, PARISC_PSW) & ~(uint64_t)(STATUS_NULLIFY | STATUS_BRANCH_TAKEN);
    return port_set_word(registers, PARISC_PSW, status) && port_set_word(registers, QUEUE_FRONT, front) &&
           port_set_word(registers, QUEUE_BACK, front + 4);
}

static bool thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    *pointer = port_word(registers, THREAD_POINTER);
    return regcache_fetch(registers, NT_PRSTATUS) != NULL;
}

static bool restartable_call(struct regcache *registers, uint64_t *number)
{
    unsigned long forbidden;
    *number = port_word(registers, PARISC_SYSTEM_CALL_NUMBER);
    return port_word(registers, PARISC_PSW) == 0 &&
           port_request(PEEK_USER, registers->tid, USER_RESTART_FORBIDDEN, (uintptr_t)&forbidden) && !forbidden;
}

const struct port *port_of(const struct target_cpu *cpu)
{
    static const struct port port = {
        .calls = {.number_word = PARISC_SYSTEM_CALL_NUMBER,
                  .result_word = RESULT,
                  .argument_words = {26, 25, 24, 23, 22, 21},
                  .code = {0xe4008200, 0x08000240} /* ble 0x100(%sr2,%r0); nop */},
        .read_regset = read_regset,
        .write_regset = write_regset,
        .set_location = set_location,
        .thread_pointer = thread_pointer,
        .restartable_call = restartable_call,
        .reloads_number = true,
    };
    (void)cpu;
    return &port;
}

bool host_describe(pid_t tid, struct target_cpu *cpu)
{
    *cpu = (struct target_cpu){.arch = &arch_hppa, .features = 1, .kernel_does_atomics = true};
    return port_regset_size(tid, NT_PRSTATUS) != 0;
}
