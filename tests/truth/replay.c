/* replay RECORDING ROOT [--one-in N] [--seed N] [--rungs MASK] [--stop N | --truth] [--damage KIND]
 * Unwinds recorded stops with the files under ROOT, and prints a line for each: its number, the verdict, whether the
 * walk ended cleanly at the true root, whether it lost a callee-saved register, and the function to blame.
 * With --stop it explains that one stop instead. With --truth it unwinds nothing, and each line is the stop's number,
 * how many frames an exact trace needs, and the true pcs.
 * With --damage it measures recovery instead; see damage.h.
 * The true frames of a sampled stop are those that its tables give. Where they give none, its verdict is "untold".
 * A trace that is true as far as the last return address that the program still holds is "gone". */
#include "base/cleanup.h"
#include "tests/truth/damage.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <unspool.h>

enum verdict {
    VERDICT_EXACT,
    VERDICT_SHORT,
    VERDICT_WRONG_REGISTER,
    VERDICT_WRONG_SP,
    VERDICT_FALSE_FRAME,
    VERDICT_UNTOLD,
    VERDICT_GONE,
};

static const char *const verdict_names[] = {"exact", "short", "register", "sp", "false", "untold", "gone"};

struct outcome {
    enum verdict verdict;
    size_t culprit; /* the frame out of which the walk went wrong */
    bool rooted;
    bool lost_register;
};

struct replay {
    struct recording *recording;
    struct recording *built; /* the same stops, over the files as built */
    const struct unspool_arch *arch;
    int numbers[CPU_REGISTER_LIMIT]; /* the unwinder's number for each recorded register */
    struct unspool_space *space;
    struct unspool_space *names; /* over the files as built; for names, and for a sampled stop's true frames */
    uint64_t code_layout;
    struct unspool_walker *walker;
    struct unspool_walker *table_walker;
    struct unspool_walk_options options;
    bool explains;
    struct damage damage;
    bool is_partial; /* the true frames end before the root, so nothing beyond them is judged */
};

static void check(enum unspool_status status, const char *subject)
{
    if (status != UNSPOOL_OK)
        errx(1, "%s: %s", subject, unspool_status_text(status));
}

/* Natively a dynamic program has its memory map, as a live process does. Any other has only its files, as it would
 * through a stub, which tells the unwinder less. */
static bool has_exact_map(const struct recording *recording)
{
    if (recording->header.is_sampled)
        return true;
    for (size_t i = 0; recording->header.native && i < recording->image.regions.count; i++) {
        const struct region *region = &recording->image.regions.items[i];
        if (region_is_file(region) && strcmp(region->path, recording->header.program) != 0)
            return true;
    }
    return false;
}

static void add_region(struct replay *replay, struct unspool_space *space, const char *root, size_t index)
{
    struct image *image = &replay->recording->image;
    const struct region *region = &image->regions.items[index];
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s%s", region_is_file(region) ? root : "", region->path);
    uint64_t bias;
    if (has_exact_map(replay->recording) || strcmp(region->path, "[vdso]") == 0) {
        struct unspool_mapping mapping = region_as_mapping(region, path.size ? path.data : NULL);
        check(unspool_space_add_mapping(space, &mapping), region->path);
    } else if (recording_load_bias(replay->recording, index, &bias)) {
        check(unspool_space_add_file(space, path.data, bias), path.data);
    }
}

static struct unspool_space *make_space(struct replay *replay, struct image *image)
{
    struct unspool_accessors accessors = {.memory = {image_read_memory, image}};
    struct unspool_space_options options = {.flags = has_exact_map(replay->recording) ? UNSPOOL_SPACE_ALL_MAPPED : 0};
    struct unspool_space *space;
    check(unspool_space_create(replay->arch, &accessors, &options, &space), "the address space");
    for (size_t i = 0; i < image->regions.count; i++)
        add_region(replay, space, image->root, i);
    return space;
}

static void destroy_spaces(struct replay *replay)
{
    if (replay->space) {
        unspool_space_destroy(replay->space);
        unspool_space_destroy(replay->names);
    }
}

/* A growing heap changes the map often, and is no reason to start cold. */
static void refresh_spaces(struct replay *replay)
{
    const struct image *image = &replay->recording->image;
    uint64_t layout = 1;
    for (size_t i = 0; i < image->regions.count; i++)
        if (region_is_file(&image->regions.items[i]))
            layout = layout * 1000003 + image->regions.items[i].range.end + image->regions.items[i].permissions;
    if (layout == replay->code_layout)
        return;
    replay->code_layout = layout;
    destroy_spaces(replay);
    replay->space = make_space(replay, &replay->recording->image);
    replay->names = make_space(replay, &replay->built->image);
}

static uint64_t lookup_pc(struct true_frame frame)
{
    return frame.pc - !(frame.flags & (FRAME_INTERRUPTED | FRAME_TRAMPOLINE));
}

static const char *function_name(struct replay *replay, struct true_frame frame)
{
    struct unspool_symbol symbol;
    return unspool_space_symbol(replay->names, lookup_pc(frame), &symbol) == UNSPOOL_OK ? symbol.name : NULL;
}

/* Prints "function<tab>module+offset". */
static void print_place(struct replay *replay, struct true_frame frame)
{
    struct unspool_module *module = unspool_space_module_at(replay->names, lookup_pc(frame));
    struct unspool_module_info info = {.path = "anonymous"};
    if (module)
        unspool_module_describe(module, &info);
    const char *name = function_name(replay, frame);
    printf("%s\t%s+0x%" PRIx64, name ? name : "?", basename(info.path), frame.pc - info.load_bias);
}

/* An exact trace goes through main, or to the root of a stack that does not hold main. */
static size_t frames_needed(struct replay *replay)
{
    for (size_t i = replay->recording->stack.depth + 1; i-- > 0;) {
        const char *name = function_name(replay, recording_frame(replay->recording, i));
        if (name && strcmp(name + (name[0] == '.'), "main") == 0)
            return i + 1;
    }
    return replay->recording->stack.depth + 1;
}

static enum verdict judge_registers(struct replay *replay, struct true_frame truth, struct outcome *outcome)
{
    const struct unspool_registers *found = unspool_walk_registers(replay->walker);
    enum verdict verdict = VERDICT_EXACT;
    FOR_EACH_BIT (index, replay->recording->cpu->model->callee_saved) {
        int number = replay->numbers[index];
        if (!(found->known & BIT(number))) {
            outcome->lost_register = true;
        } else if (found->value[number] != truth.state.value[index]) {
            verdict = VERDICT_WRONG_REGISTER;
            if (replay->explains)
                printf("    %s is 0x%" PRIx64 ", but was 0x%" PRIx64 "\n",
                       unspool_register_name(replay->arch, (unsigned)number), found->value[number],
                       truth.state.value[index]);
        }
    }
    return verdict;
}

static enum verdict judge_frame(struct replay *replay, size_t index, const struct unspool_frame *frame,
                                struct outcome *outcome)
{
    if (index > replay->recording->stack.depth)
        return replay->is_partial ? VERDICT_EXACT : VERDICT_FALSE_FRAME;
    struct true_frame truth = recording_frame(replay->recording, index);
    if (frame->pc != truth.pc)
        return VERDICT_FALSE_FRAME;
    if (truth.flags & FRAME_PC_ONLY)
        return VERDICT_EXACT;
    if (frame->has_sp && frame->sp != cpu_sp(replay->recording->cpu, &truth.state))
        return VERDICT_WRONG_SP;
    return replay->recording->header.is_sampled ? VERDICT_EXACT : judge_registers(replay, truth, outcome);
}

static void explain_frame(struct replay *replay, size_t index, const struct unspool_frame *frame, enum verdict verdict)
{
    char text[4096];
    unspool_walk_explain(replay->walker, text, sizeof text);
    printf("#%zu pc 0x%" PRIx64 " sp 0x%" PRIx64 " by %s [%s] ", index, frame->pc, frame->sp,
           unspool_method_name(frame->method), verdict_names[verdict]);
    print_place(replay, (struct true_frame){.pc = frame->pc, .flags = frame->exact_pc ? FRAME_INTERRUPTED : 0});
    printf("\n%s\n", text);
}

static struct unspool_registers stopped_registers(const struct replay *replay)
{
    struct unspool_registers registers = {0};
    for (size_t i = 0; i < CPU_REGISTER_LIMIT; i++) {
        if (replay->numbers[i] >= 0) {
            registers.value[replay->numbers[i]] = replay->recording->state.value[i];
            registers.known |= BIT(replay->numbers[i]);
        }
    }
    return registers;
}

static void begin_walk(struct replay *replay, struct unspool_walker *walker, struct unspool_space *space,
                       const struct unspool_walk_options *options)
{
    struct unspool_registers registers = stopped_registers(replay);
    unspool_walk_begin(walker, space, &registers, options);
}

/* False if they give neither a caller nor a root. */
static bool take_truth_from_tables(struct replay *replay)
{
    static struct unspool_frame frames[TRUE_DEPTH_LIMIT];
    struct recording *recording = replay->recording;
    begin_walk(replay, replay->table_walker, replay->names,
               &(struct unspool_walk_options){.rungs = UNSPOOL_RUNG_TABLES, .skip_frames = 1});
    size_t depth = 0;
    while (depth < COUNT_OF(frames) && unspool_walk_step(replay->table_walker, &frames[depth]))
        depth++;
    recording->stack.depth = depth;
    for (size_t i = 0; i < depth; i++) {
        struct true_frame *frame = &recording->stack.frames[depth - 1 - i];
        *frame = (struct true_frame){.pc = frames[i].pc, .flags = frames[i].exact_pc ? FRAME_INTERRUPTED : 0};
        frame->state.value[recording->cpu->model->sp] = frames[i].sp;
    }
    replay->is_partial = unspool_walk_end(replay->table_walker, NULL) != UNSPOOL_END_OUTERMOST;
    return depth > 0 || !replay->is_partial;
}

/* False if nothing is known of the true frames. */
static bool prepare_stop(struct replay *replay)
{
    refresh_spaces(replay);
    return !replay->recording->header.is_sampled || take_truth_from_tables(replay);
}

static struct outcome judge_stop(struct replay *replay)
{
    begin_walk(replay, replay->walker, replay->space, &replay->options);
    struct outcome outcome = {VERDICT_EXACT};
    size_t count = 0;
    for (struct unspool_frame frame; unspool_walk_step(replay->walker, &frame); count++) {
        enum verdict verdict = judge_frame(replay, count, &frame, &outcome);
        if (replay->explains)
            explain_frame(replay, count, &frame, verdict);
        if (verdict != VERDICT_EXACT && outcome.verdict == VERDICT_EXACT)
            outcome.culprit = count - (count > 0);
        outcome.verdict = MAX(outcome.verdict, verdict);
    }
    if (outcome.verdict == VERDICT_EXACT) {
        outcome.culprit = MIN(count - (count > 0), replay->recording->stack.depth);
        outcome.rooted = count == replay->recording->stack.depth + 1 &&
                         unspool_walk_end(replay->walker, NULL) == UNSPOOL_END_OUTERMOST;
        if (count <= replay->recording->stack.depth && count < frames_needed(replay))
            outcome.verdict = count && recording_has_lost(replay->recording, count) ? VERDICT_GONE : VERDICT_SHORT;
    }
    return outcome;
}

static void explain_stop(struct replay *replay)
{
    const struct recording *recording = replay->recording;
    if (!prepare_stop(replay))
        puts("The tables give no caller.");
    struct outcome outcome = judge_stop(replay);
    const char *detail = NULL;
    enum unspool_end end = unspool_walk_end(replay->walker, &detail);
    printf("end: %s (%s)\nverdict: %s\n\nThe true frames:\n", unspool_end_name(end), detail ? detail : "no detail",
           verdict_names[outcome.verdict]);
    for (size_t i = 0; i <= recording->stack.depth; i++) {
        struct true_frame frame = recording_frame(recording, i);
        printf("#%zu pc 0x%" PRIx64 " sp 0x%" PRIx64 " ", i, frame.pc, cpu_sp(recording->cpu, &frame.state));
        print_place(replay, frame);
        putchar('\n');
    }
    char name[16];
    for (int i = 0; cpu_register_name(recording->cpu, i, name); i++)
        printf("%s=0x%" PRIx64 " ", name, recording->state.value[i]);
    printf("\nprogram: %s\n", recording->header.program);
}

static void report_stop(struct replay *replay)
{
    struct outcome outcome =
        prepare_stop(replay) ? judge_stop(replay)
                             : (struct outcome){.verdict = VERDICT_UNTOLD, .culprit = replay->recording->stack.depth};
    printf("%zu\t%s\t%d\t%d\t", replay->recording->stop_count - 1, verdict_names[outcome.verdict], outcome.rooted,
           outcome.lost_register);
    if (outcome.rooted)
        putchar('\t');
    else
        print_place(replay, recording_frame(replay->recording, outcome.culprit));
    putchar('\n');
}

static void report_truth(struct replay *replay)
{
    prepare_stop(replay);
    printf("%zu %zu", replay->recording->stop_count - 1, frames_needed(replay));
    for (size_t i = 0; i <= replay->recording->stack.depth; i++)
        printf(" %" PRIu64, recording_frame(replay->recording, i).pc);
    putchar('\n');
}

static void report_damage(struct replay *replay)
{
    if (prepare_stop(replay))
        damage_report(replay->recording, replay->walker, replay->space, stopped_registers(replay), replay->damage);
}

static void number_registers(struct replay *replay)
{
    const struct cpu *cpu = replay->recording->cpu;
    replay->arch = unspool_arch_by_name(cpu->name);
    if (!replay->arch)
        errx(1, "this build cannot unwind %s", cpu->name);
    for (int i = 0; i < CPU_REGISTER_LIMIT; i++) {
        char name[16];
        replay->numbers[i] = cpu_register_name(cpu, i, name) ? unspool_register_number(replay->arch, name) : -1;
        if (replay->numbers[i] < 0 && (cpu->model->callee_saved & BIT(i)))
            errx(1, "the unwinder has no register %s", name);
    }
}

int main(int count, char **arguments)
{
    enum {
        ONE_IN,
        SEED,
        RUNGS,
        TRUTH,
        DAMAGE,
        STOP
    };
    static const struct option options[] = {{"one-in", 1, NULL, ONE_IN},
                                            {"seed", 1, NULL, SEED},
                                            {"rungs", 1, NULL, RUNGS},
                                            {"truth", 0, NULL, TRUTH},
                                            {"stop", 1, NULL, STOP},
                                            {"damage", 1, NULL, DAMAGE},
                                            {0}};
    uint64_t values[] = {[ONE_IN] = 1, [SEED] = 1, [RUNGS] = 0, [STOP] = UINT64_MAX};
    int option;
    while ((option = getopt_long(count, arguments, "", options, NULL)) >= 0 && option <= STOP)
        values[option] = optarg ? strtoull(optarg, NULL, 0) : 1;
    if (option >= 0 || count - optind != 2)
        errx(
            2,
            "usage: replay RECORDING ROOT [--one-in N] [--seed N] [--rungs MASK] [--stop N | --truth] [--damage KIND]");

    AUTO_FREE void *memory = must_have(malloc(UNSPOOL_WALKER_DEFAULT_SIZE));
    AUTO_FREE void *table_memory = must_have(malloc(UNSPOOL_WALKER_DEFAULT_SIZE));
    struct replay replay = {
        .recording = recording_open(arguments[optind], arguments[optind + 1]),
        .built = recording_open(arguments[optind], ""),
        .walker = must_have(unspool_walker_create(memory, UNSPOOL_WALKER_DEFAULT_SIZE)),
        .table_walker = must_have(unspool_walker_create(table_memory, UNSPOOL_WALKER_DEFAULT_SIZE)),
        .options = {.rungs = (unsigned)values[RUNGS], .max_frames = TRUE_DEPTH_LIMIT + 2},
        .damage = {(enum damage_kind)values[DAMAGE], values[SEED], values[STOP] != UINT64_MAX},
        .explains = values[STOP] != UINT64_MAX,
    };
    number_registers(&replay);
    while (recording_next(replay.recording) && recording_next(replay.built)) {
        if (replay.recording->stop_count - 1 == values[STOP])
            (replay.damage.kind ? report_damage : explain_stop)(&replay);
        else if (!replay.explains && recording_is_sampled(replay.recording, values[ONE_IN], values[SEED]))
            (values[TRUTH] ? report_truth : replay.damage.kind ? report_damage : report_stop)(&replay);
    }
    destroy_spaces(&replay);
    recording_close(replay.recording);
    recording_close(replay.built);
    return 0;
}
