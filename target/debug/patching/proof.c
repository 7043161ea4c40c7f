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
};

struct proof {
    const struct cover *cover;
    uint32_t seen;       /* bit n is set if the sweep has an instruction n bytes in */
    uint64_t branch_end; /* of the last conditional jump among those */
    bool is_entered;
    bool has_lost_jump;
    struct instruction instruction;
};

static bool is_inside(const struct cover *cover, uint64_t address)
{
    return address != cover->address && range_holds(cover_range(cover), address);
}

/* The scan of the whole module finds cold parts and calls, however far away. */
static bool is_referred_to(struct emulator *emulator, const struct cover *cover)
{
    struct found_reference found[2];
    struct code_point last = {cover->address + cover->size - 1, 0};
    return references_near(emulator, last, (struct range){0}, found, COUNT_OF(found)) > 0 &&
           is_inside(cover, found->target.address);
}

/* A block begins wherever a table or an exception leads, and also after a conditional jump. A jump that was lost with
 * no frame is a tail call, or else leads to code that has none. */
static void see_covered(struct proof *proof, struct run *run, uint64_t address)
{
    proof->seen |= (uint32_t)BIT(address - proof->cover->address);
    if (address == proof->cover->address) {
        proof->is_entered |= is_referred_to(run->emulator, proof->cover);
        return;
    }
    proof->is_entered |= run->node->place.at.address == address && (address != proof->branch_end || run->first_switch);
    proof->has_lost_jump |= run->evidence.open && (run->lost_jump || run_is_as_on_entry(run));
}

static void see(void *context, struct run *run, const struct sighting *sighting)
{
    struct proof *proof = context;
    const struct instruction *instruction = &proof->instruction;
    struct code_point at = {sighting->bytes.start, sighting->mode};
    bool is_covered = range_holds(cover_range(proof->cover), at.address);
    if (is_covered)
        see_covered(proof, run, at.address);
    if (code_decode(run->emulator->code, at, &proof->instruction) != STATUS_OK ||
        (instruction->flow != FLOW_JUMP && instruction->flow != FLOW_CALL))
        return;
    proof->is_entered |= is_inside(proof->cover, instruction->target);
    if (is_covered && instruction->condition != CONDITION_ALWAYS)
        proof->branch_end = sighting->bytes.end;
}

static bool find_function(struct unspool_space *space, const struct unspool_memory *memory, uint64_t address,
                          struct function *function)
{
    struct start_finder *finder = start_finder_create(space, memory);
    bool is_found = finder && start_finder_find(finder, address, function);
    start_finder_destroy(finder);
    return is_found;
}

static const char *sweep_for_entries(struct process *process, struct unspool_module *module, const struct cover *cover)
{
    struct unspool_memory memory = process_memory(process);
    struct range text = module_layout(module)->text;
    struct function function;
    if (!find_function(process->space, &memory, cover->address, &function))
        return "no function is known around it";
    uint64_t start = MIN(function.start.address, cover->address), end = MAX(function.end, cover->address);
    struct range wanted = {MAX(start, text.start), MIN(end + NEIGHBOURHOOD, text.end)};
    if (wanted.end - wanted.start > FUNCTION_LIMIT)
        return "its function is too large to sweep";
    struct proof proof = {.cover = cover};
    struct sweep_options options = {
        .wanted = &wanted, .wanted_count = 1, .memory = &memory, .observe = see, .context = &proof};
    AUTO_CHART struct chart chart = {0};
    bool is_swept = sweep_module(process->space, module, &options, &chart) == STATUS_OK;
    if (proof.is_entered || (proof.seen & ~(cover->inner | 1)))
        return "other code leads into the bytes that a jump would replace";
    if (!is_swept || proof.seen != (cover->inner | 1) || proof.has_lost_jump)
        return "the sweep cannot follow every jump of its function";
    return NULL;
}

/* The kernel restarts such a sequence only while the pc is inside it. */
static bool has_restartable_sequences(struct unspool_module *module)
{
    const struct image *image = module_image(module);
    return image && image_section_named(image, "__rseq_cs");
}

const char *proof_find_obstacle(struct process *process, const struct cover *cover)
{
    struct unspool_module *module = space_module_at(process->space, cover->address);
    if (!module || !range_holds(module_layout(module)->text, cover->address))
        return "it is not in the code of a program or library";
    if (module_layout(module)->is_go)
        return "Go's stacks have no room to spare";
    if (has_restartable_sequences(module))
        return "its file has restartable sequences";
    return process->cpu.arch->instruction_alignment == cover->size ? NULL : sweep_for_entries(process, module, cover);
}
