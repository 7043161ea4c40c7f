/* Where a variable is at one instruction: in memory, in registers, in pieces, or only as a computation. */
#include "unwind/values/machine.h"

#ifdef HAVE_LIBDWARF
#include <dwarf.h>
#include <string.h>

enum {
    NESTED_COST = 64, /* in steps, of each expression; this bounds how deep they nest */
    WIDEST_REGISTER = 16,
};

/* One piece of a location. */
struct place {
    enum {
        PLACE_ON_STACK, /* its address is, or nothing is */
        PLACE_REGISTER,
        PLACE_COMPUTED,
        PLACE_BYTES,
        PLACE_SYNTHETIC,
        PLACE_NOWHERE,
    } kind;
    uint64_t dwarf;
    struct span bytes;
};

static bool spend(struct machine *machine, unsigned steps)
{
    struct reading *reading = machine->activation->reading;
    machine->code.failed |= reading->steps < steps;
    reading->steps -= MIN(steps, reading->steps);
    return !machine->code.failed;
}

/* Runs up to the end, or to just after the operation that ends a piece, which it gives; else 0. */
static unsigned run_piece(struct machine *machine, struct place *place)
{
    struct cursor *code = &machine->code;
    *place = (struct place){.kind = PLACE_ON_STACK};
    machine->depth = 0;
    while (cursor_left(code) && spend(machine, 1)) {
        unsigned op = cursor_u8(code);
        uint64_t dwarf;
        if (op == DW_OP_piece || op == DW_OP_bit_piece)
            return op;
        if (read_register_location(code, op, &dwarf)) {
            *place = (struct place){PLACE_REGISTER, .dwarf = dwarf};
        } else if (op == DW_OP_stack_value) {
            place->kind = PLACE_COMPUTED;
        } else if (op == DW_OP_implicit_value) {
            *place = (struct place){PLACE_BYTES, .bytes = cursor_take(code, cursor_uleb(code))};
        } else if (op == DW_OP_implicit_pointer || op == DW_OP_GNU_implicit_pointer) {
            cursor_take(code, machine->unit->version == 2 ? machine->unit->address_size : machine->unit->offset_size);
            cursor_sleb(code);
            place->kind = PLACE_SYNTHETIC;
        } else if (op == DW_OP_GNU_uninit) {
            place->kind = PLACE_NOWHERE;
        } else {
            machine_compute(machine, op);
        }
    }
    return 0;
}

static void machine_begin(struct machine *machine, const struct activation *activation, struct unit *unit,
                          struct span expression)
{
    machine->activation = activation;
    machine->unit = unit;
    machine->code = cursor_make(expression, activation->reading->arch->big_endian);
    spend(machine, NESTED_COST);
}

bool expression_number(const struct activation *activation, struct unit *unit, struct span expression, uint64_t *number)
{
    const struct unspool_arch *arch = activation->reading->arch;
    struct machine machine;
    struct place place;
    uint8_t bytes[sizeof *number];
    machine_begin(&machine, activation, unit, expression);
    if (run_piece(&machine, &place) || machine.code.failed)
        return false;
    if (place.kind == PLACE_REGISTER && activation_register(activation, place.dwarf, bytes, arch->address_size)) {
        *number = bytes_load(bytes, arch->address_size, arch->big_endian);
        return true;
    }
    struct operand top = machine_pop(&machine);
    *number = top.bits;
    return (place.kind == PLACE_ON_STACK || place.kind == PLACE_COMPUTED) && top.size;
}

bool expression_from(const struct activation *activation, struct unit *unit, struct span expression, uint64_t object,
                     uint64_t *address)
{
    struct machine machine;
    machine_begin(&machine, activation, unit, expression);
    machine.stack[0] = (struct operand){.bits = object, .size = activation->reading->arch->address_size};
    machine.depth = 1;
    while (cursor_left(&machine.code) && spend(&machine, 1))
        machine_compute(&machine, cursor_u8(&machine.code));
    struct operand top = machine_pop(&machine);
    *address = top.bits;
    return top.size && !machine.code.failed;
}

/* `count` bits that go to bit `to` of the contents, and start `from` bits into their source. */
struct stretch {
    uint64_t to;
    uint64_t from;
    uint64_t count;
};

static void put_bits(struct contents *contents, struct stretch stretch, const uint8_t *bytes, bool big_endian)
{
    static const uint8_t ones = 0xff;
    bits_copy(contents->bytes, stretch.to, bytes, stretch.from, stretch.count, big_endian);
    for (uint64_t bit = 0; bit < stretch.count; bit++)
        bits_copy(contents->known, stretch.to + bit, &ones, 0, 1, big_endian);
}

/* A part of a register or a number is counted from its low end. */
static void put_low_bits(struct contents *contents, struct stretch stretch, struct span bytes, bool big_endian)
{
    if (stretch.from + stretch.count > (uint64_t)bytes.size * 8)
        return;
    stretch.from = big_endian ? (uint64_t)bytes.size * 8 - stretch.count - stretch.from : stretch.from;
    put_bits(contents, stretch, bytes.data, big_endian);
}

static void put_piece(struct machine *machine, const struct place *place, struct stretch stretch,
                      struct contents *contents)
{
    struct reading *reading = machine->activation->reading;
    bool big_endian = reading->arch->big_endian;
    uint8_t bytes[CONTENTS_LIMIT + 1];
    const uint64_t limit = (uint64_t)CONTENTS_LIMIT * 8;
    if (machine->code.failed || stretch.to >= limit || stretch.from >= limit)
        return;
    stretch.count = MIN(stretch.count, limit - MAX(stretch.to, stretch.from));
    size_t size = (size_t)(stretch.from + stretch.count + 7) / 8;
    struct operand top = machine->depth ? machine_pop(machine) : (struct operand){0};
    if (place->kind == PLACE_ON_STACK && top.size && reading_read(reading, top.bits, bytes, size) == size) {
        put_bits(contents, stretch, bytes, big_endian);
    } else if (place->kind == PLACE_REGISTER && size > 0 && size <= WIDEST_REGISTER &&
               activation_register(machine->activation, place->dwarf, bytes, size)) {
        put_low_bits(contents, stretch, (struct span){bytes, size}, big_endian);
    } else if (place->kind == PLACE_COMPUTED) {
        bytes_store(bytes, top.size, big_endian, top.bits);
        put_low_bits(contents, stretch, (struct span){bytes, top.size}, big_endian);
    } else if (place->kind == PLACE_BYTES) {
        put_low_bits(contents, stretch, place->bytes, big_endian);
    } else if (place->kind == PLACE_SYNTHETIC) {
        memset(contents->is_synthetic + stretch.to / 8, true, (size_t)stretch.count / 8);
    }
}

static void locate(struct machine *machine, uint64_t size, struct value *value, struct contents *contents)
{
    struct place place;
    unsigned op = run_piece(machine, &place);
    if (!op && place.kind == PLACE_ON_STACK && machine->depth && !machine->code.failed) {
        struct operand address = machine_pop(machine);
        if (address.size)
            *value = (struct value){value->type, .address = address.bits};
    } else if (!op) {
        put_piece(machine, &place, (struct stretch){.count = MIN(size, CONTENTS_LIMIT) * 8}, contents);
    }
    for (struct stretch stretch = {0}; op; op = run_piece(machine, &place)) {
        stretch.to += stretch.count;
        stretch.count = (uint64_t)(uint32_t)cursor_uleb(&machine->code) * (op == DW_OP_piece ? 8 : 1);
        stretch.from = op == DW_OP_piece ? 0 : cursor_uleb(&machine->code);
        put_piece(machine, &place, stretch, contents);
    }
}

/* Only a signed form says anything of the bits above its own. */
static void put_constant(struct attribute constant, uint64_t size, bool big_endian, struct contents *contents)
{
    uint8_t number[2 * sizeof constant.number];
    struct span bytes = constant.block;
    if (constant.class == ATTRIBUTE_STRING)
        bytes = (struct span){(const uint8_t *)constant.string, strlen(constant.string) + 1};
    if (constant.class != ATTRIBUTE_NUMBER) {
        put_bits(contents, (struct stretch){.count = (uint64_t)MIN(bytes.size, CONTENTS_LIMIT) * 8}, bytes.data,
                 big_endian);
        return;
    }
    bool is_signed = constant.form == DW_FORM_sdata || constant.form == DW_FORM_implicit_const;
    memset(number, is_signed && (int64_t)constant.number < 0 ? 0xff : 0, sizeof number);
    bytes_store(number + (big_endian ? sizeof constant.number : 0), sizeof constant.number, big_endian,
                constant.number);
    put_low_bits(contents, (struct stretch){.count = MIN(size, CONTENTS_LIMIT) * 8},
                 (struct span){number, sizeof number}, big_endian);
}

/* A static variable's location is in the abstract instance. */
struct value variable_locate(const struct activation *activation, struct die variable, struct contents *contents)
{
    struct value value = {type_of(variable), .contents = contents};
    memset(contents, 0, sizeof *contents);
    if (!value.type.unit || !activation->dwarf)
        return value;
    uint64_t size = type_describe(activation, value.type).size;
    struct attribute constant = die_inherited(variable, DW_AT_const_value);
    AUTO_DIE struct die origin = die_attribute(variable, DW_AT_location).class ? (struct die){0} : die_origin(variable);
    struct die holder = origin.handle ? origin : variable;
    struct span expression =
        die_expression_at(holder, DW_AT_location, module_dwarf_file_address(activation->dwarf, activation->address),
                          activation->address == activation->entry);
    struct machine machine;
    if (expression.size > 0) {
        machine_begin(&machine, activation, holder.unit, expression);
        locate(&machine, size, &value, contents);
    } else if (constant.class) {
        put_constant(constant, size, activation->reading->arch->big_endian, contents);
    }
    return value;
}
#endif
