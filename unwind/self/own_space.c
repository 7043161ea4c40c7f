#include "unwind/self/own_space.h"

#include "unwind/self/unloading.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>
#include <unspool/self.h>

static const char own_executable[] = "/proc/self/exe";

struct listing {
    struct unspool_space *previous; /* may be NULL */
    struct unspool_space *space;
    bool seen_executable;
    bool seen_loader;
    enum status status;
};

static const char *executable_path(char path[PATH_MAX])
{
    ssize_t length = readlink(own_executable, path, PATH_MAX - 1);
    if (length <= 0)
        return getauxval(AT_EXECFN) ? (const char *)getauxval(AT_EXECFN) : own_executable;
    path[length] = '\0';
    return path;
}

/* The link still leads to an executable that was deleted or replaced. */
int own_file_open(void *context, const struct unspool_mapping *mapping)
{
    (void)context;
    char path[PATH_MAX];
    int fd = open_regular_file(mapping->path);
    return fd < 0 && strcmp(mapping->path, executable_path(path)) == 0 ? open_regular_file(own_executable) : fd;
}

static uint64_t header_address(const struct dl_phdr_info *info)
{
    for (unsigned i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_LOAD)
            return info->dlpi_addr + info->dlpi_phdr[i].p_vaddr - info->dlpi_phdr[i].p_offset;
    return 0;
}

/* The file serves where the space has no reader, or patchelf has moved the program headers. */
static enum status identify(struct unspool_module *module, const struct dl_phdr_info *info)
{
    enum status status = module_identify_in_memory(module, header_address(info));
    struct image *image = status == STATUS_UNREADABLE ? module_open_unchecked(module) : NULL;
    return image ? module_adopt_file(module, image, info->dlpi_addr) : status;
}

/* What is listed up to the dynamic linker was loaded with the program, and so are a few that come later. musl closes
 * nothing. */
static bool can_be_closed(const struct listing *listing, const struct dl_phdr_info *info)
{
#ifdef __GLIBC__
    return info->dlpi_name && info->dlpi_name[0] && (listing->seen_loader || !getauxval(AT_BASE));
#else
    (void)listing, (void)info;
    return false;
#endif
}

static enum status add_object(struct listing *listing, struct unspool_module *module, const struct dl_phdr_info *info)
{
    enum status status = identify(module, info);
    if (status != STATUS_OK)
        return status == STATUS_NO_MEMORY ? status : STATUS_OK;
    if (can_be_closed(listing, info))
        module->fingerprint = loaded_fingerprint(listing->space, module->range.start);
    const struct mapping *before = listing->previous ? space_mapping_at(listing->previous, module->range.start) : NULL;
    bool is_known = before && !module_is_gone(before->module) && module_is_unchanged(before->module, module);
    return space_add_module(listing->space, is_known ? before->module : module);
}

static int visit(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct listing *listing = context;
    char path[PATH_MAX];
    struct unspool_mapping mapping = {.path = info->dlpi_name ? info->dlpi_name : ""};
    if (!listing->seen_executable)
        mapping.path = executable_path(path);
    else if (header_address(info) == getauxval(AT_SYSINFO_EHDR))
        mapping.path = "[vdso]";
    listing->seen_executable = true;
    struct unspool_module *module = module_create(listing->space->access, &mapping);
    listing->status = module ? add_object(listing, module, info) : STATUS_NO_MEMORY;
    listing->seen_loader |= info->dlpi_addr == getauxval(AT_BASE);
    module_release(module);
    return listing->status != STATUS_OK;
}

static enum status fill(struct listing *listing)
{
    dl_iterate_phdr(visit, listing);
    TRY(listing->status);
    /* musl does not list the vDSO of a static program. */
    uint64_t vdso = getauxval(AT_SYSINFO_EHDR);
    if (vdso && !space_mapping_at(listing->space, vdso) &&
        unspool_space_add_loaded(listing->space, "[vdso]", vdso) == UNSPOOL_NO_MEMORY)
        return STATUS_NO_MEMORY;
    char perf_map[32];
    snprintf(perf_map, sizeof perf_map, "/tmp/perf-%d.map", (int)getpid());
    return (enum status)unspool_space_add_perf_map(listing->space, perf_map);
}

enum unspool_status unspool_self_add_modules(struct unspool_space *space)
{
    return (enum unspool_status)fill(&(struct listing){.space = space});
}

enum status own_space_create(struct unspool_space *previous, struct unspool_space **space)
{
    struct listing listing = {.previous = previous};
    TRY(space_create_sibling(previous, &listing.space));
    enum status status = fill(&listing);
    if (status == STATUS_OK)
        status = (enum status)unspool_space_prepare(listing.space);
    if (status == STATUS_OK)
        *space = listing.space;
    else
        unspool_space_destroy(listing.space);
    return status;
}
