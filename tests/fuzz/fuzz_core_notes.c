/* The notes of a core, for each CPU. */
#include "tests/fuzz/fuzz.h"

#include "base/cursor.h"
#include "target/core/notes.h"
#include "tests/fuzz/made_up.h"

#include <elf.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const struct unspool_arch *arch = made_up_arch(data[0]);
    if (!arch->linux_abi)
        return 0;
    struct core_notes notes = {0};
    FUZZ_REQUIRE(core_notes_read(&notes, arch, (struct span){data + 1, size - 1}) != STATUS_NO_MEMORY);
    for (size_t i = 0; i < notes.threads.count; i++)
        snapshot_set_signal(&(struct thread_snapshot){0}, arch, notes.threads.items[i].signal);
    for (size_t i = 0; i < notes.files.count; i++)
        FUZZ_REQUIRE(notes.files.items[i].start < notes.files.items[i].end && strlen(notes.files.items[i].path) < size);
    FUZZ_REQUIRE(strlen(notes.name) < sizeof notes.name && strlen(notes.command) < sizeof notes.command);
    core_notes_free(&notes);
    return 0;
}

static void add_number(struct buffer *out, const struct unspool_arch *arch, size_t size, uint64_t value)
{
    bytes_store(buffer_extend(out, size), size, arch->big_endian, value);
}

/* The body is `words`, and then as many more as make up `word_count`, which spell short paths. */
static void add_note(struct buffer *out, const struct unspool_arch *arch, uint32_t type, const uint64_t words[6],
                     size_t word_count)
{
    add_number(out, arch, 4, sizeof "CORE");
    add_number(out, arch, 4, word_count * arch->address_size);
    add_number(out, arch, 4, type);
    buffer_add(out, "CORE\0\0\0", 8);
    for (size_t i = 0; i < word_count; i++)
        add_number(out, arch, arch->address_size, i < 6 ? words[i] : 0x2f61);
}

void fuzz_make_seeds(void)
{
    for (unsigned choice = 0; arch_registry[choice]; choice++) {
        const struct unspool_arch *arch = made_up_arch(choice);
        AUTO_BUFFER struct buffer seed = {0};
        buffer_add_char(&seed, (char)choice);
        add_note(&seed, arch, NT_PRSTATUS, (uint64_t[6]){0}, 70);
        add_note(&seed, arch, NT_PRPSINFO, (uint64_t[6]){0}, 32);
        add_note(&seed, arch, NT_SIGINFO, (uint64_t[6]){0, 1, 1}, 16);
        add_note(&seed, arch, NT_AUXV, (uint64_t[6]){AT_PHDR, 0x1040, AT_ENTRY, 0x1100}, 6);
        add_note(&seed, arch, NT_FILE, (uint64_t[6]){1, 0x1000, 0x1000, 0x2000, 0, 0x2f61}, 8);
        add_note(&seed, arch, NT_ARM_SVE, (uint64_t[6]){16, 16, 16}, 6);
        fuzz_seed(seed.data, seed.size);
    }
}
