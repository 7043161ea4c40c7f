/* C++ exceptions, as the Itanium ABI and ARM's lay them out: the runtime's header, the unwinder's, and the object. */
#include "unwind/cause/inquest.h"

#include "arch/abi.h"
#include "unwind/modules/regions.h"
#include "unwind/symbols/demangle.h"

#include <inttypes.h>
#include <string.h>
#include <unspool/names.h>

enum {
    STACK_SEARCH_SIZE = 8 << 10,
    NAME_SIZE = 256,
    BASE_DEPTH_LIMIT = 8,
    BASE_COUNT_LIMIT = 8,
    HANDLER_COUNT_WORD = 5, /* in the runtime's header, whose first word is the type */
    COUNT_LIMIT = 64,
    WHAT_SLOT = 2, /* in std::exception's table of methods, after the two destructors */
    BASE_IS_VIRTUAL = 1,
    BASE_OFFSET_SHIFT = 8,
};

struct exception {
    uint64_t type;
    uint64_t object;
    char name[NAME_SIZE]; /* mangled */
};

struct header_sizes {
    uint64_t runtime;
    uint64_t unwinder;
};

static struct header_sizes header_sizes(const struct unspool_arch *arch)
{
    if (arch->elf_abi->has_exidx)
        return (struct header_sizes){32, 88};
    /* The unwinder's has 20 bytes, and the CPU's widest alignment. */
    return arch->address_size == 8 ? (struct header_sizes){80, 32}
                                   : (struct header_sizes){48, arch->call_alignment == 16 ? 32 : 24};
}

/* A star marks a type that is local to its file. */
static bool read_type_name(const struct inquest *inquest, uint64_t type, char name[NAME_SIZE])
{
    uint64_t address = inquest_word(inquest, type, 1) & ~BIT(63);
    return inquest_string(inquest, address, NAME_SIZE, name, NAME_SIZE) &&
           (name[0] != '*' || inquest_string(inquest, address + 1, NAME_SIZE, name, NAME_SIZE));
}

/* Only ARM keeps the eight letters in memory order. */
static bool read_class(const struct inquest *inquest, uint64_t header, char letters[8])
{
    bool is_reversed = !inquest->arch->big_endian && !inquest->arch->elf_abi->has_exidx;
    uint64_t word;
    if (!memory_read(inquest->memory, header, &word, sizeof word))
        return false;
    word = is_reversed ? __builtin_bswap64(word) : word;
    memcpy(letters, &word, sizeof word);
    return (memcmp(letters, "GNUCC++", 7) == 0 || memcmp(letters, "CLNGC++", 7) == 0) && letters[7] <= 1;
}

static bool counts_a_few(const struct inquest *inquest, uint64_t address)
{
    uint64_t count;
    return memory_read_integer(inquest->memory, inquest->arch, address, 4, &count) && count > 0 && count <= COUNT_LIMIT;
}

/* One that is over may still count a handler, but libstdc++'s count of its references, which comes first of all, is
 * gone. One that was thrown again from a pointer depends on the first. */
static bool read_exception(const struct inquest *inquest, uint64_t header, struct exception *exception)
{
    const struct unspool_arch *arch = inquest->arch;
    struct header_sizes sizes = header_sizes(arch);
    uint64_t start = header - sizes.runtime;
    char letters[8];
    if (!read_class(inquest, header, letters) ||
        !counts_a_few(inquest, start + HANDLER_COUNT_WORD * (uint64_t)arch->address_size))
        return false;
    exception->object = header + sizes.unwinder;
    if (letters[7])
        exception->object = inquest_word(inquest, start, letters[0] == 'G' ? 0 : -1);
    start = exception->object - sizes.unwinder - sizes.runtime;
    exception->type = inquest_word(inquest, start, 0);
    return (letters[0] != 'G' || counts_a_few(inquest, start - (sizes.unwinder % 16 ? 8 : 16))) &&
           read_type_name(inquest, exception->type, exception->name);
}

/* The runtime's frames hold pointers to the unwinder's header and to the object. */
static bool points_to_exception(const struct inquest *inquest, uint64_t pointer, struct exception *exception)
{
    struct unspool_mapping region;
    bool is_mapped = space_region_at(inquest->space, pointer, &region);
    if (pointer % 8 ||
        (is_mapped ? !(region.permissions & UNSPOOL_WRITE) : space_flags(inquest->space) & UNSPOOL_SPACE_ALL_MAPPED))
        return false;
    return read_exception(inquest, pointer, exception) ||
           read_exception(inquest, pointer - header_sizes(inquest->arch).unwinder, exception);
}

static bool terminates(const struct inquest *inquest, const struct unspool_frame *frame)
{
    static const char names[][24] = {"_ZSt9terminatev",      "__cxa_call_terminate", "__clang_call_terminate",
                                     "__gxx_personality_v0", "__cxa_throw",          "__cxa_rethrow"};
    struct unspool_symbol symbol;
    bool is_named = unspool_space_symbol(inquest->space, frame->lookup_pc, &symbol) == UNSPOOL_OK;
    for (size_t i = 0; is_named && i < COUNT_OF(names); i++)
        if (strcmp(symbol.name, names[i]) == 0)
            return true;
    return false;
}

static bool find_exception(struct inquest *inquest, struct exception *exception, bool *is_uncaught)
{
    const struct unspool_arch *arch = inquest->arch;
    bool found = false;
    inquest_walk(inquest, ABORTING_FRAMES);
    for (struct unspool_frame frame; unspool_walk_step(inquest->walker, &frame);) {
        const struct unspool_registers *registers = unspool_walk_registers(inquest->walker);
        FOR_EACH_BIT (reg, registers->known & arch->preserved)
            found = found || points_to_exception(inquest, registers->value[reg], exception);
        *is_uncaught |= terminates(inquest, &frame);
    }
    for (int index = 0; !found && index < STACK_SEARCH_SIZE / arch->address_size; index++) {
        uint64_t word =
            inquest_word(inquest, inquest->registers.value[arch->sp], arch->stack_grows_up ? -index : index);
        found = word && points_to_exception(inquest, word, exception);
    }
    return found;
}

/* The part of an object that is of the class with this mangled name, or 0. Virtual bases are left out. */
static uint64_t find_base(const struct inquest *inquest, uint64_t type, uint64_t object, const char *wanted,
                          unsigned depth)
{
    char name[NAME_SIZE];
    if (depth == BASE_DEPTH_LIMIT || !read_type_name(inquest, type, name))
        return 0;
    if (strcmp(name, wanted) == 0)
        return object;
    /* A type's description is itself an object, whose own type says how it lists the bases. */
    if (!read_type_name(inquest, inquest_word(inquest, inquest_word(inquest, type, 0), -1), name))
        return 0;
    if (strstr(name, "__si_class_type_info"))
        return find_base(inquest, inquest_word(inquest, type, 2), object, wanted, depth + 1);
    uint64_t counts = type + 2U * inquest->arch->address_size, count, found = 0;
    if (!strstr(name, "__vmi_class_type_info") ||
        !memory_read_integer(inquest->memory, inquest->arch, counts + 4, 4, &count))
        return 0;
    for (int i = 0; !found && i < (int)MIN(count, (uint64_t)BASE_COUNT_LIMIT); i++) {
        uint64_t place = inquest_word(inquest, counts + 8, 2 * i + 1);
        if (!(place & BASE_IS_VIRTUAL))
            found = find_base(inquest, inquest_word(inquest, counts + 8, 2 * i), object + (place >> BASE_OFFSET_SHIFT),
                              wanted, depth + BASE_DEPTH_LIMIT / 4);
    }
    return found;
}

/* What `what()` would return, or else the string that a standard class was made with. */
static uint64_t find_message(struct inquest *inquest, const struct exception *exception)
{
    static const char holders[][20] = {"St13runtime_error", "St11logic_error"};
    if (strcmp(exception->name, "PKc") == 0 || strncmp(exception->name, "NSt7__cxx1112basic_stringIc", 27) == 0)
        return inquest_word(inquest, exception->object, 0);
    uint64_t base = find_base(inquest, exception->type, exception->object, "St9exception", 0);
    uint64_t message =
        base ? accessor_result(inquest, inquest_word(inquest, inquest_word(inquest, base, 0), WHAT_SLOT), base) : 0;
    for (size_t i = 0; !message && i < COUNT_OF(holders); i++)
        if ((base = find_base(inquest, exception->type, exception->object, holders[i], 0)))
            message = inquest_word(inquest, base, 1);
    return message;
}

bool explain_exception(struct inquest *inquest)
{
    struct exception exception;
    bool is_uncaught = false;
    if (!find_exception(inquest, &exception, &is_uncaught))
        return false;
    char text[CAUSE_TEXT_SIZE / 2];
    const char *type = demangle_into(exception.name, true, text, sizeof text) ? text : exception.name;
    inquest_conclude(inquest, "exception",
                     is_uncaught ? "uncaught exception of type %s" : "aborted while handling an exception of type %s",
                     type);
    uint64_t message = find_message(inquest, &exception);
    if (message && inquest_string(inquest, message, sizeof text, text, sizeof text))
        fixed_text_add(&inquest->text, ": %s", text);
    return true;
}
