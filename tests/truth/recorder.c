#include "tests/truth/recorder.h"

#include "base/cleanup.h"
#include "base/cursor.h"

#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <unspool/space.h>

enum {
    STEP_LIMIT = 20000000,
    REGION_LIMIT = 4096,
    RED_ZONE = 512,
    STACK_REACH = 256 << 10,
    SMALL_REGION = 64 << 10, /* the vDSO, or the page where QEMU keeps its signal trampolines */
};

int recorder_open_proc(pid_t pid, const char *name, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int file = open(path, flags | O_CLOEXEC);
    if (file < 0)
        err(1, "%s", path);
    return file;
}

void recorder_attach(struct recorder *recorder, pid_t pid, struct range window)
{
    recorder->pid = pid;
    recorder->window = window;
    recorder->memory = recorder_open_proc(pid, "mem", O_RDWR);
}

ssize_t recorder_read(const struct recorder *recorder, uint64_t address, void *bytes, size_t size)
{
    return pread(recorder->memory, bytes, size, (off_t)(recorder->window.start + address));
}

static bool parse_region(const struct recorder *recorder, char *line, struct region *region)
{
    *region = (struct region){0};
    uint64_t start = strtoull(line, &line, 16);
    uint64_t end = strtoull(line + 1, &line, 16);
    if (!range_holds(recorder->window, start) || line[1] != 'r' || strstr(line, "[vvar"))
        return false;
    region->range = (struct range){start - recorder->window.start, end - recorder->window.start};
    region->permissions = UNSPOOL_READ | (line[2] == 'w' ? UNSPOOL_WRITE : 0) | (line[3] == 'x' ? UNSPOOL_EXECUTE : 0);
    bool is_shared = line[4] == 's'; /* and so neither code, nor sure to outlive the program */
    region->offset = strtoull(line + 5, &line, 16);
    const char *path = is_shared ? NULL : strpbrk(line, "/[");
    snprintf(region->path, sizeof region->path, "%s", path ? path : "");
    return true;
}

static void put_range(struct recorder *recorder, uint64_t start, uint64_t end)
{
    static uint8_t bytes[16 * IMAGE_PAGE_SIZE];
    for (start -= start % IMAGE_PAGE_SIZE; start < end; start += sizeof bytes) {
        size_t pages = (end - start + IMAGE_PAGE_SIZE - 1) / IMAGE_PAGE_SIZE;
        ssize_t got = recorder_read(recorder, start, bytes, MIN(sizeof bytes, pages * IMAGE_PAGE_SIZE));
        for (ssize_t at = 0; at + IMAGE_PAGE_SIZE <= got; at += IMAGE_PAGE_SIZE)
            recording_put_page(recorder->recording, start + (uint64_t)at, bytes + at);
    }
}

/* Whether memory that the program cannot write may still differ from its file. Code is taken from the file, since a
 * tracer's traps are no part of it. */
static bool is_worth_reading_once(const struct region *region)
{
    if (region->permissions & UNSPOOL_WRITE)
        return false;
    return region_is_file(region) ? !(region->permissions & UNSPOOL_EXECUTE)
                                  : region->range.end - region->range.start <= SMALL_REGION;
}

static bool is_mapped(const struct image *image, const struct region *region)
{
    const struct region *known = image_region(image, region->range.start);
    return known && memcmp(known, region, sizeof *region) == 0;
}

static void put_map(struct recorder *recorder, const struct region *regions, size_t count)
{
    const struct image *image = &recorder->recording->image;
    bool is_new[REGION_LIMIT];
    bool has_changed = count != image->regions.count;
    for (size_t i = 0; i < count; i++)
        has_changed |= is_new[i] = !is_mapped(image, &regions[i]);
    if (has_changed)
        recording_put_map(recorder->recording, regions, count);
    for (size_t i = 0; i < count; i++)
        if (is_new[i] && is_worth_reading_once(&regions[i]))
            put_range(recorder, regions[i].range.start, regions[i].range.end);
}

static void refresh_map(struct recorder *recorder)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int file = recorder_open_proc(recorder->pid, "maps", O_RDONLY);
    char part[4096];
    for (ssize_t got; (got = read(file, part, sizeof part)) > 0;)
        buffer_add(&text, part, (size_t)got);
    if (strcmp(buffer_string(&text), buffer_string(&recorder->map_text)) == 0)
        return;
    buffer_truncate(&recorder->map_text, 0);
    buffer_add(&recorder->map_text, text.data, text.size);

    static struct region regions[REGION_LIMIT];
    size_t count = 0;
    for (char *line = strtok(text.data, "\n"); line; line = strtok(NULL, "\n")) {
        if (count == REGION_LIMIT)
            errx(1, "the program has more than %d mappings", REGION_LIMIT);
        count += parse_region(recorder, line, &regions[count]);
    }
    put_map(recorder, regions, count);
}

static void put_variables(struct recorder *recorder)
{
    const struct image *image = &recorder->recording->image;
    for (size_t i = 0; i < image->regions.count; i++) {
        const struct region *region = &image->regions.items[i];
        bool is_bss = i > 0 && !region->path[0] && region[-1].range.end == region->range.start &&
                      region_is_file(region - 1) && region->range.end - region->range.start <= SMALL_REGION;
        if ((region->permissions & UNSPOOL_WRITE) && (region_is_file(region) || is_bss))
            put_range(recorder, region->range.start, region->range.end);
    }
}

static void put_stack(struct recorder *recorder, uint64_t sp)
{
    const struct region *region = image_region(&recorder->recording->image, sp);
    if (!region)
        return;
    bool grows_up = cpu_is_inner(recorder->cpu, 1, 0);
    uint64_t below = MIN(sp - region->range.start, grows_up ? STACK_REACH : RED_ZONE);
    uint64_t above = MIN(region->range.end - sp, grows_up ? RED_ZONE : STACK_REACH);
    put_range(recorder, sp - below, sp + above);
}

uint64_t recorder_entry(struct recorder *recorder)
{
    refresh_map(recorder);
    const struct image *image = &recorder->recording->image;
    for (size_t i = 0; i < image->regions.count; i++)
        if (strcmp(image->regions.items[i].path, recorder->recording->header.program) == 0)
            return image->regions.items[i].range.start + recorder->entry_offset;
    errx(1, "%s is not mapped", recorder->recording->header.program);
}

uint64_t recorder_top_word(const struct recorder *recorder, const struct machine_state *state)
{
    uint8_t bytes[8] = {0};
    recorder_read(recorder, cpu_sp(recorder->cpu, state), bytes, recorder->cpu->word_size);
    return bytes_load(bytes, recorder->cpu->word_size, recorder->cpu->big_endian);
}

struct step recorder_classify(const struct recorder *recorder, const struct machine_state *state)
{
    uint8_t code[16] = {0};
    recorder_read(recorder, cpu_pc(recorder->cpu, state), code, sizeof code);
    return cpu_classify(recorder->cpu, state, code);
}

void recorder_keep(struct recorder *recorder, const struct machine_state *state, const struct true_stack *stack)
{
    refresh_map(recorder);
    put_variables(recorder);
    put_stack(recorder, cpu_sp(recorder->cpu, state));
    for (size_t i = 0; i < stack->depth; i++)
        if (stack->frames[i].flags & FRAME_INTERRUPTED)
            put_stack(recorder, cpu_sp(recorder->cpu, &stack->frames[i].state));
    recording_put_stop(recorder->recording, state, stack);
}

void recorder_visit(struct recorder *recorder, const struct machine_state *state, const struct shadow *shadow)
{
    const struct cpu *cpu = recorder->cpu;
    uint64_t pc = cpu_pc(cpu, state);
    if (++recorder->steps > STEP_LIMIT)
        errx(1, "the program does not end");
    if (map_get(&recorder->seen, pc) || range_holds(cpu->model->gateway, pc) || !shadow_is_defined(shadow, cpu, state))
        return;
    if (!map_put(&recorder->seen, pc, recorder))
        must_have(NULL);
    recorder_keep(recorder, state, &shadow->stack);
}
