/* The exceptions of an Xtensa that has no windows, with the ESP8266's vectors. */
#include "arch/emit.h"
#include "target/firmware/privileged.h"

enum {
    LEVEL_COUNT = 3,
    EPC1 = SYSTEM_FIRST,
    EXCSAVE1 = EPC1 + LEVEL_COUNT,
    VECBASE = EXCSAVE1 + LEVEL_COUNT,
    EXCCAUSE,
    EXCVADDR,
};

enum {
    RSR = 0x03,
    WSR = 0x13,
    XSR = 0x61,
    SPECIAL_EPC1 = 177,
    SPECIAL_EXCSAVE1 = 209,
    SPECIAL_EXCCAUSE = 232,
    SPECIAL_EXCVADDR = 238,
    RFE = 0x003000,
    RFI = 0x003010,
    TABLE_ALIGNMENT = 0x80,
};

static const char *const names[SYSTEM_LIMIT] = {"epc1",     "epc2",    "epc3",     "excsave1", "excsave2",
                                                "excsave3", "vecbase", "exccause", "excvaddr"};
static const uint8_t places_in_reply[SYSTEM_LIMIT] = {28, 29, 30, 34, 35, 36, 41, 42, 48};

static unsigned special_register(unsigned number)
{
    return number - SPECIAL_EPC1 < LEVEL_COUNT       ? EPC1 + number - SPECIAL_EPC1
           : number - SPECIAL_EXCSAVE1 < LEVEL_COUNT ? EXCSAVE1 + number - SPECIAL_EXCSAVE1
           : number == SPECIAL_EXCCAUSE              ? EXCCAUSE
           : number == SPECIAL_EXCVADDR              ? EXCVADDR
                                                     : REGISTER_NONE;
}

static void describe(uint32_t word, struct code_point at, unsigned mode, struct instruction *instruction)
{
    (void)at, (void)mode;
    unsigned form = word >> 16, special = special_register(bit_field(word, 15, 8)), t = bit_field(word, 7, 4);
    unsigned level = word == RFE ? 1 : (word & ~0xf00U) == RFI ? bit_field(word, 11, 8) : 0;
    if (level - 1 < LEVEL_COUNT)
        emit_add(instruction, REGISTER_TARGET, EPC1 + level - 1, 0);
    if (word & 15 || special == REGISTER_NONE || (form != RSR && form != WSR && form != XSR))
        return;
    instruction->operation_count = 0;
    emit_add(instruction, REGISTER_TEMPORARY, special, 0);
    if (form != RSR)
        emit_add(instruction, special, t, 0);
    if (form != WSR)
        emit_add(instruction, t, REGISTER_TEMPORARY, 0);
}

static void add_table(struct vector_search *search, uint64_t base)
{
    /* Debug, NMI, kernel and user. */
    static const struct {
        uint8_t offset, level;
    } vectors[] = {{0x10, 2}, {0x20, 3}, {0x30, 1}, {0x50, 1}};
    for (size_t i = 0; i < COUNT_OF(vectors) && base % TABLE_ALIGNMENT == 0; i++)
        privileged_add_entry(search, (struct trap_entry){.at = {base + vectors[i].offset, 0},
                                                         .link = (uint8_t)(EPC1 + vectors[i].level - 1),
                                                         .saved_status = REGISTER_NONE,
                                                         .cause = vectors[i].level == 1 ? EXCCAUSE : REGISTER_NONE,
                                                         .address = EXCVADDR});
}

static void find_entries(struct vector_search *search)
{
    uint64_t base;
    bool is_told = cpu_state_get(search->state, VECBASE, &base);
    if (is_told)
        add_table(search, base);
    for (size_t i = 0; !is_told && i < search->guess_count; i++)
        add_table(search, search->guesses[i]);
}

const struct privileged_cpu privileged_xtensa = {
    .names = names,
    .places_in_reply = places_in_reply,
    .vector_bases = BIT(VECBASE - SYSTEM_FIRST),
    .links = {EPC1},
    .status = REGISTER_NONE,
    .modes = 1,
    .reset_modes = 1,
    .describe = describe,
    .find_entries = find_entries,
};
