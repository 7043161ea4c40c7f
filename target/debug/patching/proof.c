#include "target/debug/patching/proof.h"

#include "target/inspect.h"
#include "unwind/elf/image.h"
#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/starts/references.h"
#include "unwind/modules/files.h"
#include "unwind/sweep/starts.h"
#include "unwind/sweep/sweep.h"

enum {
    NEIGHBOURHOOD = 4096, /* swept after the function too, whose end may not be known */
    FUNCTION_LIMIT = 1 << 20,
    SURVEY_SIZE = COVER_LEAD_LIMIT + COVER_LIMIT,
};

struct surveyor {
    struct survey *survey;
    uint64_t address;
    uint64_t blocks, branch_ends; /* as in a survey */
    struct instruction instruction;
};

static uint64_t bit_of(const struct survey *survey, uint64_t address)
{
    return address - survey->base < SURVEY_SIZE ? BIT(address - survey->base) : 0;
}

/* The scan of the whole module finds cold parts and calls, however far away. */
static void note_references(struct survey *survey, struct emulator *emulator)
{
    struct found_reference found[SURVEY_SIZE + 1];
    struct code_point last = {survey->base + SURVEY_SIZE - 1, 0};
    for (size_t i = references_near(emulator, last, (struct range){0}, found, COUNT_OF(found)); i-- > 0;)
        survey->entries |= bit_of(survey, found[i].target.address);
}

/* A block begins wherever a table or an exception leads, and also after a conditional jump. A jump that was lost with
 * no frame is a tail call, or else leads to code that has none. */
static void see(void *context, struct run *run, const struct sighting *sighting)
{
    struct surveyor *surveyor = context;
    struct survey *survey = surveyor->survey;
    const struct instruction *instruction = &surveyor->instruction;
    struct code_point at = {sighting->bytes.start, sighting->mode};
    if (!run) /* only its row has changed */
        return;
    uint64_t bit = bit_of(survey, at.address);
    survey->starts |= bit;
    if (run->node->place.at.address == at.address)
        surveyor->blocks |= bit;
    if (bit && run->evidence.open && (run->lost_jump || run_is_as_on_entry(run)))
        survey->doubts |= bit;
    if (at.address == surveyor->address)
        note_references(survey, run->emulator);
    if (code_decode(run->emulator->code, at, &surveyor->instruction) != STATUS_OK ||
        (instruction->flow != FLOW_JUMP && instruction->flow != FLOW_CALL))
        return;
    survey->entries |= bit_of(survey, instruction->target);
    if (instruction->condition != CONDITION_ALWAYS && !run->first_switch)
        surveyor->branch_ends |= bit_of(survey, sighting->bytes.end);
}

static bool find_function(struct unspool_space *space, const struct unspool_memory *memory, uint64_t address,
                          struct function *function)
{
    struct start_finder *finder = start_finder_create(space, memory);
    bool is_found = finder && start_finder_find(finder, address, function);
    start_finder_destroy(finder);
    return is_found;
}

static const char *sweep_around(struct process *process, struct unspool_module *module, uint64_t address,
                                struct survey *survey)
{
    struct unspool_memory memory = process_memory(process);
    struct range text = module_layout(module)->text;
    struct function function;
    if (!find_function(process->space, &memory, address, &function))
        return "no function is known around it";
    uint64_t start = MIN(function.start.address, address), end = MAX(function.end, address);
    struct range wanted = {MAX(start, text.start), MIN(end + NEIGHBOURHOOD, text.end)};
    if (wanted.end - wanted.start > FUNCTION_LIMIT)
        return "its function is too large to sweep";
    struct surveyor surveyor = {.survey = survey, .address = address};
    struct sweep_options options = {
        .wanted = &wanted, .wanted_count = 1, .memory = &memory, .observe = see, .context = &surveyor};
    AUTO_CHART struct chart chart = {0};
    if (sweep_module(process->space, module, &options, &chart) != STATUS_OK || !survey_has_start(survey, address))
        return "the sweep does not reach it";
    survey->entries |= surveyor.blocks & ~surveyor.branch_ends;
    return NULL;
}

/* The kernel restarts such a sequence only while the pc is inside it. */
static bool has_restartable_sequences(struct unspool_module *module)
{
    const struct image *image = module_image(module);
    return image && image_section_named(image, "__rseq_cs");
}

const char *proof_survey(struct process *process, uint64_t address, struct survey *survey)
{
    struct unspool_module *module = space_module_at(process->space, address);
    *survey = (struct survey){.base = address - COVER_LEAD_LIMIT};
    if (!module || !range_holds(module_layout(module)->text, address))
        return "it is not in the code of a program or library";
    if (module_layout(module)->is_go)
        return "Go's stacks have no room to spare";
    if (has_restartable_sequences(module))
        return "its file has restartable sequences";
    if (process->cpu.arch->instruction_alignment == 1)
        return sweep_around(process, module, address, survey);
    /* The jump is one instruction, and replaces one. */
    survey->starts = bit_of(survey, address);
    return NULL;
}

const char *proof_find_obstacle(const struct survey *survey, const struct cover *cover)
{
    uint64_t shift = cover->address - survey->base, inside = BIT(cover->size) - 2;
    uint64_t starts = survey->starts >> shift & inside;
    if ((survey->entries >> shift & inside) || (starts & ~(uint64_t)cover->inner))
        return "other code leads into the bytes that a jump would replace";
    if (starts != cover->inner || (survey->doubts >> shift & inside))
        return "the sweep cannot follow every jump of its function";
    return NULL;
}
