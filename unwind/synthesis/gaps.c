#include "unwind/synthesis/gaps.h"

#include "unwind/code.h"
#include "unwind/modules/files.h"
#include "unwind/tables/tables.h"

enum {
    START_UP_SIZE = 288, /* of crtbegin.o's functions, which never have tables */
    WHOLLY_READ_SIZE = 4 << 20,
    SAMPLE_COUNT = 2048,
};

struct survey {
    struct table_query query;
    struct arena scratch;
    struct code_reader code;
    _Alignas(16) uint8_t memory[32 << 10];
};

static void survey_begin(struct survey *survey, struct unspool_space *space, struct unspool_module *module)
{
    survey->query = (struct table_query){unspool_space_arch(space), module, space_memory(space), &survey->scratch, 0};
    code_reader_begin(&survey->code, space, space_memory(space));
}

static const struct table_query *query_at(struct survey *survey, uint64_t address)
{
    survey->scratch = (struct arena){survey->memory, sizeof survey->memory, 0};
    survey->query.address = address;
    return &survey->query;
}

static bool find_entry(struct survey *survey, uint64_t address, struct range *function)
{
    struct row row;
    struct table_extent extent = {0};
    bool is_found = cfi_find_row(query_at(survey, address), &row, &extent) == STATUS_OK ||
                    exidx_find_row(query_at(survey, address), &row, &extent) == STATUS_OK;
    *function = extent.function;
    return is_found;
}

bool module_tables_cover(struct unspool_space *space, struct unspool_module *module, uint64_t address)
{
    struct survey survey;
    struct range function;
    survey_begin(&survey, space, module);
    return find_entry(&survey, address, &function);
}

/* A segment of code may hold constants too. GNU ld puts .init before all the code, and .fini after. */
static struct range text_of(struct unspool_module *module)
{
    const struct module_layout *layout = module_layout(module);
    const struct unspool_arch *arch = module_arch(module);
    const struct image_section *text = module_image(module) ? image_section_named(module_image(module), ".text") : NULL;
    uint64_t start = text ? arch_wrap(arch, text->address + layout->load_bias) : 0;
    struct range between = {arch_code_pointer(arch, layout->init, 0).address,
                            arch_code_pointer(arch, layout->fini, 0).address};
    if (text)
        return (struct range){start, start + text->size};
    return between.start && between.start + START_UP_SIZE < between.end ? between : layout->text;
}

bool module_lacks_tables(struct unspool_space *space, struct unspool_module *module)
{
    /* Debuggers unwind PA-RISC by its descriptors, and read no DWARF rows there. */
    if (!module_headers(module) || module_layout(module)->parisc_unwind.end)
        return false;
    struct survey survey;
    struct instruction instruction;
    struct range text = text_of(module), function;
    uint64_t stride = text.end - text.start > WHOLLY_READ_SIZE ? (text.end - text.start) / SAMPLE_COUNT : 1;
    uint64_t bare = 0, bare_in_a_row = 0;
    bool has_entries = false;
    survey_begin(&survey, space, module);
    for (uint64_t address = text.start; address < text.end && bare <= START_UP_SIZE;) {
        bool is_code = code_decode(&survey.code, (struct code_point){address, 0}, &instruction) == STATUS_OK;
        unsigned length = is_code ? instruction.length : module_arch(module)->instruction_alignment;
        if (is_code && (instruction.traits & TRAIT_PADDING)) {
            address += length;
        } else if (find_entry(&survey, address, &function)) {
            has_entries |= !range_holds(function, module_layout(module)->entry);
            address = MAX(function.end, address + stride);
            bare_in_a_row = 0;
        } else {
            /* A sample may land in the middle of an instruction of padding. */
            bare_in_a_row += length;
            bare += stride == 1 || bare_in_a_row > INSTRUCTION_MAX_LENGTH ? length : 0;
            address += length;
        }
    }
    return bare > START_UP_SIZE || (bare > 0 && !has_entries);
}
