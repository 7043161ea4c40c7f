/* check_pads SEED COUNT: the compiler against the interpreter on generated expressions, and moved instructions against
 * the same in place. */
#include "base/buffer.h"
#include "base/cursor.h"
#include "target/debug/agent/opcodes.h"
#include "tests/patching/rig.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOVE_ROUNDS = 20,
};

#define CODE(bytes)                                 \
    {                                               \
        (const uint8_t *)(bytes), sizeof(bytes) - 1 \
    }
#define WORD(word)                                  \
    {                                               \
        (const uint8_t *)&(const uint32_t){word}, 4 \
    }

/* Register 0 points at traps, register 1 is often zero, and register 3 points at a pointer to traps. */
static const struct sample {
    struct span code;
    unsigned ways;
    uint8_t lead;
} samples[] = {
#ifdef __aarch64__
    {WORD(0x8b010002), 1, 0}, /* add x2, x0, x1 */
    {WORD(0xa9bf7bfd), 1, 0}, /* stp x29, x30, [sp, -16]! */
    {WORD(0xf9400022), 1, 0}, /* ldr x2, [x1], which faults */
    {WORD(0x30ffff45), 1, 0}, /* adr x5, . - 23 */
    {WORD(0xd0ffffe2), 1, 0}, /* adrp x2, . - 0x2000 */
    {WORD(0x58000205), 1, 0}, /* ldr x5, . + 64 */
    {WORD(0x17fffff0), 1, 0}, /* b . - 64 */
    {WORD(0x94000010), 1, 0}, /* bl . + 64 */
    {WORD(0x5400020b), 1, 0}, /* b.lt . + 64 */
    {WORD(0xb4fffe01), 1, 0}, /* cbz x1, . - 64 */
    {WORD(0xb7400201), 1, 0}, /* tbnz x1, 40, . + 64 */
    {WORD(0xd61f0000), 1, 0}, /* br x0 */
    {WORD(0xd65f0000), 1, 0}, /* ret x0 */
    {WORD(0xd63f0000), 0, 0}, /* blr x0 */
    {WORD(0xc85f7c62), 0, 0}, /* ldxr x2, [x3] */
    {WORD(0xd4200000), 0, 0}, /* brk */
#else
    {CODE("\x48\x8d\x05\x40\0\0\0"), 1, 0},               /* lea rax, [rip + 64] */
    {CODE("\x83\x3d\x40\0\0\0\x07"), 1, 0},               /* cmp dword [rip + 64], 7 */
    {CODE("\x55\x48\x89\xe5\x48\x83\xec\x20"), 2, 0},     /* push rbp; mov rbp, rsp; sub rsp, 32 */
    {CODE("\x41\x55\x41\x54\x55\x53\x31\xd2"), 2, 0},     /* push r13, r12, rbp and rbx; xor edx, edx */
    {CODE("\x50\x51\x52\x53\x55\x11\xca"), 2, 0},         /* five pushes; adc edx, ecx */
    {CODE("\x48\x85\xc9\x74\x40"), 1, 0},                 /* test rcx, rcx; jz */
    {CODE("\x7c\xc0\x8b\x11\x89\xca"), 2, 0},             /* jl; mov edx, [rcx], which faults; mov edx, ecx */
    {CODE("\x0f\x80\0\x01\0\0"), 1, 0},                   /* jo */
    {CODE("\xeb\x40\x0f\x1f\0"), 1, 0},                   /* jmp; padding */
    {CODE("\x8d\x47\x01\xc3\x66\x90"), 1, 0},             /* lea eax, [rdi + 1]; ret; padding */
    {CODE("\x89\xcf\xe8\x40\0\0\0"), 1, 0},               /* mov edi, ecx; call */
    {CODE("\x48\x89\xcf\xff\xd0"), 1, 0},                 /* mov rdi, rcx; call rax */
    {CODE("\x48\x89\xcf\xff\x13"), 1, 0},                 /* mov rdi, rcx; call [rbx] */
    {CODE("\x48\x89\xcf\xff\x11"), 1, 0},                 /* mov rdi, rcx; call [rcx], which faults */
    {CODE("\xff\x15\x40\0\0\0"), 1, 0},                   /* call [rip + 64], which faults */
    {CODE("\x48\x89\xcf\xff\xe0"), 1, 0},                 /* mov rdi, rcx; jmp rax */
    {CODE("\x89\xcf\xff\x54\x24\x08"), 0, 0},             /* mov edi, ecx; call [rsp + 8] */
    {CODE("\xff\xd0\x48\x89\xcf"), 0, 0},                 /* a call that would return into the jump */
    {CODE("\xc3\x48\x89\xcf\x55"), 0, 0},                 /* ret, and then other code */
    {CODE("\x48\x89\xcf\xe3\x40"), 0, 0},                 /* mov rdi, rcx; jrcxz */
    {CODE("\x6a\x27\x58\x0f\x05"), 0, 0},                 /* push 39; pop rax; syscall */
    {CODE("\x48\x89\xcf\x0f\x0b"), 0, 0},                 /* mov rdi, rcx; ud2 */
    {CODE("\x48\x89\x7c\x24\xf8\x90\x5d\xc3\x55"), 1, 5}, /* mov [rsp - 8], rdi; then nop; pop rbp; ret */
    {CODE("\x48\x83\xc2\x01\x11\xca\xc3\x55"), 2, 4},     /* add rdx, 1; then adc edx, ecx; ret */
    {CODE("\x48\x85\xc9\x74\x40\xff\xd0"), 1, 5},         /* test rcx, rcx; jz; then call rax */
    {CODE("\x48\x8b\x11\x89\xca\xc3\x55"), 1, 3},         /* mov rdx, [rcx], which faults; then mov edx, ecx; ret */
    {CODE("\x48\x89\xcf\x89\xca\xc3"), 0, 2},             /* a breakpoint inside an instruction */
    {CODE("\xeb\x40\x90\x90\x90\x90"), 0, 4},             /* and one that the lead does not run on to */
#endif
};

static void add(struct buffer *code, unsigned opcode, size_t size, uint64_t operand)
{
    uint8_t bytes[9] = {(uint8_t)opcode};
    bytes_store(bytes + 1, size, true, operand);
    buffer_add(code, bytes, 1 + size);
}

static void add_leaf(struct buffer *code)
{
    unsigned width = (unsigned)(rig_random() % 6);
#ifdef __aarch64__
    const unsigned registers = 33;
#else
    const unsigned registers = 17;
#endif
    if (width < 4)
        add(code, OP_CONST8 + width, (size_t)1 << width, rig_value());
    else
        add(code, OP_REG, 2, rig_random() % registers);
}

static void add_expression(struct buffer *code, unsigned levels, unsigned depth);

static void add_choice(struct buffer *code, unsigned levels, unsigned depth)
{
    size_t operand = 0;
    for (unsigned part = 0; part < 3; part++) {
        add_expression(code, levels, depth);
        if (part < 2)
            add(code, part == 0 ? OP_IF_GOTO : OP_GOTO, 2, 0);
        if (part > 0)
            bytes_store(code->data + operand, 2, true, code->size);
        operand = code->size - 2;
    }
}

static void add_binary(struct buffer *code)
{
    static const uint8_t opcodes[] = {OP_ADD,           OP_SUB,          OP_MUL,     OP_DIV_SIGNED, OP_DIV_UNSIGNED,
                                      OP_REM_SIGNED,    OP_REM_UNSIGNED, OP_LSH,     OP_RSH_SIGNED, OP_RSH_UNSIGNED,
                                      OP_BIT_AND,       OP_BIT_OR,       OP_BIT_XOR, OP_EQUAL,      OP_LESS_SIGNED,
                                      OP_LESS_UNSIGNED, OP_POP};
    add(code, opcodes[rig_random() % COUNT_OF(opcodes)], 0, 0);
}

/* Leaves one more value on a stack that has `depth`. */
static void add_expression(struct buffer *code, unsigned levels, unsigned depth)
{
    unsigned kind = levels-- == 0 ? 0 : (unsigned)(rig_random() % 12);
    if (kind == 0) {
        add_leaf(code);
    } else if (kind == 1 && depth > 0) {
        unsigned above = (unsigned)(rig_random() % depth);
        add(code, above ? OP_PICK : OP_DUP, above > 0, above);
    } else if (kind == 2) {
        add_choice(code, levels, depth);
    } else if (kind == 3) {
        if (rig_random() % 8)
            add(code, OP_CONST64, 8, rig_address());
        else
            add_expression(code, levels, depth);
        add(code, OP_REF8 + (unsigned)(rig_random() % 4), 0, 0);
    } else if (kind <= 5) {
        static const uint8_t opcodes[] = {OP_EXT, OP_ZERO_EXT, OP_LOG_NOT, OP_BIT_NOT};
        size_t which = rig_random() % COUNT_OF(opcodes);
        add_expression(code, levels, depth);
        add(code, opcodes[which], which < 2, rig_random() % 70);
    } else {
        unsigned count = kind == 6 ? 3 : 2;
        for (unsigned i = 0; i < count; i++)
            add_expression(code, levels, depth + i);
        if (kind <= 7)
            add(code, kind == 6 ? OP_ROT : OP_SWAP, 0, 0);
        while (--count > 0)
            add_binary(code);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    rig_seed(strtoull(argv[1], NULL, 10));
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        for (unsigned round = 0; round < MOVE_ROUNDS; round++) {
            unsigned ways = rig_check_move(sample->code, sample->lead);
            if (ways != sample->ways) {
                fprintf(stderr, "sample %td moves in %u ways\n", sample - samples, ways);
                return 1;
            }
        }
    }
    unsigned counts[RIG_OUTCOME_COUNT] = {0};
    for (unsigned long left = strtoul(argv[2], NULL, 10); left > 0; left--) {
        AUTO_BUFFER struct buffer code = {0};
        add_expression(&code, 1 + (unsigned)(rig_random() % 4), 0);
        counts[rig_check_value(buffer_span(&code))]++;
    }
    printf("%u agreed, %u failed alike, %u strayed, %u refused\n", counts[RIG_AGREED], counts[RIG_FAILED],
           counts[RIG_STRAYED], counts[RIG_REFUSED]);
    return 0;
}
