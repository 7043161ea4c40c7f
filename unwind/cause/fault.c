/* Faults: what the instruction tried to do, and what lies at that address. */
#include "unwind/cause/inquest.h"

#include "arch/abi.h"
#include "arch/execute.h"
#include "unwind/modules/regions.h"

#include <inttypes.h>

enum {
    NULL_REACH = 64 << 10,  /* the kernel maps nothing this low */
    PROBE_REACH = 64 << 10, /* beyond SP, where a function may touch the stack that it is about to take */
    DEEP_STACK_FRAMES = 1 << 22,
    X86_ADDRESS_BITS = 48,
    FLAGS_MASK = 0xf,
    VECTOR_SIZE = 16, /* the smallest */
};

static const char *const verbs[] = {"access to", "read from", "write to", "jump to"};

static bool read_real(void *context, uint64_t address, void *bytes, size_t size)
{
    return memory_read(context, address, bytes, size);
}

static bool find_region(const struct inquest *inquest, uint64_t address, struct unspool_mapping *region)
{
    const struct unspool_mapping *given = inquest->death->region;
    if (given)
        *region = *given;
    return given || space_region_at(inquest->space, address, region);
}

static bool is_canonical(uint64_t address)
{
    return (uint64_t)sign_extend(address, X86_ADDRESS_BITS) == address;
}

static bool is_unreadable(const struct inquest *inquest, uint64_t address)
{
    return !memory_read(inquest->memory, address, &(uint8_t){0}, 1);
}

/* What the memory's map alone shows. A file may only seem too short because it is not at hand, so that takes SIGBUS. */
static bool must_fault(const struct inquest *inquest, struct access access)
{
    struct unspool_mapping region;
    if (!space_region_at(inquest->space, access.address, &region))
        return is_unreadable(inquest, access.address);
    if (!region.permissions ||
        (access.kind == ACCESS_WRITE && !(region.permissions & (UNSPOOL_WRITE | UNSPOOL_AS_IN_FILE))))
        return true;
    return inquest->death->signal == FATAL_BUS && region.path && is_unreadable(inquest, access.address);
}

/* With no address from the kernel, the one that could not have been reached. */
static bool is_culprit(const struct inquest *inquest, const uint64_t *reported, struct access access, unsigned size)
{
    if (reported)
        return *reported - access.address < MAX(size, inquest->arch->address_size);
    if (inquest->death->has_details)
        return !is_canonical(access.address) || (size >= VECTOR_SIZE && access.address % size);
    return must_fault(inquest, access);
}

/* Goes through the instruction's operations one at a time, since an address may come from an earlier one. */
static struct access find_operand(struct inquest *inquest, const struct instruction *whole, const uint64_t *reported)
{
    const struct unspool_arch *arch = inquest->arch;
    struct unspool_memory memory = *inquest->memory;
    struct instruction start = *whole;
    for (start.operation_count = 0; start.operation_count < whole->operation_count; start.operation_count++) {
        const struct operation *next = &whole->operations[start.operation_count];
        struct unspool_registers registers = inquest->registers;
        execute_known(arch, &start, &(struct execute_memory){read_real, NULL, &memory}, &registers);
        if (next->kind < OPERATION_LOAD || next->kind > OPERATION_SCRIBBLE ||
            ((BIT(next->base) | BIT(next->index)) & ~registers.known & ~BIT(REGISTER_NONE)))
            continue;
        uint64_t base = next->base == REGISTER_NONE ? 0 : registers.value[next->base];
        uint64_t index = next->index == REGISTER_NONE ? 0 : registers.value[next->index];
        struct access access = {next->kind == OPERATION_LOAD ? ACCESS_READ : ACCESS_WRITE,
                                arch_wrap(arch, base + (index << next->shift) + (uint64_t)next->immediate)};
        if (is_culprit(inquest, reported, access, next->size))
            return (struct access){access.kind, reported ? *reported : access.address};
    }
    return (struct access){ACCESS_UNKNOWN, reported ? *reported : 0};
}

static bool is_skipped(const struct unspool_arch *arch, const struct instruction *instruction, uint32_t mode)
{
    return (mode & MODE_NULLIFIED) ||
           ((instruction->traits & TRAIT_PREDICATED) && instruction->condition != CONDITION_ALWAYS &&
            arch->condition_holds && (mode & MODE_CONDITION_KNOWN) &&
            !arch->condition_holds(instruction->condition, mode >> MODE_CONDITION_SHIFT & FLAGS_MASK));
}

struct access fault_find_access(struct inquest *inquest, const uint64_t *reported)
{
    const struct unspool_arch *arch = inquest->arch;
    struct instruction *instruction = &inquest->walker->instruction;
    struct code_point at = arch_interrupted_at(arch, &inquest->registers);
    if (reported ? *reported == at.address : space_code_at(inquest->space, at.address, NULL) == CODE_ABSENT)
        return (struct access){ACCESS_JUMP, at.address};
    if (code_decode(&inquest->walker->code, at, instruction) != STATUS_OK || is_skipped(arch, instruction, at.mode))
        return (struct access){ACCESS_UNKNOWN, reported ? *reported : 0};
    struct access access = find_operand(inquest, instruction, reported);
    if (access.kind != ACCESS_UNKNOWN)
        return access;
    struct flow_forecast forecast = execute_forecast(arch, instruction, at, inquest->memory, &inquest->registers);
    if (!reported && arch->address_size == 8 && forecast.has_target && !is_canonical(forecast.target.address))
        return (struct access){ACCESS_JUMP, forecast.target.address};
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    if (!arch->linux_abi || !arch->linux_abi->list_operands ||
        !memory_read(inquest->memory, at.address, bytes, instruction->length))
        return access;
    arch->linux_abi->list_operands(arch, (struct span){bytes, instruction->length}, at.address, instruction);
    return find_operand(inquest, instruction, reported);
}

/* The address lies in or just beyond the innermost frame, and the frames before that are whole. A wild SP has none. */
static bool explain_overflow(struct inquest *inquest, uint64_t address)
{
    const struct unspool_arch *arch = inquest->arch;
    uint64_t sp = inquest->registers.value[arch->sp], last_sp = sp;
    struct unspool_frame frame;
    struct unspool_mapping region;
    inquest_walk(inquest, DEEP_STACK_FRAMES);
    if (!unspool_walk_step(inquest->walker, &frame) || stack_depth(arch, sp, address) < -PROBE_REACH ||
        stack_depth(arch, frame.has_cfa ? frame.cfa : sp, address) > (int64_t)arch->red_zone ||
        (find_region(inquest, address, &region) && (region.permissions & UNSPOOL_WRITE)))
        return false;
    uint64_t count = 1;
    for (; unspool_walk_step(inquest->walker, &frame) && frame.method != UNSPOOL_METHOD_SIGNAL; count++)
        last_sp = frame.has_sp ? frame.sp : last_sp;
    return count > 2 &&
           inquest_conclude(inquest, "stack-overflow",
                            "stack overflow: %" PRIu64 " frames take %" PRIu64 " KiB, and there is no more", count,
                            (uint64_t)stack_depth(arch, sp, last_sp) >> 10);
}

static bool explain_protection(struct inquest *inquest, struct access access, struct unspool_mapping region)
{
    const char *what = "memory that permits no access";
    if (access.kind == ACCESS_JUMP && !(region.permissions & UNSPOOL_EXECUTE))
        what = "data, not code";
    else if (access.kind != ACCESS_READ && (region.permissions & (UNSPOOL_READ | UNSPOOL_AS_IN_FILE)) &&
             !(region.permissions & UNSPOOL_WRITE))
        what = "read-only", access.kind = ACCESS_WRITE;
    else if (region.permissions)
        what = "protected";
    return inquest_conclude(inquest, "protection", "%s 0x%" PRIx64 ", which is %s%s%s", verbs[access.kind],
                            access.address, what, region.path ? ", in " : "", region.path ? region.path : "");
}

static bool explain_bad_address(struct inquest *inquest, struct access access)
{
    const struct death *death = inquest->death;
    struct unspool_mapping region = {.permissions = access.kind == ACCESS_WRITE ? UNSPOOL_READ : UNSPOOL_WRITE};
    bool is_general = death->has_details && death->code == CODE_FROM_KERNEL;
    if (is_general && is_canonical(access.address))
        return inquest_conclude(inquest, "misaligned", "misaligned %s 0x%" PRIx64, verbs[access.kind], access.address);
    if (access.address < NULL_REACH)
        return inquest_conclude(inquest, "null-pointer", "null pointer: %s 0x%" PRIx64, verbs[access.kind],
                                access.address);
    if (access.kind != ACCESS_JUMP && explain_overflow(inquest, access.address))
        return true;
    bool is_mapped = find_region(inquest, access.address, &region);
    if (death->has_details ? death->code == CODE_NOT_PERMITTED : is_mapped)
        return explain_protection(inquest, access, region);
    if (is_general)
        return inquest_conclude(inquest, "unmapped", "%s 0x%" PRIx64 ", which is not a canonical address",
                                verbs[access.kind], access.address);
    return (!death->has_details || death->code == CODE_NOT_MAPPED) &&
           inquest_conclude(inquest, "unmapped", "%s 0x%" PRIx64 ", where nothing is mapped", verbs[access.kind],
                            access.address);
}

static bool explain_bus_error(struct inquest *inquest, struct access access)
{
    struct unspool_mapping region;
    if (inquest->death->code == CODE_MISALIGNED)
        return inquest_conclude(inquest, "misaligned", "misaligned %s 0x%" PRIx64, verbs[access.kind], access.address);
    return inquest->death->code == CODE_NO_SUCH_PAGE && find_region(inquest, access.address, &region) && region.path &&
           inquest_conclude(inquest, "truncated-file",
                            "%s offset %" PRIu64 " of %s, which the file does not have: it is shorter than its "
                            "mapping, as after being truncated, or its storage has failed",
                            verbs[access.kind], region.offset + (access.address - region.start), region.path);
}

bool explain_fault(struct inquest *inquest)
{
    const struct death *death = inquest->death;
    if (death->signal == FATAL_FPE)
        return death->has_details && death->code == CODE_DIVISION &&
               inquest_conclude(inquest, "arithmetic", "integer division by zero, or with a result that does not fit");
    if (death->signal == FATAL_ILL)
        return false;
    bool has_address = death->has_details && death->code != CODE_FROM_KERNEL;
    struct access access = fault_find_access(inquest, has_address ? &death->address : NULL);
    if (!has_address && access.kind == ACCESS_UNKNOWN)
        return false;
    /* x86 gives SIGBUS for a non-canonical address that is based on the stack or frame pointer. */
    if (death->signal == FATAL_BUS && (has_address || !death->has_details))
        return has_address && explain_bus_error(inquest, access);
    return explain_bad_address(inquest, access);
}

bool fault_infer(struct inquest *inquest, struct death *fault)
{
    struct unspool_mapping region;
    struct access access = fault_find_access(inquest, NULL);
    if (access.kind == ACCESS_UNKNOWN)
        return false;
    bool is_mapped = space_region_at(inquest->space, access.address, &region);
    bool is_permitted =
        is_mapped && access.kind != ACCESS_JUMP &&
        (region.permissions & (UNSPOOL_AS_IN_FILE | (access.kind == ACCESS_WRITE ? UNSPOOL_WRITE : UNSPOOL_READ)));
    *fault = (struct death){is_permitted ? FATAL_BUS : FATAL_SEGV, .has_details = true, .address = access.address};
    fault->code = is_permitted ? CODE_NO_SUCH_PAGE : is_mapped ? CODE_NOT_PERMITTED : CODE_NOT_MAPPED;
    if (inquest->arch->linux_abi && inquest->arch->linux_abi->list_operands && !is_canonical(access.address))
        fault->code = CODE_FROM_KERNEL;
    return true;
}
