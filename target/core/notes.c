#include "target/core/notes.h"

#include "arch/abi.h"
#include "base/cursor.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    STATUS_SIGNAL_OFFSET = 12, /* of pr_cursig */
    STATUS_TIMES = 4,
    STATUS_HEAD_32 = 72, /* what comes before the registers, with 32-bit words */
    NAME_SIZE = 16,
    COMMAND_SIZE = 80,
    IDS_SIZE = 16, /* pid, ppid, pgrp and sid */
    SVE_LENGTH_OFFSET = 8,
};

struct note {
    const struct unspool_arch *arch;
    uint32_t type;
    struct cursor body;
    struct span rest; /* of the segment */
};

static uint64_t read_word(struct note *note)
{
    return cursor_unsigned(&note->body, note->arch->address_size);
}

/* struct elf_prstatus differs between CPUs only in its word size and its register block. */
static enum status read_thread(struct core_notes *notes, struct note *note)
{
    size_t word = note->arch->address_size;
    struct core_thread thread = {0};
    cursor_seek(&note->body, STATUS_SIGNAL_OFFSET);
    thread.signal.number = cursor_u16(&note->body);
    cursor_take(&note->body, 2 + 2 * word); /* padding, and the pending and held signals */
    thread.tid = cursor_u32(&note->body);
    cursor_take(&note->body, IDS_SIZE - 4 + STATUS_TIMES * 2 * word);
    thread.general = cursor_take(&note->body, cursor_left(&note->body));
    thread.notes = note->rest;
    arch_registers_from_note(note->arch, NT_PRSTATUS, thread.general, &thread.registers);
    if (note->body.failed)
        return STATUS_CORRUPT;
    if (notes->threads.count == TARGET_THREAD_LIMIT)
        return STATUS_OVER_BUDGET;
    return ARRAY_ADD(&notes->threads, thread) ? STATUS_OK : STATUS_NO_MEMORY;
}

/* struct elf_prpsinfo is read from its end, because the size of a uid differs. */
static void read_process(struct core_notes *notes, struct note *note)
{
    cursor_seek(&note->body, (uint64_t)note->body.size - IDS_SIZE - NAME_SIZE - COMMAND_SIZE);
    notes->pid = cursor_u32(&note->body);
    cursor_take(&note->body, IDS_SIZE - 4);
    struct span name = cursor_take(&note->body, NAME_SIZE);
    struct span command = cursor_take(&note->body, COMMAND_SIZE);
    if (note->body.failed)
        return;
    memcpy(notes->name, name.data, name.size);
    memcpy(notes->command, command.data, command.size);
}

static void read_signal(struct core_thread *thread, struct note *note)
{
    struct signal_facts facts = signal_facts_parse(note->arch, (struct span){note->body.data, note->body.size});
    if (facts.number == thread->signal.number)
        thread->signal = facts;
}

/* A count and a page size; a start, end and page offset for each file; then their paths. */
static enum status read_files(struct core_notes *notes, struct note *note)
{
    uint64_t count = read_word(note);
    uint64_t page_size = read_word(note);
    struct cursor paths = note->body;
    cursor_take(&paths, MIN(count, UINT32_MAX) * 3 * note->arch->address_size);
    for (; count && !paths.failed; count--) {
        struct unspool_mapping file = {0};
        file.start = read_word(note);
        file.end = read_word(note);
        file.offset = read_word(note) * page_size;
        file.path = cursor_string(&paths);
        if (!paths.failed && file.start < file.end && !ARRAY_ADD(&notes->files, file))
            return STATUS_NO_MEMORY;
    }
    return paths.failed ? STATUS_CORRUPT : STATUS_OK;
}

static void read_other_registers(struct core_thread *thread, struct note *note)
{
    arch_registers_from_note(note->arch, note->type, (struct span){note->body.data, note->body.size},
                             &thread->registers);
    /* SVE frames are sized in multiples of the vector length, which this set's header gives in bytes. */
    int granules = note->type == NT_ARM_SVE ? unspool_register_number(note->arch, "vg") : -1;
    cursor_seek(&note->body, SVE_LENGTH_OFFSET);
    uint64_t length = cursor_u16(&note->body);
    if (granules >= 0 && length)
        registers_set(&thread->registers, (unsigned)granules, length / 8);
}

static enum status read_note(struct core_notes *notes, struct note *note)
{
    /* A thread's other notes follow its status. */
    struct core_thread *thread = notes->threads.count ? &notes->threads.items[notes->threads.count - 1] : NULL;
    if (note->type == NT_PRSTATUS)
        return read_thread(notes, note);
    if (note->type == NT_FILE)
        return read_files(notes, note);
    if (note->type == NT_PRPSINFO)
        read_process(notes, note);
    else if (note->type == NT_AUXV)
        notes->auxv = (struct span){note->body.data, note->body.size};
    else if (thread && note->type == NT_SIGINFO)
        read_signal(thread, note);
    else if (thread && note->type != NOTE_NONE)
        read_other_registers(thread, note);
    return STATUS_OK;
}

static struct span take_padded(struct cursor *cursor, uint32_t size)
{
    struct span bytes = cursor_take(cursor, size);
    cursor_take(cursor, MIN(-size % 4, cursor_left(cursor)));
    return bytes;
}

/* ESP-IDF counts a name's padding in its size. */
static bool is_named(struct span name, const char *expected)
{
    return name.size > strlen(expected) && memcmp(name.data, expected, strlen(expected) + 1) == 0;
}

/* One that is not Linux's gets the type NOTE_NONE. */
static struct note take_note(struct cursor *cursor, const struct unspool_arch *arch)
{
    uint32_t name_size = cursor_u32(cursor);
    uint32_t body_size = cursor_u32(cursor);
    struct note note = {.arch = arch, .type = cursor_u32(cursor)};
    struct span name = take_padded(cursor, name_size);
    note.body = cursor_make(take_padded(cursor, body_size), arch->big_endian);
    if (cursor->failed || !(is_named(name, "CORE") || is_named(name, "LINUX")))
        note.type = NOTE_NONE;
    else
        note.rest = (struct span){cursor->data + cursor->offset, cursor_left(cursor)};
    return note;
}

const struct unspool_arch *core_notes_arch(const struct unspool_arch *arch, struct span segment)
{
    const struct unspool_arch *wide = arch_with_wide_registers(arch);
    for (struct cursor cursor = cursor_make(segment, arch->big_endian); wide && cursor_left(&cursor);) {
        struct note note = take_note(&cursor, arch);
        if (note.type == NT_PRSTATUS)
            return note.body.size >= STATUS_HEAD_32 + arch_register_by_number(wide, wide->pc)->offset + 8U ? wide
                                                                                                           : arch;
    }
    return arch;
}

enum status core_notes_read(struct core_notes *notes, const struct unspool_arch *arch, struct span segment)
{
    enum status first_trouble = STATUS_OK;
    for (struct cursor cursor = cursor_make(segment, arch->big_endian); cursor_left(&cursor);) {
        struct note note = take_note(&cursor, arch);
        enum status status = cursor.failed ? STATUS_CORRUPT : read_note(notes, &note);
        if (status == STATUS_OVER_BUDGET || status == STATUS_NO_MEMORY)
            return status; /* the notes that follow would be taken for the last thread's */
        if (first_trouble == STATUS_OK)
            first_trouble = status;
    }
    return first_trouble;
}

struct span core_thread_note(const struct core_thread *thread, const struct unspool_arch *arch, uint32_t type)
{
    if (type == NT_PRSTATUS)
        return thread->general;
    for (struct cursor cursor = cursor_make(thread->notes, arch->big_endian); cursor_left(&cursor);) {
        struct note note = take_note(&cursor, arch);
        if (note.type == NT_PRSTATUS)
            break;
        if (note.type == type && type != NOTE_NONE)
            return (struct span){note.body.data, note.body.size};
    }
    return (struct span){0};
}

void core_notes_free(struct core_notes *notes)
{
    free(notes->threads.items);
    free(notes->files.items);
    *notes = (struct core_notes){0};
}
