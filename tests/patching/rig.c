#include "tests/patching/rig.h"

#include "arch/register_table.h"
#include "base/cursor.h"
#include "target/debug/agent/agent.h"
#include "target/debug/patching/pad.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __aarch64__
#include "arch/aarch64/aarch64.h"
static const struct unspool_arch *const arch = &arch_aarch64;
static const struct pad_cpu *const cpu = &pad_aarch64;
static const uint64_t status_flags = 0xf0000000;
static const uint8_t no_op[] = {0x1f, 0x20, 0x03, 0xd5};

static uint64_t *register_in(mcontext_t *context, unsigned number)
{
    return (uint64_t *)context->regs + number; /* sp, pc and pstate follow in the unwinder's order */
}
#else
#include "arch/x86/x86.h"
static const struct unspool_arch *const arch = &arch_x86_64;
static const struct pad_cpu *const cpu = &pad_x86_64;
static const uint64_t status_flags = 0x8d5;
static const uint8_t no_op[] = {0x0f, 0x1f, 0x44, 0x00, 0x00};

static uint64_t *register_in(mcontext_t *context, unsigned number)
{
    static const uint8_t places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8,
                                     REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL};
    return (uint64_t *)context->gregs + places[number];
}
#endif

enum {
    PAGE = 64 << 10,
    ARENA_SIZE = 1 << 30, /* the pads' room, below the rest */
    STACK_WINDOW = 256,   /* around the stack pointer, which must be left alone but for a push */
};

static struct {
    uint8_t *arena, *code, *stack, *data;
    uint64_t random;
    struct unspool_registers start, stop;
    int signal;
    bool has_strayed;
    mcontext_t own;
    struct span subject;
} rig;

static const int signals[] = {SIGUSR1, SIGTRAP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s, with signal %d at 0x%" PRIx64 ", for", what, rig.signal, rig.stop.value[arch->pc]);
    for (size_t i = 0; i < rig.subject.size; i++)
        fprintf(stderr, " %02x", rig.subject.data[i]);
    fputc('\n', stderr);
    abort();
}

uint64_t rig_random(void)
{
    uint64_t mixed = rig.random += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return mixed ^ mixed >> 32;
}

uint64_t rig_address(void)
{
    return (uintptr_t)rig.data + (rig_random() % 16 ? rig_random() % PAGE : PAGE - rig_random() % 9);
}

uint64_t rig_value(void)
{
    switch (rig_random() % 5) {
    case 0:
        return rig_random() % 5 - 2;
    case 1:
        return BIT(8 * (1 + rig_random() % 8) - 1) + rig_random() % 3 - 1;
    case 2:
        return rig_random() % 70;
    case 3:
        return rig_address();
    default:
        return rig_random();
    }
}

static void protect(uint64_t address, size_t size, int protection)
{
    require(mprotect((void *)(uintptr_t)address, size, protection) == 0, "mprotect failed");
}

void rig_seed(uint64_t seed)
{
    if (!rig.arena) {
        uint8_t *whole = mmap(NULL, ARENA_SIZE + 8 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(whole != MAP_FAILED, "mmap failed");
        rig.arena = whole + -(uintptr_t)whole % PAGE;
        rig.code = rig.arena + ARENA_SIZE;
        rig.stack = rig.code + 2 * PAGE;
        rig.data = rig.stack + 2 * PAGE;
        protect((uintptr_t)rig.code, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
        protect((uintptr_t)rig.stack, PAGE, PROT_READ | PROT_WRITE);
        protect((uintptr_t)rig.data, PAGE, PROT_READ | PROT_WRITE);
        for (size_t i = 0; i < PAGE; i += 8)
            bytes_store(rig.data + i, 8, false, rig_value());
        for (size_t i = 0; i < PAGE; i += cpu->trap.size)
            memcpy(rig.code + i, cpu->trap.data, cpu->trap.size);
    }
    rig.random = seed;
}

/* One signal goes into the code and the next comes out, so every register is ours to set and to read. */
static void switch_context(int signal, siginfo_t *info, void *argument)
{
    (void)info;
    mcontext_t *context = &((ucontext_t *)argument)->uc_mcontext;
    if (signal == SIGUSR1)
        rig.own = *context;
    rig.signal = signal;
    for (unsigned number = 0; number <= cpu->flags; number++) {
        uint64_t *value = register_in(context, number), mask = number == cpu->flags ? status_flags : UINT64_MAX;
        rig.stop.value[number] = *value & mask;
        *value = signal == SIGUSR1 ? (*value & ~mask) | rig.start.value[number] : *register_in(&rig.own, number);
    }
    if (signal == SIGTRAP)
        rig.stop.value[arch->pc] -= arch->breakpoint_pc_advance;
}

static uint8_t *stack_window(void)
{
    return rig.stack + PAGE / 2 - STACK_WINDOW / 2;
}

static void run(void)
{
    static _Alignas(16) char stack[PAGE];
    struct sigaction before[COUNT_OF(signals)];
    stack_t stack_before;
    for (size_t i = 0; i < STACK_WINDOW; i += 8)
        bytes_store(stack_window() + i, 8, false, (uintptr_t)rig.code + i);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &stack_before);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_sigaction = switch_context, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                  &before[i]);
    raise(SIGUSR1);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    sigaltstack(&stack_before, NULL);
}

static uint64_t site(void)
{
    return (uintptr_t)rig.code + PAGE / 2;
}

static void write_code(uint64_t address, const void *bytes, size_t size)
{
    char *place = memcpy((void *)(uintptr_t)address, bytes, size);
    __builtin___clear_cache(place, place + size);
}

static void write_site(struct span code)
{
    for (size_t at = 0; at < 2 * COVER_LIMIT; at += cpu->trap.size)
        write_code(site() + at, cpu->trap.data, cpu->trap.size);
    write_code(site(), code.data, code.size);
}

static void choose_registers(void)
{
    for (unsigned number = 0; number < arch->pc; number++)
        rig.start.value[number] = rig_value();
    rig.start.value[arch->sp] = (uintptr_t)rig.stack + PAGE / 2;
    rig.start.value[arch->pc] = site();
    rig.start.value[cpu->flags] = rig_random() & status_flags;
}

static bool patch(struct pad *pad, struct cover *cover, unsigned kind, uint8_t lead, const bytecode_list *conditions)
{
    *cover = (struct cover){.address = site(), .lead = lead};
    if (!cpu->plan(arch, (struct span){(const uint8_t *)(uintptr_t)site(), COVER_LIMIT}, kind, cover))
        return false;
    struct range room = {(uintptr_t)rig.arena, (uintptr_t)rig.code - PAGE};
    *pad = (struct pad){.cpu = cpu, .address = pad_place(cover, room)};
    require(pad->address != 0, "the pad has no place");
    if (pad_generate(pad, arch, cover, conditions))
        return false;
    protect(pad->address & -(uint64_t)PAGE, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    write_code(pad->address, pad->code, pad->size);
    write_code(site(), pad->jump, cover->size);
    return true;
}

static size_t read_own(void *context, uint64_t address, void *bytes, size_t size)
{
    (void)context;
    memcpy(bytes, (const void *)(uintptr_t)address, size);
    return size;
}

static size_t read_data(void *context, uint64_t address, void *bytes, size_t size)
{
    uint64_t offset = address - (uintptr_t)rig.data;
    rig.has_strayed |= offset > PAGE + 8 && address >= PAD_LOWEST_LOAD && !(address >> 55 & 1);
    return offset <= PAGE - size ? read_own(context, address, bytes, size) : 0;
}

static bool read_register(void *context, unsigned index, uint64_t *value)
{
    (void)context;
    unsigned number = index < arch->features->count ? arch->features->registers[index].number : REGISTER_NONE;
    *value = number <= arch->pc ? rig.start.value[number] : 0;
    return number <= arch->pc;
}

static enum status interpret(struct span code, uint64_t *value)
{
    struct agent_target target = {.memory = {read_data, NULL}, .read_register = read_register, .address_size = 8};
    rig.has_strayed = false;
    return agent_evaluate(code, &target, value);
}

/* As the server does at every stop. Gives the stage, or PAD_MOVED outside the pad. */
static enum pad_stage roll_back(const struct pad *pad)
{
    const struct pad_mark *mark = pad_mark_at(pad, rig.stop.value[arch->pc]);
    require(!mark || pad_roll_back(pad, arch, mark, &(struct unspool_memory){read_own, NULL}, &rig.stop), "no frame");
    return mark ? mark->stage : PAD_MOVED;
}

static void require_nothing_changed(uint64_t pc)
{
    for (unsigned number = 0; number <= cpu->flags; number++)
        require(rig.stop.value[number] == (number == arch->pc ? pc : rig.start.value[number]), "a register changed");
    for (size_t i = 0; i < STACK_WINDOW; i += 8)
        require(bytes_load(stack_window() + i, 8, false) == (uintptr_t)rig.code + i, "the red zone changed");
}

static void stop_anywhere(const struct pad *pad)
{
    size_t offset = 0;
    struct instruction instruction;
    for (size_t wanted = rig_random() % (pad->moved + 1); offset < wanted; offset += instruction.length)
        require(arch->decode(arch, (struct span){pad->code + offset, pad->size - offset},
                             (struct code_point){pad->address + offset, 0}, &instruction) == STATUS_OK,
                "the pad holds something that is no instruction");
    write_code(pad->address + offset, cpu->trap.data, cpu->trap.size);
    run();
    bool has_passed = rig.stop.value[arch->pc] == site() + sizeof no_op;
    roll_back(pad);
    require_nothing_changed(has_passed ? site() + sizeof no_op : site());
}

static enum rig_outcome compare(struct span code)
{
    static struct pad pad;
    struct cover cover;
    struct buffer condition = {(char *)code.data, code.size, code.size, false};
    uint64_t value = 0;
    rig.subject = code;
    write_site((struct span){no_op, sizeof no_op});
    if (!patch(&pad, &cover, 0, 0, &(bytecode_list){&condition, 1, 1}))
        return RIG_REFUSED;
    enum status status = interpret(code, &value);
    run();
    bool stops = roll_back(&pad) < PAD_MOVED;
    require(rig.has_strayed || stops == (status != STATUS_OK || value != 0), "the interpreter disagrees");
    require(status != STATUS_OK || rig.signal == SIGTRAP, "the pad faults");
    require_nothing_changed(stops ? site() : site() + sizeof no_op);
    stop_anywhere(&pad);
    return rig.has_strayed ? RIG_STRAYED : status == STATUS_OK ? RIG_AGREED : RIG_FAILED;
}

enum rig_outcome rig_check_condition(struct span code)
{
    choose_registers();
    return compare(code);
}

/* The exclusive or with the interpreter's value is false only if every bit agrees. */
enum rig_outcome rig_check_value(struct span code)
{
    AUTO_BUFFER struct buffer whole = {0};
    uint64_t value = 0;
    uint8_t ending[] = {OP_CONST64, 0, 0, 0, 0, 0, 0, 0, 0, OP_BIT_XOR, OP_END};
    buffer_add(&whole, code.data, code.size);
    buffer_add_char(&whole, OP_END);
    enum rig_outcome outcome = rig_check_condition(buffer_span(&whole));
    if (outcome != RIG_AGREED || interpret(buffer_span(&whole), &value) != STATUS_OK)
        return outcome;
    bytes_store(ending + 1, 8, true, value);
    buffer_truncate(&whole, code.size);
    buffer_add(&whole, ending, sizeof ending);
    return compare(buffer_span(&whole));
}

static void try_guards(const struct cover *cover)
{
    FOR_EACH_BIT (offset, cover->inner) {
        rig.start.value[arch->pc] = site() + (unsigned)offset;
        run();
        require(rig.signal == SIGTRAP || rig.signal == SIGILL, "a guard does not trap");
        require_nothing_changed(rig.start.value[arch->pc]);
    }
}

/* Every way out ends at a trap, since registers and the stack point into a page of them. */
static bool compare_move(struct span instructions, unsigned kind, uint8_t lead)
{
    static struct pad pad;
    struct cover cover;
    struct buffer never = {(char[]){OP_CONST8, 0, OP_END}, 3, 3, false};
    uint8_t stack[STACK_WINDOW];
    choose_registers();
    rig.start.value[0] = (uintptr_t)rig.code + 4 * (rig_random() % 64);
    rig.start.value[1] = rig_random() % 2 ? 0 : rig_random();
    rig.start.value[3] = rig.start.value[arch->pc - 2] = (uintptr_t)stack_window() + STACK_WINDOW - 8;
    write_site(instructions);
    run();
    struct unspool_registers expected = rig.stop;
    int signal = rig.signal;
    memcpy(stack, stack_window(), sizeof stack);
    if (!patch(&pad, &cover, kind, lead, &(bytecode_list){&never, 1, 1}))
        return false;
    run();
    require(roll_back(&pad) >= PAD_MOVED && rig.signal == signal, "it ends in another way");
    require(memcmp(&expected, &rig.stop, sizeof expected) == 0, "the registers differ");
    require(signal != SIGTRAP || memcmp(stack, stack_window(), sizeof stack) == 0, "the stack differs");
    try_guards(&cover);
    return true;
}

unsigned rig_check_move(struct span instructions, uint8_t lead)
{
    unsigned ways = 0;
    rig.subject = instructions;
    for (unsigned kind = 0; kind < cpu->cover_kinds; kind++)
        ways += compare_move(instructions, kind, lead);
    return ways;
}
