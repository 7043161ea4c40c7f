#include "cli/symbolize/catalogue.h"

#include "base/cleanup.h"
#include "target/files/build_ids.h"
#include "unwind/elf/build_id.h"

#include <dirent.h>
#include <elf.h>
#include <string.h>

enum {
    ENTRY_LIMIT = 200000,
    DEPTH_LIMIT = 16,
};

struct catalogued_file {
    struct build_id id;
    unsigned worth;
    char path[];
};

static uint64_t key_of(struct span build_id)
{
    return hash_bytes(0, build_id.data, build_id.size);
}

static bool add_image(struct catalogue *catalogue, const char *path, const struct image *image)
{
    struct span id = image_build_id(image);
    unsigned worth = (image_section_named(image, ".debug_info") ? 2U : 0U) + !!image_section_of_type(image, SHT_SYMTAB);
    struct catalogued_file *known = map_get(&catalogue->files, key_of(id));
    if (!id.size || id.size > IMAGE_BUILD_ID_LIMIT || (known && known->worth >= worth))
        return true;
    struct catalogued_file *file = malloc(sizeof *file + strlen(path) + 1);
    if (!file || !map_put(&catalogue->files, key_of(id), file)) {
        free(file);
        return false;
    }
    free(known);
    *file = (struct catalogued_file){.id.size = id.size, .worth = worth};
    memcpy(file->id.bytes, id.data, id.size);
    memcpy(file->path, path, strlen(path) + 1);
    return true;
}

static bool add_file(struct catalogue *catalogue, const char *path)
{
    struct image *image;
    if (image_open_path(path, &image) != STATUS_OK)
        return true;
    bool is_added = image_header(image)->type == ET_CORE || add_image(catalogue, path, image);
    image_close(image);
    return is_added;
}

/* Hidden directories are left out: .build-id is looked in directly, and .git is large. */
static bool add_tree(struct catalogue *catalogue, struct buffer *path, unsigned depth)
{
    DIR *directory = path->failed ? NULL : opendir(path->data);
    if (!directory)
        return !path->failed && add_file(catalogue, path->data);
    bool is_whole = true;
    size_t size = path->size;
    for (const struct dirent *entry; is_whole && (entry = readdir(directory));) {
        if (entry->d_name[0] == '.' && strcmp(entry->d_name, ".debug") != 0)
            continue;
        buffer_printf(path, "/%s", entry->d_name);
        bool may_descend = entry->d_type != DT_LNK && entry->d_type != DT_REG && depth < DEPTH_LIMIT;
        is_whole = ++catalogue->entries_seen < ENTRY_LIMIT && !path->failed &&
                   (may_descend ? add_tree(catalogue, path, depth + 1) : add_file(catalogue, path->data));
        buffer_truncate(path, size);
    }
    closedir(directory);
    return is_whole;
}

bool catalogue_fill(struct catalogue *catalogue, const struct options *options)
{
    bool is_whole = !options->target.exe || add_file(catalogue, options->target.exe);
    for (size_t i = 0; i < options->target.debug_dirs.count; i++) {
        AUTO_BUFFER struct buffer path = {0};
        buffer_add_string(&path, options->target.debug_dirs.items[i]);
        is_whole &= add_tree(catalogue, &path, 0);
    }
    return is_whole;
}

const char *catalogue_find(const struct catalogue *catalogue, struct span build_id)
{
    const struct catalogued_file *file = map_get(&catalogue->files, key_of(build_id));
    bool matches = file && build_ids_are_equal(build_id_span(&file->id), build_id);
    return matches ? file->path : NULL;
}

void catalogue_free(struct catalogue *catalogue)
{
    void *file;
    for (size_t position = 0; (file = map_next(&catalogue->files, &position));)
        free(file);
    map_free(&catalogue->files);
}
