#include "unwind/values/machine.h"

#ifdef HAVE_LIBDWARF
#include <dwarf.h>
#include <string.h>

enum {
    EXTENDED_FLOAT_SIZE = 10,
};

static const struct operand unknown;

static const struct unspool_arch *arch_of(const struct machine *machine)
{
    return machine->activation->reading->arch;
}

static struct operand with_bits(struct operand type, uint64_t bits)
{
    type.bits = type.size ? zero_extend(bits, type.size * 8U) : 0;
    return type;
}

static struct operand generic(const struct machine *machine, uint64_t bits)
{
    return with_bits((struct operand){.size = (uint8_t)machine->unit->address_size}, bits);
}

static void push(struct machine *machine, struct operand operand)
{
    machine->code.failed |= machine->depth == MACHINE_STACK_LIMIT;
    if (machine->depth < MACHINE_STACK_LIMIT)
        machine->stack[machine->depth++] = operand;
}

static struct operand peek(struct machine *machine, unsigned index)
{
    machine->code.failed |= index >= machine->depth;
    return index < machine->depth ? machine->stack[machine->depth - 1 - index] : unknown;
}

struct operand machine_pop(struct machine *machine)
{
    struct operand top = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return top;
}

static int64_t as_signed(struct operand operand)
{
    return sign_extend(operand.bits, operand.size * 8U);
}

static double as_double(struct operand operand)
{
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)operand.bits};
    union {
        uint64_t bits;
        double value;
    } wide = {operand.bits};
    if (operand.kind != OPERAND_FLOAT)
        return operand.kind == OPERAND_SIGNED ? (double)as_signed(operand) : (double)operand.bits;
    return operand.size == sizeof narrow ? narrow.value : wide.value;
}

static struct operand with_double(struct operand type, double value)
{
    union {
        float value;
        uint32_t bits;
    } narrow = {(float)value};
    union {
        double value;
        uint64_t bits;
    } wide = {value};
    return with_bits(type, type.size == sizeof narrow ? narrow.bits : wide.bits);
}

/* A float in a register of another width is only taken where the register's own bits say how it is held. */
static bool read_other_register(const struct unspool_arch *arch, const struct other_register *from, uint8_t *bytes,
                                size_t size)
{
    if (from->size == EXTENDED_FLOAT_SIZE && (size == sizeof(float) || size == sizeof(double))) {
        struct operand type = {.size = (uint8_t)size, .kind = OPERAND_FLOAT};
        bytes_store(bytes, size, false, with_double(type, (double)extended_float(from->bytes)).bits);
        return true;
    }
    bool is_boxed = from->size == 8 && size == 4 && bytes_load(from->bytes, 8, arch->big_endian) >> 32 == UINT32_MAX;
    bool is_vector = from->size == sizeof from->bytes && !arch->big_endian && size <= from->size;
    if (size != from->size && !is_vector && !(is_boxed && !arch->big_endian) && from->size != EXTENDED_FLOAT_SIZE)
        return false;
    memset(bytes, 0, size);
    memcpy(bytes, from->bytes, MIN(size, from->size));
    return true;
}

bool activation_register(const struct activation *activation, uint64_t dwarf, uint8_t *bytes, size_t size)
{
    const struct unspool_arch *arch = activation->reading->arch;
    const struct value_frame *frame = activation->frame;
    unsigned number = arch_register_from_dwarf(arch, dwarf);
    if (number != REGISTER_NONE) {
        if (!registers_has(&frame->registers, number) || size > arch->address_size)
            return false;
        bytes_store(bytes, size, arch->big_endian, frame->registers.value[number]);
        return true;
    }
    for (size_t i = 0; i < frame->other_count; i++)
        if (frame->others[i].dwarf == dwarf)
            return read_other_register(arch, &frame->others[i], bytes, size);
    return false;
}

bool read_register_location(struct cursor *code, unsigned op, uint64_t *dwarf)
{
    *dwarf = op == DW_OP_regx ? cursor_uleb(code) : op - DW_OP_reg0;
    return op == DW_OP_regx || (op >= DW_OP_reg0 && op <= DW_OP_reg31);
}

static struct operand register_value(const struct machine *machine, uint64_t dwarf, struct operand type)
{
    uint8_t bytes[sizeof type.bits];
    return type.size && activation_register(machine->activation, dwarf, bytes, type.size)
               ? with_bits(type, bytes_load(bytes, type.size, arch_of(machine)->big_endian))
               : unknown;
}

static struct operand offset_by(struct machine *machine, struct operand base)
{
    return with_bits(base, base.bits + (uint64_t)cursor_sleb(&machine->code));
}

/* Reads a reference to a base type. One that is too wide for an operand gives an unknown one. */
static struct operand read_type(const struct machine *machine, struct cursor *code)
{
    uint64_t offset = cursor_uleb(code);
    if (offset == 0)
        return generic(machine, 0);
    AUTO_DIE struct die type = unit_die_at(machine->unit, machine->unit->extent.start + offset);
    uint64_t size = die_number(type, DW_AT_byte_size, 0), encoding = die_number(type, DW_AT_encoding, 0);
    uint8_t kind = encoding == DW_ATE_float                                      ? OPERAND_FLOAT
                   : encoding == DW_ATE_signed || encoding == DW_ATE_signed_char ? OPERAND_SIGNED
                                                                                 : OPERAND_UNSIGNED;
    bool fits = kind == OPERAND_FLOAT ? size == sizeof(float) || size == sizeof(double) : size <= sizeof(uint64_t);
    return fits ? (struct operand){0, (uint8_t)size, kind} : unknown;
}

static struct operand load(struct machine *machine, size_t size, struct operand type)
{
    struct operand address = machine_pop(machine);
    uint8_t bytes[sizeof type.bits];
    bool is_read = address.size && size <= sizeof bytes &&
                   reading_read(machine->activation->reading, address.bits, bytes, size) == size;
    return is_read ? with_bits(type, bytes_load(bytes, size, arch_of(machine)->big_endian)) : unknown;
}

static struct operand convert(struct operand from, struct operand type)
{
    if (!from.size || !type.size)
        return unknown;
    if (type.kind == OPERAND_FLOAT)
        return with_double(type, as_double(from));
    if (from.kind != OPERAND_FLOAT)
        return with_bits(type, from.kind == OPERAND_SIGNED ? (uint64_t)as_signed(from) : from.bits);
    double value = as_double(from);
    return value > (double)INT64_MIN && value < (double)INT64_MAX ? with_bits(type, (uint64_t)(int64_t)value) : unknown;
}

static struct operand frame_base(const struct machine *machine)
{
    const struct activation *activation = machine->activation;
    if (!activation->unit)
        return unknown;
    AUTO_DIE struct die function = unit_die_at(activation->unit, activation->function);
    uint64_t base, address = module_dwarf_file_address(activation->dwarf, activation->address);
    struct span expression = die_expression_at(function, DW_AT_frame_base, address, false);
    bool is_circular = expression.size > 0 && expression.data[0] == DW_OP_fbreg;
    return !is_circular && expression_number(activation, activation->unit, expression, &base) ? generic(machine, base)
                                                                                              : unknown;
}

/* Compilers ask only for a register, or for what one pointed to. */
static struct operand value_at_entry(struct machine *machine)
{
    struct cursor inner = cursor_make(cursor_take(&machine->code, cursor_uleb(&machine->code)), false);
    struct parameter parameter = {.is_register = true};
    struct operand type = generic(machine, 0);
    unsigned op = cursor_u8(&inner);
    if (op == DW_OP_regval_type || op == DW_OP_GNU_regval_type) {
        parameter.key = cursor_uleb(&inner);
        type = read_type(machine, &inner);
    } else if (op >= DW_OP_breg0 && op <= DW_OP_breg31 && cursor_sleb(&inner) == 0) {
        parameter = (struct parameter){true, op - DW_OP_breg0, .wants_data = cursor_left(&inner) > 0};
        if (parameter.wants_data && (op = cursor_u8(&inner)) != DW_OP_deref)
            type.size = op == DW_OP_deref_size ? cursor_u8(&inner) : 0;
    } else if (!read_register_location(&inner, op, &parameter.key)) {
        return unknown;
    }
    uint64_t bits;
    if (inner.failed || cursor_left(&inner) || !type.size || type.size > sizeof bits ||
        !entry_value(machine->activation, parameter, &bits))
        return unknown;
    return parameter.wants_data ? generic(machine, with_bits(type, bits).bits) : with_bits(type, bits);
}

static struct operand value_of_parameter(struct machine *machine)
{
    struct parameter parameter = {.key = machine->unit->extent.start + cursor_u32(&machine->code)};
    uint64_t bits;
    return entry_value(machine->activation, parameter, &bits) ? generic(machine, bits) : unknown;
}

static struct operand relocated(const struct machine *machine, uint64_t address)
{
    /* A linker leaves a variable that it discards at 0, or at the very top. */
    const struct module_dwarf *dwarf = machine->activation->dwarf;
    bool is_discarded = address == 0 || generic(machine, address + 1).bits == 0;
    return dwarf && !is_discarded ? generic(machine, module_dwarf_target_address(dwarf, address)) : unknown;
}

static struct operand typed_constant(struct machine *machine)
{
    struct operand type = read_type(machine, &machine->code);
    struct span bytes = cursor_take(&machine->code, cursor_u8(&machine->code));
    return bytes.size == type.size ? with_bits(type, bytes_load(bytes.data, bytes.size, machine->code.big_endian))
                                   : unknown;
}

/* An operation that takes nothing from the stack but an address to load from. */
static struct operand produce(struct machine *machine, unsigned op)
{
    struct cursor *code = &machine->code;
    const struct value_frame *frame = machine->activation->frame;
    uint64_t number;
    switch (op) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return generic(machine, op - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_const8s:
        number = 1U << (op - DW_OP_const1u) / 2;
        number = (op - DW_OP_const1u) % 2 ? (uint64_t)cursor_signed(code, (size_t)number)
                                          : cursor_unsigned(code, (size_t)number);
        return generic(machine, number);
    case DW_OP_constu:
    case DW_OP_consts:
        return generic(machine, op == DW_OP_constu ? cursor_uleb(code) : (uint64_t)cursor_sleb(code));
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
        return generic(machine, unit_indexed_address(machine->unit, cursor_uleb(code)));
    case DW_OP_const_type:
    case DW_OP_GNU_const_type:
        return typed_constant(machine);
    case DW_OP_addr:
        return relocated(machine, cursor_unsigned(code, machine->unit->address_size));
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return relocated(machine, unit_indexed_address(machine->unit, cursor_uleb(code)));
    case DW_OP_breg0 ... DW_OP_breg31:
    case DW_OP_bregx:
        number = op == DW_OP_bregx ? cursor_uleb(code) : op - DW_OP_breg0;
        return offset_by(machine, register_value(machine, number, generic(machine, 0)));
    case DW_OP_regval_type:
    case DW_OP_GNU_regval_type:
        number = cursor_uleb(code);
        return register_value(machine, number, read_type(machine, code));
    case DW_OP_fbreg:
        return offset_by(machine, frame_base(machine));
    case DW_OP_call_frame_cfa:
        return frame->has_cfa ? generic(machine, frame->cfa) : unknown;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return value_at_entry(machine);
    case DW_OP_GNU_parameter_ref:
        return value_of_parameter(machine);
    case DW_OP_deref:
    case DW_OP_deref_size:
        number = op == DW_OP_deref ? machine->unit->address_size : cursor_u8(code);
        return load(machine, (size_t)number, generic(machine, 0));
    case DW_OP_deref_type:
    case DW_OP_GNU_deref_type:
        number = cursor_u8(code);
        return load(machine, (size_t)number, read_type(machine, code));
    case DW_OP_dup:
    case DW_OP_over:
    case DW_OP_pick:
        return peek(machine, op == DW_OP_pick ? cursor_u8(code) : op == DW_OP_over);
    default:
        code->failed = true;
        return unknown;
    }
}

static struct operand unary(struct machine *machine, unsigned op, struct operand operand)
{
    bool is_float = operand.kind == OPERAND_FLOAT;
    uint64_t sign = operand.size ? BIT(operand.size * 8 - 1) : 0;
    switch (op) {
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        return convert(operand, read_type(machine, &machine->code));
    case DW_OP_reinterpret:
    case DW_OP_GNU_reinterpret: {
        struct operand type = read_type(machine, &machine->code);
        return operand.size ? with_bits(type, operand.bits) : unknown;
    }
    case DW_OP_plus_uconst:
        return with_bits(operand, operand.bits + cursor_uleb(&machine->code));
    case DW_OP_abs:
        if (!(operand.bits & sign) || operand.kind == OPERAND_UNSIGNED)
            return operand;
        return with_bits(operand, is_float ? operand.bits ^ sign : -operand.bits);
    case DW_OP_neg:
        return with_bits(operand, is_float ? operand.bits ^ sign : -operand.bits);
    case DW_OP_not:
        return with_bits(operand, ~operand.bits);
    default:
        machine->activation->reading->met_thread_local = true;
        return unknown;
    }
}

static bool compare(unsigned op, struct operand left, struct operand right)
{
    bool is_float = left.kind == OPERAND_FLOAT;
    bool is_equal = is_float ? as_double(left) == as_double(right) : left.bits == right.bits;
    bool is_less = is_float                        ? as_double(left) < as_double(right)
                   : left.kind == OPERAND_UNSIGNED ? left.bits < right.bits
                                                   : as_signed(left) < as_signed(right);
    bool is_greater = is_float ? as_double(left) > as_double(right) : !is_less && !is_equal;
    return op == DW_OP_eq   ? is_equal
           : op == DW_OP_ne ? !is_equal
           : op == DW_OP_lt ? is_less
           : op == DW_OP_le ? is_less || is_equal
           : op == DW_OP_gt ? is_greater
                            : is_greater || is_equal;
}

static struct operand float_arithmetic(unsigned op, struct operand left, struct operand right)
{
    double a = as_double(left), b = as_double(right);
    if (op != DW_OP_plus && op != DW_OP_minus && op != DW_OP_mul && (op != DW_OP_div || b == 0))
        return unknown;
    return with_double(left, op == DW_OP_plus ? a + b : op == DW_OP_minus ? a - b : op == DW_OP_mul ? a * b : a / b);
}

/* The generic type is signed to divide, and unsigned to take a remainder. */
static struct operand divide(unsigned op, struct operand left, struct operand right)
{
    if (right.bits == 0)
        return unknown;
    if (left.kind == OPERAND_UNSIGNED || (op == DW_OP_mod && left.kind == OPERAND_GENERIC))
        return with_bits(left, op == DW_OP_div ? left.bits / right.bits : left.bits % right.bits);
    if (as_signed(right) == -1)
        return with_bits(left, op == DW_OP_div ? -left.bits : 0);
    return with_bits(
        left, (uint64_t)(op == DW_OP_div ? as_signed(left) / as_signed(right) : as_signed(left) % as_signed(right)));
}

static struct operand binary(const struct machine *machine, unsigned op, struct operand left, struct operand right)
{
    if (!left.size || !right.size)
        return unknown;
    if (op >= DW_OP_eq && op <= DW_OP_ne)
        return generic(machine, compare(op, left, right));
    if (left.kind == OPERAND_FLOAT)
        return float_arithmetic(op, left, right);
    switch (op) {
    case DW_OP_plus:
        return with_bits(left, left.bits + right.bits);
    case DW_OP_minus:
        return with_bits(left, left.bits - right.bits);
    case DW_OP_mul:
        return with_bits(left, left.bits * right.bits);
    case DW_OP_and:
        return with_bits(left, left.bits & right.bits);
    case DW_OP_or:
        return with_bits(left, left.bits | right.bits);
    case DW_OP_xor:
        return with_bits(left, left.bits ^ right.bits);
    case DW_OP_shl:
        return with_bits(left, right.bits < 64 ? left.bits << right.bits : 0);
    case DW_OP_shr:
        return with_bits(left, right.bits < 64 ? left.bits >> right.bits : 0);
    case DW_OP_shra:
        return with_bits(left, (uint64_t)(as_signed(left) >> MIN(right.bits, 63)));
    default:
        return divide(op, left, right);
    }
}

static void branch(struct machine *machine, unsigned op)
{
    int64_t distance = cursor_signed(&machine->code, 2);
    struct operand condition = op == DW_OP_bra ? machine_pop(machine) : generic(machine, 1);
    machine->code.failed |= !condition.size;
    if (condition.bits)
        cursor_seek(&machine->code, machine->code.offset + (uint64_t)distance);
}

/* Moves the top entry down below `count` others. */
static void sink(struct machine *machine, unsigned count)
{
    struct operand top = peek(machine, 0);
    peek(machine, count);
    if (machine->code.failed)
        return;
    struct operand *place = &machine->stack[machine->depth - 1 - count];
    memmove(place + 1, place, count * sizeof *place);
    *place = top;
}

void machine_compute(struct machine *machine, unsigned op)
{
    struct operand operand;
    switch (op) {
    case DW_OP_convert:
    case DW_OP_GNU_convert:
    case DW_OP_reinterpret:
    case DW_OP_GNU_reinterpret:
    case DW_OP_plus_uconst:
    case DW_OP_abs:
    case DW_OP_neg:
    case DW_OP_not:
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        push(machine, unary(machine, op, machine_pop(machine)));
        break;
    case DW_OP_and ... DW_OP_mul:
    case DW_OP_or ... DW_OP_plus:
    case DW_OP_shl ... DW_OP_xor:
    case DW_OP_eq ... DW_OP_ne:
        operand = machine_pop(machine);
        push(machine, binary(machine, op, machine_pop(machine), operand));
        break;
    case DW_OP_bra:
    case DW_OP_skip:
        branch(machine, op);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        sink(machine, op == DW_OP_swap ? 1 : 2);
        break;
    case DW_OP_drop:
        machine_pop(machine);
        break;
    case DW_OP_nop:
        break;
    default:
        push(machine, produce(machine, op));
    }
}
#endif
