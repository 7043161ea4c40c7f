/* jit_host KIND [OBJECT]: generates x86-64 code, announces it in one of several ways, and blocks in a call from it. */
#include "check.h"

#include <elf.h>
#include <fcntl.h>
#include <libunwind.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unspool/jit.h>

typedef void generated_function(void (*callback)(void));

enum {
    AREA_SIZE = 1 << 20,
    OBJECT_ADDRESS = 0x50000000, /* where the test links OBJECT */
    ENTRY = 0x40,
};

/* sub $40,%rsp; call *%rdi; add $40,%rsp; ret */
static const uint8_t body[] = {0x48, 0x83, 0xec, 0x28, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x28, 0xc3};
#define BODY_CFI 0x0c, 7, 8, 0x90, 1, 0x44, 0x0e, 48
static uint8_t *area;

static void register_block(unsigned description)
{
    static const uint8_t instructions[] = {BODY_CFI, 0x0e, 8};
    static const struct unspool_jit_description shared = {instructions, sizeof instructions - 2, 2, 1, 16, -8};
    static const char names[] = "\0before\0hot\0cancelled";
    static struct unspool_jit_procedure procedures[3], stale = {0, UNSPOOL_JIT_INFO(0, 12)};
    static struct unspool_jit_block block, cancelled;
    procedures[0] = (struct unspool_jit_procedure){0, UNSPOOL_JIT_INFO(0, 1)};
    procedures[1] = (struct unspool_jit_procedure){ENTRY, UNSPOOL_JIT_INFO(description, 8)};
    procedures[2] = (struct unspool_jit_procedure){ENTRY + sizeof body, UNSPOOL_JIT_INFO(UNSPOOL_JIT_EMULATE, 0)};
    block = (struct unspool_jit_block){NULL, NULL, area, procedures, &shared, names, 0x100, 3, 1, sizeof names};
    cancelled = (struct unspool_jit_block){NULL, NULL, area, &stale, &shared, names, 0x100, 1, 1, sizeof names};
    unspool_jit_register(&block);
    unspool_jit_register(&cancelled);
    unspool_jit_cancel(&cancelled);
}

/* Each entry's tail is the head of the next, and none describes any code. */
static void *endless_list(void)
{
    enum {
        COUNT = 1 << 22
    };
    void *(*links)[4] = calloc(COUNT + 2, sizeof *links);
    CHECK(links);
    for (size_t i = 0; i < COUNT; i++)
        links[i][0] = links[i + 1];
    return links;
}

static void spoil_blocks(const char *kind)
{
    if (strcmp(kind, "block-endless") == 0)
        unspool_jit_registry.first->next = endless_list();
    else if (strcmp(kind, "block-dangling") == 0)
        unspool_jit_registry.first->next = (void *)8;
    else if (strcmp(kind, "block-future") == 0)
        unspool_jit_registry.version++;
}

static void register_with_libunwind(unw_dyn_info_format_t format)
{
    /* A CIE whose pointers are pc-relative, and an FDE for the code at ENTRY, to lie at 0x100. */
    static const uint8_t frames[] = {16,   0,  0,    0,    0,    0,    0,           0,  1, 'z', 'R', 0,       1,
                                     0x78, 16, 1,    0x1b, 0,    0,    0,           21, 0, 0,   0,   24,      0,
                                     0,    0,  0x24, 0xff, 0xff, 0xff, sizeof body, 0,  0, 0,   0,   BODY_CFI};
    static int32_t table[2];
    static unw_dyn_info_t info;
    memcpy(area + 0x100, frames, sizeof frames);
    table[0] = format == UNW_INFO_FORMAT_IP_OFFSET ? 0 : ENTRY;
    table[1] = 0x100 + 20;
    info = (unw_dyn_info_t){.start_ip = (uintptr_t)area + ENTRY,
                            .end_ip = (uintptr_t)area + ENTRY + sizeof body,
                            .format = (int32_t)format};
    if (format == UNW_INFO_FORMAT_DYNAMIC)
        info.u.pi.name_ptr = (uintptr_t) "hot";
    else
        info.u.rti = (unw_dyn_remote_table_info_t){(uintptr_t) "hot", (uintptr_t)area, 1, (uintptr_t)table};
    _U_dyn_register(&info);
}

/* As "JIT Compilation Interface" in gdb's manual lays them out. */
static struct gdb_entry {
    struct gdb_entry *next, *previous;
    const void *file;
    uint64_t size;
} entries[2];

struct {
    uint32_t version, action;
    struct gdb_entry *relevant, *first;
} __jit_debug_descriptor = {.version = 1};

static generated_function *register_with_gdb(const char *path, bool circular)
{
    ssize_t size = read(open(path, O_RDONLY), area, AREA_SIZE);
    CHECK(size > 0);
    entries[0] = (struct gdb_entry){&entries[1], NULL, "not ELF", 8};
    entries[1] = (struct gdb_entry){circular ? entries : NULL, entries, area, (uint64_t)size};
    __jit_debug_descriptor.first = entries;
    return (generated_function *)((const Elf64_Ehdr *)area)->e_entry;
}

static void write_perf_map(void)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    CHECK(map);
    fprintf(map, "%lx 100 replaced\r\n\r\nnot a line\n", (unsigned long)area);
    fprintf(map, "0X%lX 0x%zX  hot \r\n%lx 10 after", (unsigned long)area + ENTRY, sizeof body,
            (unsigned long)area + 0x100);
    CHECK(fclose(map) == 0);
}

static FRAME void block(void)
{
    char byte;
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) >= 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    const char *kind = argv[1];
    area =
        mmap((void *)OBJECT_ADDRESS, AREA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area == (void *)OBJECT_ADDRESS);
    generated_function *function = (generated_function *)memcpy(area + ENTRY, body, sizeof body);
    if (strncmp(kind, "block", 5) == 0)
        register_block(strcmp(kind, "block-emulated") == 0 ? UNSPOOL_JIT_EMULATE : 0);
    else if (strncmp(kind, "gdb", 3) == 0)
        function = register_with_gdb(argv[2], kind[3]);
    else if (strcmp(kind, "libunwind-procedure") == 0)
        register_with_libunwind(UNW_INFO_FORMAT_DYNAMIC);
    else if (strcmp(kind, "libunwind-table") == 0)
        register_with_libunwind(UNW_INFO_FORMAT_REMOTE_TABLE);
    else if (strcmp(kind, "libunwind-ip-offset") == 0)
        register_with_libunwind(UNW_INFO_FORMAT_IP_OFFSET);
    else if (strcmp(kind, "perf-map") == 0)
        write_perf_map();
    spoil_blocks(kind);
    function(block);
    KEEP_FRAME();
    return 0;
}
