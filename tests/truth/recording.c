#include "tests/truth/recording.h"

#include "base/cleanup.h"
#include "base/cursor.h"

#include <elf.h>
#include <err.h>
#include <string.h>

enum {
    BLOCK_SIZE = 64,
    SAVE_MARGIN = 32, /* how far outside its own frame an ABI lets a function keep its return address */
};

enum entry_kind {
    ENTRY_MAP,   /* `argument` regions follow */
    ENTRY_BLOCK, /* of memory at `argument` */
    ENTRY_FRAME, /* number `argument` */
    ENTRY_STOP,  /* with `argument` frames; the registers follow */
};

struct entry {
    uint64_t kind;
    uint64_t argument;
};

static void put(struct recording *recording, enum entry_kind kind, uint64_t argument, const void *bytes, size_t size)
{
    struct entry entry = {kind, argument};
    fwrite(&entry, sizeof entry, 1, recording->file);
    fwrite(bytes, size, 1, recording->file);
}

static struct recording *begin(const char *path, const char *mode, const char *root)
{
    struct recording *recording = must_have(calloc(1, sizeof *recording));
    recording->file = fopen(path, mode);
    if (!recording->file)
        err(1, "%s", path);
    recording->image.root = root;
    return recording;
}

struct recording *recording_create(const char *path, const struct recording_header *header)
{
    struct recording *recording = begin(path, "we", "");
    recording->header = *header;
    recording->cpu = cpu_by_name(header->cpu);
    fwrite(header, sizeof *header, 1, recording->file);
    return recording;
}

void recording_put_map(struct recording *recording, const struct region *regions, size_t count)
{
    image_remap(&recording->image, regions, count);
    put(recording, ENTRY_MAP, count, regions, count * sizeof *regions);
}

void recording_put_page(struct recording *recording, uint64_t address, const uint8_t *bytes)
{
    uint8_t *known = image_bytes(&recording->image, address);
    if (memcmp(known, bytes, IMAGE_PAGE_SIZE) == 0)
        return;
    for (size_t at = 0; at < IMAGE_PAGE_SIZE; at += BLOCK_SIZE)
        if (memcmp(known + at, bytes + at, BLOCK_SIZE) != 0)
            put(recording, ENTRY_BLOCK, address + at, bytes + at, BLOCK_SIZE);
    memcpy(known, bytes, IMAGE_PAGE_SIZE);
}

void recording_put_stop(struct recording *recording, const struct machine_state *state, const struct true_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (memcmp(&recording->stack.frames[i], &stack->frames[i], sizeof stack->frames[i]) != 0)
            put(recording, ENTRY_FRAME, i, &stack->frames[i], sizeof stack->frames[i]);
        recording->stack.frames[i] = stack->frames[i];
    }
    put(recording, ENTRY_STOP, stack->depth, state, sizeof *state);
    recording->stop_count++;
}

static void get(struct recording *recording, void *bytes, size_t size)
{
    if (!bytes || fread(bytes, size, 1, recording->file) != 1)
        errx(1, "the recording is damaged");
}

struct recording *recording_open(const char *path, const char *root)
{
    struct recording *recording = begin(path, "re", root);
    get(recording, &recording->header, sizeof recording->header);
    recording->cpu = cpu_by_name(recording->header.cpu);
    if (!recording->cpu)
        errx(1, "%s is not a recording", path);
    return recording;
}

static void get_map(struct recording *recording, size_t count)
{
    AUTO_FREE struct region *regions = must_have(calloc(count, sizeof *regions));
    get(recording, regions, count * sizeof *regions);
    image_remap(&recording->image, regions, count);
    recording->map_version++;
}

bool recording_next(struct recording *recording)
{
    for (struct entry entry; fread(&entry, sizeof entry, 1, recording->file) == 1;) {
        if (entry.kind == ENTRY_MAP) {
            get_map(recording, entry.argument);
        } else if (entry.kind == ENTRY_BLOCK) {
            get(recording, image_bytes(&recording->image, entry.argument), BLOCK_SIZE);
        } else if (entry.kind == ENTRY_FRAME) {
            get(recording, &recording->stack.frames[entry.argument % TRUE_DEPTH_LIMIT], sizeof(struct true_frame));
        } else {
            get(recording, &recording->state, sizeof recording->state);
            recording->stack.depth = entry.argument;
            recording->stop_count++;
            return true;
        }
    }
    return false;
}

void recording_close(struct recording *recording)
{
    if (ferror(recording->file) || fclose(recording->file) != 0)
        err(1, "the recording");
    image_free(&recording->image);
    free(recording);
}

bool recording_is_sampled(const struct recording *recording, uint64_t one_in, uint64_t seed)
{
    uint64_t mixed = hash_u64(recording->stop_count + (seed << 32));
    return hash_u64(mixed * mixed + seed) % one_in == 0;
}

struct true_frame recording_frame(const struct recording *recording, size_t index)
{
    if (index == 0)
        return (struct true_frame){cpu_pc(recording->cpu, &recording->state), FRAME_INTERRUPTED, recording->state};
    return recording->stack.frames[recording->stack.depth - index];
}

/* The high bits of a return address may hold a signature. */
static bool points_to(const struct cpu *cpu, uint64_t word, uint64_t pc)
{
    return (uint32_t)cpu_address(cpu, word) == (uint32_t)pc;
}

bool recording_has_lost(struct recording *recording, size_t index)
{
    const struct cpu *cpu = recording->cpu;
    struct true_frame frame = recording_frame(recording, index);
    if (frame.flags || recording->header.is_sampled)
        return false;
    for (int i = 0; i < CPU_REGISTER_LIMIT; i++)
        if (i != cpu->model->pc && points_to(cpu, recording->state.value[i], frame.pc))
            return false;
    /* A pushed address has one place. A link register may have been saved anywhere in the newer frames. */
    uint64_t inner = cpu_sp(cpu, &recording->state), outer = cpu_sp(cpu, &frame.state);
    struct range places = {MIN(inner, outer) - SAVE_MARGIN, MAX(inner, outer) + SAVE_MARGIN};
    if (cpu->model->family == FAMILY_X86)
        places = (struct range){outer - cpu->word_size, outer};
    for (uint64_t address = places.start; address < places.end; address += cpu->word_size) {
        const uint8_t *bytes = image_bytes(&recording->image, address);
        if (!bytes || points_to(cpu, bytes_load(bytes, cpu->word_size, cpu->big_endian), frame.pc))
            return false;
    }
    return true;
}

bool recording_load_bias(struct recording *recording, size_t index, uint64_t *bias)
{
    const struct region *regions = recording->image.regions.items;
    for (size_t i = 0; i < index; i++)
        if (strcmp(regions[i].path, regions[index].path) == 0)
            return false;
    const uint8_t *header = image_bytes(&recording->image, regions[index].range.start);
    *bias = 0;
    if (!region_is_file(&regions[index]))
        return false;
    if (memcmp(header, ELFMAG, SELFMAG) != 0) /* firmware's first segment leaves the header out */
        return !recording->header.native;
    /* Every position-independent file of the corpus is linked at zero. */
    bool moves = bytes_load(header + offsetof(Elf32_Ehdr, e_type), 2, recording->cpu->big_endian) == ET_DYN;
    *bias = moves ? regions[index].range.start : 0;
    return true;
}
