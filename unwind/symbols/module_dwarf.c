#include "unwind/symbols/module_dwarf.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/modules/debug_files.h"
#include "unwind/symbols/package.h"

#include <dwarf.h>
#include <string.h>
#endif

static struct image *with_dwarf(struct image *image)
{
    return image && image_section_named(image, ".debug_info") ? image : NULL;
}

struct image *module_dwarf_image(struct unspool_module *module, unsigned flags)
{
    struct image *image = with_dwarf(module_image(module));
    return image ? image : with_dwarf(module_debug_image(module, flags & UNSPOOL_NAMES_FETCH));
}

#ifdef HAVE_LIBDWARF

/* An object that was never linked has its debug sections at 0, and never its code. */
static bool find_code_at_zero(struct module_dwarf *dwarf)
{
    const struct module_layout *layout = module_layout(dwarf->module);
    struct module_function *function = &dwarf->function_at_zero;
    uint64_t next;
    if (layout->text.start != layout->load_bias || layout->relocatable)
        return false;
    if (!module_function_before(dwarf->module, layout->load_bias, function, &next))
        *function = (struct module_function){.name = ""};
    return true;
}

struct module_dwarf *dwarf_set_add(struct dwarf_set *set, struct unspool_module *module, unsigned flags)
{
    struct module_dwarf *dwarf = map_get(&set->by_module, (uintptr_t)module);
    struct image *image = dwarf ? NULL : module_dwarf_image(module, flags);
    if (!image)
        return dwarf;
    if (!(dwarf = calloc(1, sizeof *dwarf)) || !ARRAY_ADD(&set->modules, dwarf)) {
        free(dwarf);
        return NULL;
    }
    dwarf->module = module;
    dwarf->main_file =
        (struct debug_info){image_retain(image), &dwarf->trouble, .has_code_at_zero = find_code_at_zero(dwarf)};
    debug_info_open(&dwarf->main_file);
    struct image *supplement = debug_files_find_supplement(module, image, flags & UNSPOOL_NAMES_FETCH);
    if (supplement) {
        dwarf->supplement = (struct debug_info){supplement, &dwarf->trouble, .supplement = NULL};
        debug_info_open(dwarf->main_file.supplement = &dwarf->supplement);
    }
    return map_put(&set->by_module, (uintptr_t)module, dwarf) ? dwarf : NULL;
}

static void close_file(struct debug_info *file)
{
    debug_info_close(file);
    image_close(file->image);
}

void dwarf_set_free(struct dwarf_set *set)
{
    for (size_t i = 0; i < set->modules.count; i++) {
        struct module_dwarf *dwarf = set->modules.items[i];
        for (size_t n = 0; n < dwarf->split_files.count; n++) {
            close_file(dwarf->split_files.items[n]);
            free(dwarf->split_files.items[n]);
        }
        close_file(&dwarf->main_file);
        close_file(&dwarf->supplement);
        buffer_free(&dwarf->missing_files);
        free(dwarf->split_files.items);
        free(dwarf->unplaced_units.items);
        range_index_free(&dwarf->units);
        map_free(&dwarf->listed_units);
        free(dwarf);
    }
    free(set->modules.items);
    map_free(&set->by_module);
    *set = (struct dwarf_set){.space = set->space};
}

void dwarf_set_read_recklessly(struct dwarf_set *set)
{
    die_skip_bookkeeping();
    for (size_t i = 0; i < set->modules.count; i++) {
        image_touch_directly(set->modules.items[i]->main_file.image);
        image_touch_directly(set->modules.items[i]->supplement.image);
    }
}

uint64_t module_dwarf_size(const struct module_dwarf *dwarf)
{
    uint64_t total = 0;
    for (enum debug_section section = 0; section < DEBUG_SECTION_COUNT; section++)
        total += MIN(debug_info_size(&dwarf->main_file, section), IMAGE_DECOMPRESSED_LIMIT) +
                 MIN(debug_info_size(&dwarf->supplement, section), IMAGE_DECOMPRESSED_LIMIT);
    return total;
}

static void decompress_file(struct debug_info *file, bool with_locations)
{
    for (enum debug_section section = 0; section < DEBUG_SECTION_COUNT; section++)
        if (file->sections[section] && image_section_is_compressed(file->image, file->sections[section]) &&
            (with_locations || (section != DEBUG_LOC && section != DEBUG_LOCLISTS)))
            debug_info_bytes(file, section, 0, UINT64_MAX);
}

void module_dwarf_decompress(struct module_dwarf *dwarf, bool with_locations)
{
    decompress_file(&dwarf->main_file, with_locations);
    decompress_file(&dwarf->supplement, with_locations);
    dwarf->trouble = STATUS_OK; /* a reader will meet it again, if it matters */
}

struct module_dwarf *dwarf_set_at(const struct dwarf_set *set, uint64_t address)
{
    const struct unspool_module *module = space_known_module_at(set->space, address);
    struct module_dwarf *dwarf = map_get(&set->by_module, (uintptr_t)module);
    /* Generated code is in no file. */
    for (size_t i = 0; !module && !dwarf && i < set->modules.count; i++)
        if (range_holds(module_layout(set->modules.items[i]->module)->text, address))
            dwarf = set->modules.items[i];
    return dwarf && !dwarf->is_broken ? dwarf : NULL;
}

uint64_t module_dwarf_file_address(const struct module_dwarf *dwarf, uint64_t address)
{
    return arch_wrap(module_arch(dwarf->module), address - module_layout(dwarf->module)->load_bias);
}

uint64_t module_dwarf_target_address(const struct module_dwarf *dwarf, uint64_t address)
{
    return arch_wrap(module_arch(dwarf->module), address + module_layout(dwarf->module)->load_bias);
}

struct split_search {
    struct module_dwarf *dwarf;
    struct unit *skeleton;
    uint64_t id;
};

static uint64_t split_id_of(struct unit *unit)
{
    AUTO_DIE struct die root = unit->version < 5 ? unit_root(unit) : (struct die){0};
    return die_number(root, DW_AT_GNU_dwo_id, unit->id);
}

static bool open_split_unit(void *context, struct image *image)
{
    const struct split_search *search = context;
    struct module_dwarf *dwarf = search->dwarf;
    enum status trouble = STATUS_OK; /* a file from another build is no trouble of this one's */
    AUTO_FREE struct debug_info *file = malloc(sizeof *file);
    if (!file)
        return false;
    *file = (struct debug_info){image, &trouble, .skeleton = search->skeleton};
    if (image_is_package(image) && !package_select_unit(file, search->id))
        return false;
    debug_info_open(file);
    FOR_EACH_UNIT (unit, file) {
        if (!unit->type_offset && split_id_of(unit) == search->id && ARRAY_ADD(&dwarf->split_files, file)) {
            search->skeleton->body = unit;
            TAKE(file, NULL)->trouble = &dwarf->trouble;
            return true;
        }
    }
    debug_info_close(file);
    return false;
}

struct unit *unit_body(struct module_dwarf *dwarf, struct unit *unit)
{
    if (TAKE(unit->sought_body, true))
        return unit->body;
    AUTO_DIE struct die root = unit_root(unit);
    const char *name = die_string(root, unit->version >= 5 ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    if (!name)
        return unit->body = unit;
    struct split_search search = {dwarf, unit, split_id_of(unit)};
    /* A package serves many units. */
    struct image *latest =
        dwarf->split_files.count ? dwarf->split_files.items[dwarf->split_files.count - 1]->image : NULL;
    if (latest && open_split_unit(&search, latest))
        image_retain(latest);
    else if (!debug_files_find_split(dwarf->module, die_string(root, DW_AT_comp_dir), name, open_split_unit, &search))
        buffer_add(&dwarf->missing_files, name, strlen(name) + 1);
    return unit->body;
}
#endif
