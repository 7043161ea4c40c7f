/* Steps a child through the C library with the server's software step, and at each instruction compares what the CPU
 * did with what the decoder said. It runs on the host and on every board. */
#include "arch/execute.h"
#include "target/debug/step_plan.h"
#include "target/linux/host.h"
#include "target/linux/memory.h"
#include "target/linux/ptrace.h"
#include "tests/decoders/workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct store {
    uint64_t address;
    size_t size;
    uint8_t bytes[8];
};

static pid_t child;
static struct target_cpu cpu;
static struct regcache cache = {.cpu = &cpu};
static struct tracee_memory memory;
static struct store stores[INSTRUCTION_MAX_OPERATIONS];
static size_t store_count;
static struct code_point at;
static unsigned long steps, emulated, atomic_sequences, signal_returns;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    printf("lockstep failed at %#" PRIx64 " after %lu steps: %s\n", at.address, steps, what);
    kill(child, SIGKILL);
    exit(1);
}

static size_t read_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    return tracee_memory_read(context, address, bytes, size);
}

static bool load(void *context, uint64_t address, void *bytes, size_t size)
{
    return tracee_memory_read(context, address, bytes, size) == size;
}

static bool note_store(void *context, uint64_t address, const void *bytes, size_t size)
{
    (void)context;
    stores[store_count] = (struct store){.address = address, .size = size};
    memcpy(stores[store_count++].bytes, bytes, size);
    return true;
}

static struct ptrace_event run(int signal)
{
    struct ptrace_event event;
    require(regcache_flush(&cache) && ptrace_resume(child, TRACEE_CONTINUE, signal) && ptrace_wait(child, true, &event),
            "the child cannot be run");
    regcache_invalidate(&cache);
    return event;
}

static void back_up_to_trap(void)
{
    struct code_point past;
    if (cpu.arch->breakpoint_pc_advance)
        require(regcache_location(&cache, &past) &&
                    host_set_location(&cache, (struct code_point){past.address - cpu.arch->breakpoint_pc_advance, 0}),
                "the pc cannot be set");
}

static struct ptrace_event run_to(const struct step_plan *plan)
{
    struct store saved[STEP_PLAN_LIMIT];
    for (size_t i = 0; i < plan->count; i++) {
        struct span trap = cpu.arch->breakpoint(cpu.arch, plan->kinds[i], plan->next[i].mode);
        saved[i] = (struct store){.address = plan->next[i].address, .size = trap.size};
        require(load(&memory, saved[i].address, saved[i].bytes, trap.size) &&
                    tracee_memory_write(&memory, saved[i].address, trap.data, trap.size),
                "a trap cannot be planted");
    }
    struct ptrace_event event = run(0);
    for (size_t i = plan->count; i-- > 0 && event.kind == TRACEE_SIGNAL;)
        require(tracee_memory_write(&memory, saved[i].address, saved[i].bytes, saved[i].size), "a trap is stuck");
    if (event.kind == TRACEE_SIGNAL && event.value == SIGTRAP)
        back_up_to_trap();
    return event;
}

/* The registers that hold values, and not the pc or flags. */
static uint64_t data_registers(void)
{
    uint64_t mask = 0;
    for (unsigned reg = 0; reg < cpu.arch->register_count; reg++) {
        const struct register_info *info = arch_register_by_number(cpu.arch, reg);
        if (info && reg != cpu.arch->pc && strcmp(info->name, "pcoqt") != 0 &&
            !(info->generic && strcmp(info->generic, "flags") == 0))
            mask |= BIT(reg);
    }
    return mask;
}

static uint64_t written_by(const struct instruction *instruction)
{
    uint64_t written = 0;
    for (const struct operation *operation = instruction->operations;
         operation < instruction->operations + instruction->operation_count; operation++)
        if (operation->kind != OPERATION_STORE)
            written |= operation->kind == OPERATION_CLOBBER ? (uint64_t)operation->immediate : BIT(operation->reg);
    return written;
}

static void compare(const struct unspool_registers *expected, uint64_t mask)
{
    struct unspool_registers actual;
    require(regcache_get_all(&cache, &actual), "the registers cannot be read");
    FOR_EACH_BIT (reg, mask & expected->known)
        require(actual.value[reg] == expected->value[reg], arch_register_by_number(cpu.arch, (unsigned)reg)->name);
    for (const struct store *store = stores; store < stores + store_count; store++) {
        uint8_t bytes[sizeof store->bytes];
        require(load(&memory, store->address, bytes, store->size) && memcmp(bytes, store->bytes, store->size) == 0,
                "a store differs");
    }
}

/* False once the child has exited. */
static bool step(uint64_t data)
{
    struct unspool_memory reader = {read_memory, &memory};
    struct execute_memory rehearsal = {load, note_store, &memory};
    struct unspool_registers registers;
    struct instruction instruction;
    struct step_plan plan;
    struct code_point next;
    struct row row;
    uint8_t code[INSTRUCTION_MAX_LENGTH];
    require(regcache_get_all(&cache, &registers), "the registers cannot be read");
    at = arch_interrupted_at(cpu.arch, &registers);
    struct code_point plain = {at.address, at.mode & MODE_DECODER_MASK};
    struct span bytes = {code, tracee_memory_read(&memory, at.address, code, sizeof code)};
    require(cpu.arch->decode(cpu.arch, bytes, plain, &instruction) == STATUS_OK, "it cannot be decoded");
    require(step_plan_make(cpu.arch, &registers, &reader, &plan) == STATUS_OK, "there is no plan");
    store_count = 0;
    bool is_exact = execute_instruction(cpu.arch, &instruction, &rehearsal, &registers, &next) == STATUS_OK;
    bool is_call = instruction.flow == FLOW_SYSTEM_CALL;
    signal_returns += is_call && cpu.arch->signal_row(cpu.arch, &reader, plain, &row);

    struct ptrace_event event = run_to(&plan);
    steps++;
    require(is_call || (event.kind == TRACEE_SIGNAL && event.value == SIGTRAP), "the child got away");
    if (event.kind != TRACEE_SIGNAL) {
        require(event.kind == TRACEE_EXITED && event.value == 0, "the workload gave a wrong result");
        return false;
    }
    if (event.value == SIGUSR1 || event.value == SIGUSR2)
        require(run(event.value).value == WORKLOAD_MARKER, "the handler did not run");

    /* A stop inside an IT block, or a call to a kernel helper, can take in more than the one instruction. */
    bool is_single =
        !is_call && instruction.delay == DELAY_NONE && !(instruction.traits & TRAIT_LOAD_LINKED) &&
        !(is_exact && instruction.flow != FLOW_NEXT && next.address != plan.next[0].address && plan.count == 1);
    atomic_sequences += (instruction.traits & TRAIT_LOAD_LINKED) != 0;
    emulated += is_single && is_exact;
    if (is_single)
        compare(&registers, is_exact ? data : data & ~written_by(&instruction));
    if (is_single && is_exact)
        require(next.address == plan.next[0].address, "the plan and the emulation part ways");
    return true;
}

/* Makes the child call mmap, as the server does for its scratch page, and puts everything back. */
static void inject_call(void)
{
    struct regcache saved = {.tid = child, .cpu = &cpu};
    struct host_code code;
    uint8_t original[HOST_CODE_LIMIT];
    uint64_t arguments[6] = {0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0}, page = 0;
    require(regcache_location(&cache, &at) && regcache_copy(&saved, &cache), "the registers cannot be saved");
    uint64_t address = at.address & ~UINT64_C(31);
    require(host_system_call_prepare(&cache, CALL_MMAP, arguments, address, &code) &&
                load(&memory, address, original, code.size) &&
                tracee_memory_write(&memory, address, code.bytes, code.size),
            "the call cannot be prepared");
    require(run(0).value == SIGTRAP && host_system_call_result(&cache, &page), "the call failed");
    require(tracee_memory_write(&memory, address, original, code.size) && regcache_copy(&cache, &saved) &&
                load(&memory, page, original, 1),
            "the page is not there");
    regcache_free(&saved);
}

int main(void)
{
    int gate[2];
    struct ptrace_event event;
    require(pipe(gate) == 0 && (child = fork()) >= 0, "there is no child");
    if (child == 0) {
        char byte;
        _exit(read(gate[0], &byte, 1) == 1 && workload_run() ? 0 : 1);
    }
    cache.tid = child;
    require(ptrace_seize(child, TRACEE_KILL_WITH_US) && write(gate[1], "", 1) == 1 &&
                ptrace_wait(child, true, &event) && host_describe(child, &cpu) && tracee_memory_open(&memory, child),
            "the child cannot be traced");
    inject_call();
    for (uint64_t data = data_registers(); step(data);)
        continue;
    printf("lockstep passed: %lu steps, %lu emulated, %lu atomic sequences, %lu signal returns\n", steps, emulated,
           atomic_sequences, signal_returns);
    regcache_free(&cache);
    return 0;
}
