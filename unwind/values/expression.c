/* The part of C that looks at things: names, numbers and registers; . -> [] * & and unary -; and + - * / % on integers
 * and pointers. After the first error every step gives a value that is not there. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"

#include <ctype.h>
#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

enum {
    DEPTH_LIMIT = 64,
    NAME_LIMIT = 512,
};

struct parser {
    const struct activation *activation;
    const char *at;
    struct buffer *error;
    unsigned depth;
    ARRAY(struct contents *) contents;
};

static const struct contents nothing;

PRINTF_LIKE(2) static struct value fail(struct parser *parser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (parser->error->size == 0)
        buffer_vprintf(parser->error, format, arguments);
    va_end(arguments);
    parser->at = "";
    return (struct value){.contents = &nothing};
}

static bool accept(struct parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " \t");
    bool is_there = strncmp(parser->at, token, strlen(token)) == 0;
    parser->at += is_there ? strlen(token) : 0;
    return is_there;
}

static struct value unexpected(struct parser *parser, const char *wanted)
{
    accept(parser, "");
    return *parser->at ? fail(parser, "expected %s before '%s'", wanted, parser->at)
                       : fail(parser, "expected %s at the end", wanted);
}

static bool read_name(struct parser *parser, char name[NAME_LIMIT])
{
    size_t length = 0;
    accept(parser, "");
    while (length < NAME_LIMIT - 1 && (isalnum((unsigned char)parser->at[length]) || parser->at[length] == '_' ||
                                       parser->at[length] == ':' || (unsigned char)parser->at[length] >= 0x80))
        length++;
    memcpy(name, parser->at, length);
    name[length] = '\0';
    parser->at += length;
    return length > 0;
}

static struct contents *new_contents(struct parser *parser)
{
    struct contents *contents = calloc(1, sizeof *contents);
    if (contents && ARRAY_ADD(&parser->contents, contents))
        return contents;
    free(contents);
    return NULL;
}

static struct value constant(struct parser *parser, struct type type, uint64_t number)
{
    struct contents *contents = new_contents(parser);
    if (!contents)
        return fail(parser, "out of memory");
    size_t size = (size_t)MIN(type_describe(parser->activation, type).size, sizeof number);
    bytes_store(contents->bytes, size, parser->activation->reading->arch->big_endian, number);
    memset(contents->known, 0xff, size);
    return (struct value){type, .contents = contents};
}

static void fail_for(struct parser *parser, const struct value *value, enum availability found)
{
    if (found == UNREADABLE)
        fail(parser, "cannot read memory at 0x%" PRIx64, value->address);
    else if (found != AVAILABLE)
        fail(parser, "a value that this needs has been optimized out");
}

static uint64_t integer_of(struct parser *parser, const struct value *value, const struct type_facts *facts)
{
    uint64_t number = 0;
    if (type_is_structure(facts) || facts->tag == DW_TAG_array_type || facts->encoding == DW_ATE_float)
        fail(parser, "arithmetic takes only integers and pointers");
    else
        fail_for(parser, value, value_integer(parser->activation->reading, value, facts, &number));
    return number;
}

/* A reference stands for what it refers to. */
static struct type_facts look_at(struct parser *parser, struct value *value)
{
    struct type_facts facts = type_describe(parser->activation, value->type);
    if (!type_is_reference(&facts))
        return facts;
    *value = (struct value){facts.target, .address = integer_of(parser, value, &facts)};
    return type_describe(parser->activation, value->type);
}

static struct value address_of(struct parser *parser, struct value value)
{
    look_at(parser, &value);
    if (value.contents || value.bit_size)
        return fail(parser, "that has no address here");
    value.type.indirection++;
    return constant(parser, value.type, value.address);
}

static struct value element(struct parser *parser, struct value value, uint64_t index)
{
    struct type_facts facts = look_at(parser, &value);
    if (facts.tag != DW_TAG_array_type && facts.tag != DW_TAG_pointer_type)
        return fail(parser, "that is not a pointer or an array");
    struct type_facts target =
        facts.has_target ? type_describe(parser->activation, facts.target) : (struct type_facts){0};
    if (!target.tag || (index && !target.size))
        return fail(parser, "the type of what that points to is not known");
    if (facts.tag == DW_TAG_pointer_type)
        value = (struct value){.address = integer_of(parser, &value, &facts)};
    return (struct value){facts.target, value.contents, .address = value.address + index * target.size};
}

/* Base classes and members with no name lend their members. */
static bool find_member(struct parser *parser, const struct value *whole, const char *name, unsigned depth,
                        struct value *found)
{
    struct type_facts facts = type_describe(parser->activation, whole->type);
    AUTO_DIE struct die type = type_is_structure(&facts) && depth < DEPTH_LIMIT
                                   ? unit_die_at(facts.type.unit, facts.type.offset)
                                   : (struct die){0};
    bool is_lent = false;
    FOR_EACH_CHILD (member, type) {
        struct value part;
        const char *own = die_string(member, DW_AT_name);
        if ((own && strcmp(own, name) != 0) || !value_member(parser->activation, whole, member, &part))
            continue;
        if (own) {
            *found = part;
            return true;
        }
        is_lent = is_lent || find_member(parser, &part, name, depth + 1, found);
    }
    return is_lent;
}

/* As in gdb, a dot goes through a pointer too. */
static struct value member(struct parser *parser, struct value value, const char *name)
{
    struct type_facts facts = look_at(parser, &value);
    if (facts.tag == DW_TAG_pointer_type || facts.tag == DW_TAG_array_type) {
        value = element(parser, value, 0);
        facts = look_at(parser, &value);
    }
    struct value found;
    if (!type_is_structure(&facts) || facts.is_incomplete)
        return fail(parser, "what comes before '%s' is %s", name,
                    facts.is_incomplete ? "of an incomplete type" : "not a structure");
    return find_member(parser, &value, name, 0, &found) ? found : fail(parser, "there is no member named '%s'", name);
}

static struct value locate(struct parser *parser, const struct activation *owner, struct die variable)
{
    struct contents *contents = new_contents(parser);
    return contents ? variable_locate(owner, variable, contents) : fail(parser, "out of memory");
}

struct self {
    const char *name;
    struct die this;
    unsigned level;
    bool is_local;
};

static bool find_self(void *context, struct die variable, unsigned level, bool is_argument)
{
    struct self *self = context;
    if (self->this.handle && level > self->level)
        return false;
    const char *name = die_inherited(variable, DW_AT_name).string;
    self->level = level;
    self->is_local |= strcmp(name, self->name) == 0;
    if (is_argument && !self->this.handle && strcmp(name, "this") == 0)
        self->this = die_copy(variable);
    return true;
}

/* In a method, a name may be that of a member. */
static bool find_in_self(struct parser *parser, const char *name, struct value *found)
{
    struct self self = {.name = name};
    activation_visit_variables(parser->activation, find_self, &self);
    AUTO_DIE struct die this = self.this;
    struct type_facts pointer = type_describe(parser->activation, type_of(this));
    if (self.is_local || !pointer.has_target ||
        !find_member(parser, &(struct value){.type = pointer.target}, name, 0, found))
        return false;
    *found = member(parser, locate(parser, parser->activation, this), name);
    return true;
}

static struct value variable(struct parser *parser, const char *name)
{
    struct value value;
    struct activation owner;
    if (find_in_self(parser, name, &value))
        return value;
    AUTO_DIE struct die found = variable_named(parser->activation, name, &owner);
    if (!found.handle)
        return fail(parser, "there is no variable named '%s' here", name);
    value = locate(parser, &owner, found);
    return owner.reading->met_thread_local ? fail(parser, "'%s' is thread-local, and such variables are not read", name)
                                           : value;
}

static struct value register_named(struct parser *parser, const char *name)
{
    const struct unspool_registers *registers = &parser->activation->frame->registers;
    int number = unspool_register_number(parser->activation->reading->arch, name);
    if (number < 0 || !registers_has(registers, (unsigned)number))
        return fail(parser,
                    number < 0 ? "'%s' is not a register that unwinding recovers" : "%s is not known in this frame",
                    name);
    return constant(parser, (struct type){0}, registers->value[number]);
}

static struct value parse_sum(struct parser *parser);

static struct value parse_primary(struct parser *parser)
{
    char name[NAME_LIMIT], *end;
    if (accept(parser, "(")) {
        struct value inner = parse_sum(parser);
        return accept(parser, ")") ? inner : unexpected(parser, "')'");
    }
    bool is_register = accept(parser, "$");
    if (!read_name(parser, name))
        return unexpected(parser, "a name or a number");
    if (is_register || !isdigit((unsigned char)name[0]))
        return (is_register ? register_named : variable)(parser, name);
    errno = 0;
    uint64_t number = strtoull(name, &end, 0);
    return *end || errno ? fail(parser, "'%s' is not an integer", name) : constant(parser, (struct type){0}, number);
}

static uint64_t parse_integer(struct parser *parser, struct value value)
{
    struct type_facts facts = look_at(parser, &value);
    return integer_of(parser, &value, &facts);
}

static struct value parse_postfix(struct parser *parser)
{
    char name[NAME_LIMIT];
    for (struct value value = parse_primary(parser);;) {
        if (accept(parser, "[")) {
            value = element(parser, value, parse_integer(parser, parse_sum(parser)));
            if (!accept(parser, "]"))
                return unexpected(parser, "']'");
        } else if (accept(parser, ".") || accept(parser, "->")) {
            value = read_name(parser, name) ? member(parser, value, name) : unexpected(parser, "a member's name");
        } else {
            return value;
        }
    }
}

static struct value parse_unary(struct parser *parser)
{
    if (parser->depth == DEPTH_LIMIT)
        return fail(parser, "the expression nests more than %d deep", DEPTH_LIMIT);
    parser->depth++;
    struct value value;
    if (accept(parser, "*"))
        value = element(parser, parse_unary(parser), 0);
    else if (accept(parser, "&"))
        value = address_of(parser, parse_unary(parser));
    else if (accept(parser, "-"))
        value = constant(parser, (struct type){0}, -parse_integer(parser, parse_unary(parser)));
    else
        value = parse_postfix(parser);
    parser->depth--;
    return value;
}

static struct value parse_product(struct parser *parser)
{
    struct value value = parse_unary(parser);
    while (accept(parser, "*") || accept(parser, "/") || accept(parser, "%")) {
        char op = parser->at[-1];
        uint64_t left = parse_integer(parser, value), right = parse_integer(parser, parse_unary(parser));
        if (op != '*' && right == 0)
            return fail(parser, "that divides by zero");
        if (op == '*' || right == UINT64_MAX)
            left = op == '%' ? 0 : left * right;
        else
            left = (uint64_t)(op == '/' ? (int64_t)left / (int64_t)right : (int64_t)left % (int64_t)right);
        value = constant(parser, (struct type){0}, left);
    }
    return value;
}

static bool points(struct parser *parser, struct value value)
{
    unsigned tag = look_at(parser, &value).tag;
    return tag == DW_TAG_pointer_type || tag == DW_TAG_array_type;
}

static struct value add(struct parser *parser, struct value left, struct value right, bool subtracts)
{
    if (!points(parser, right)) {
        uint64_t step = subtracts ? -parse_integer(parser, right) : parse_integer(parser, right);
        return points(parser, left) ? address_of(parser, element(parser, left, step))
                                    : constant(parser, (struct type){0}, parse_integer(parser, left) + step);
    }
    if (points(parser, left) != subtracts)
        return fail(parser, "a pointer cannot be %s that", subtracts ? "taken from" : "added to");
    if (!subtracts)
        return add(parser, right, left, false);
    uint64_t start = element(parser, right, 0).address, size = element(parser, right, 1).address - start;
    int64_t distance = (int64_t)(element(parser, left, 0).address - start);
    return constant(parser, (struct type){0}, (int64_t)size > 0 ? (uint64_t)(distance / (int64_t)size) : 0);
}

static struct value parse_sum(struct parser *parser)
{
    struct value value = parse_product(parser);
    while (accept(parser, "+") || accept(parser, "-")) {
        bool subtracts = parser->at[-1] == '-';
        value = add(parser, value, parse_product(parser), subtracts);
    }
    return value;
}

static void describe_result(struct parser *parser, struct value value, struct evaluation *evaluation)
{
    AUTO_BUFFER struct buffer text = {0};
    enum availability found = format_value(parser->activation, &value, &text);
    if (found == UNREADABLE)
        fail_for(parser, &value, found);
    struct type_facts facts = type_describe(parser->activation, value.type);
    bool is_address = facts.tag == DW_TAG_pointer_type || type_is_reference(&facts) || !value.type.unit;
    evaluation->address = value.address;
    evaluation->has_address =
        is_address ? value_integer(parser->activation->reading, &value, &facts, &evaluation->address) == AVAILABLE
                   : !value.contents;
    if (parser->error->size == 0)
        buffer_add_string(&evaluation->text, found == AVAILABLE   ? buffer_string(&text)
                                             : found == SYNTHETIC ? "<synthetic pointer>"
                                                                  : "<optimized out>");
}

bool expression_evaluate(const struct activation *activation, const char *text, struct evaluation *evaluation)
{
    AUTO_BUFFER struct buffer error = {0};
    struct parser parser = {activation, text, .error = &error};
    struct value value = parse_sum(&parser);
    if (accept(&parser, "") && *parser.at)
        unexpected(&parser, "an operator");
    if (error.size == 0)
        describe_result(&parser, value, evaluation);
    buffer_add_string(&evaluation->text, buffer_string(&error));
    for (size_t i = 0; i < parser.contents.count; i++)
        free(parser.contents.items[i]);
    free(parser.contents.items);
    return error.size == 0;
}
#endif
