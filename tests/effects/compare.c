/* compare ARCH SOCKET SEED COUNT: runs random instructions that a decoder calls complete, both by their
 * micro-operations and on the CPU behind a QEMU stub, and prints each difference. The program there is space.S. */
#include "arch/execute.h"
#include "base/cursor.h"
#include "rsp/fields.h"
#include "tests/truth/wire.h"

#include <elf.h>
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    GDB_SIGILL = 4,
    GDB_SIGTRAP = 5,
    CONNECT_LIMIT = 6000,
    CASE_LIMIT = 8192,
    CASE_SIZE = 16, /* an instruction, and no-ops for its delay slot */
    DATA_SIZE = 64,
    PAGE_GAP = 0x10000,
    REGISTER_BYTES_LIMIT = 2048,
};

struct bench {
    const struct unspool_arch *arch;
    struct wire wire;
    uint8_t initial[REGISTER_BYTES_LIMIT]; /* the first `g` reply */
    size_t register_bytes;
    uint64_t code;
    uint32_t mode; /* that of the entry point, which picks the instruction set */
    uint64_t data;
    uint8_t predicted[DATA_SIZE];
    uint64_t refused_address;
};

struct trial {
    uint8_t bytes[CASE_SIZE];
    struct instruction instruction;
    uint64_t address;
};

static uint64_t random_bits(void)
{
    return (uint64_t)(uint32_t)mrand48() << 32 | (uint32_t)mrand48();
}

/* Values that are often equal or at an edge. MIPS64 defines its word operations only on extended words. */
static uint64_t random_value(const struct unspool_arch *arch)
{
    uint64_t value = lrand48() % 2 ? random_bits() : (uint64_t)(lrand48() % 5 - 2);
    return arch_wrap(arch, arch->elf_machine == EM_MIPS ? (uint64_t)sign_extend(value, 32) : value);
}

/* Zeros in a few five-bit fields reach the special forms. */
static uint32_t random_word(void)
{
    uint32_t word = (uint32_t)random_bits();
    for (long fields = lrand48() % 4; fields > 0; fields--)
        word &= ~(31U << (lrand48() % 6 * 5 + 1));
    return word;
}

static const char *ask(struct bench *bench, const char *prefix, const void *bytes, size_t size)
{
    AUTO_BUFFER struct buffer packet = {0};
    buffer_add_string(&packet, prefix);
    rsp_put_hex(&packet, bytes, size);
    wire_send(&bench->wire, buffer_string(&packet));
    const char *reply = wire_receive(&bench->wire);
    if (!reply)
        errx(1, "the stub has gone");
    return reply;
}

static size_t fetch(struct bench *bench, const char *packet, uint8_t *bytes, size_t room)
{
    const char *reply = ask(bench, packet, NULL, 0);
    struct rsp_scan scan = rsp_scan_make(reply, strlen(reply));
    size_t size = MIN(room, strlen(reply) / 2);
    rsp_scan_hex_bytes(&scan, bytes, size);
    return size;
}

static void write_memory(struct bench *bench, uint64_t address, const void *bytes, size_t size)
{
    char prefix[48];
    snprintf(prefix, sizeof prefix, "M%" PRIx64 ",%zx:", address, size);
    if (strcmp(ask(bench, prefix, bytes, size), "OK") != 0)
        errx(1, "cannot write at %#" PRIx64, address);
}

/* Copies between the numbered registers and a `g` packet, which checks the port's default layout too. QEMU leaves
 * PowerPC's floating-point registers out. */
static void exchange(const struct unspool_arch *arch, uint8_t *packet, struct unspool_registers *registers, bool reads)
{
    for (const struct register_feature *part = arch->features; part < arch->features + arch->feature_count; part++) {
        if (part->optional || strstr(part->name, "power.fpu"))
            continue;
        for (const struct register_info *info = part->registers; info < part->registers + part->count; info++) {
            size_t size = info->bits / 8U;
            if (info->number != REGISTER_NONE && reads)
                registers_set(registers, info->number, bytes_load(packet, size, arch->big_endian));
            else if (info->number != REGISTER_NONE)
                bytes_store(packet, size, arch->big_endian, registers->value[info->number]);
            packet += size;
        }
    }
}

static unsigned number_of(const struct unspool_arch *arch, const char *name)
{
    const struct register_info *info = arch_register_by_name(arch, name);
    return info ? info->number : REGISTER_NONE;
}

static bool reach(struct bench *bench, uint64_t address, size_t size)
{
    bench->refused_address = address;
    return size <= DATA_SIZE && address - bench->data <= DATA_SIZE - size;
}

static bool read_data(void *context, uint64_t address, void *bytes, size_t size)
{
    struct bench *bench = context;
    return reach(bench, address, size) && memcpy(bytes, bench->predicted + (address - bench->data), size);
}

static bool write_data(void *context, uint64_t address, const void *bytes, size_t size)
{
    struct bench *bench = context;
    return reach(bench, address, size) && memcpy(bench->predicted + (address - bench->data), bytes, size);
}

/* Picks registers, moving the base of any access so that it meets the data. False if the trial cannot be run. */
static bool predict(struct bench *bench, const struct trial *trial, struct unspool_registers *before,
                    struct unspool_registers *after, struct code_point *next)
{
    const struct unspool_arch *arch = bench->arch;
    struct execute_memory memory = {read_data, write_data, bench};
    struct instruction undelayed = trial->instruction;
    undelayed.delay = DELAY_NONE;
    exchange(arch, bench->initial, before, true);
    uint64_t privilege = before->value[arch->pc] & 3;
    FOR_EACH_BIT (reg, before->known)
        if (reg == number_of(arch, "cpsr"))
            before->value[reg] ^= random_bits() & 0xf0000000;
        else
            before->value[reg] = reg == number_of(arch, "flags") ? 0 : random_value(arch);
    before->value[arch->pc] = trial->address | privilege;
    if (number_of(arch, "pcoqt") != REGISTER_NONE)
        before->value[number_of(arch, "pcoqt")] = before->value[arch->pc] + 4;

    *after = *before;
    enum status status = execute_instruction(arch, &undelayed, &memory, after, next);
    for (unsigned i = 0; i < undelayed.operation_count && status == STATUS_UNREADABLE; i++) {
        unsigned base = undelayed.operations[i].base;
        if (base >= arch->register_count)
            continue;
        before->value[base] = arch_wrap(arch, before->value[base] + bench->data - bench->refused_address);
        *after = *before;
        status = execute_instruction(arch, &undelayed, &memory, after, next);
    }
    return status == STATUS_OK && next->address % arch->instruction_alignment == 0;
}

/* A step may end at a nullified instruction. A branch that is not taken was followed past its slot. */
static bool arrived(const struct bench *bench, const struct trial *trial, const struct unspool_registers *real,
                    uint64_t expected)
{
    const struct unspool_arch *arch = bench->arch;
    struct code_point at = arch_interrupted_at(arch, real);
    if (at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED))
        at = arch_code_pointer(arch, real->value[number_of(arch, "pcoqt")], 0);
    at.address = arch_code_pointer(arch, at.address, 0).address;
    bool passed_slot = trial->instruction.delay != DELAY_NONE && expected == trial->address + 4;
    return at.address == expected || (passed_slot && at.address == expected + 4);
}

static void report(const struct bench *bench, const struct trial *trial, const char *what, uint64_t expected,
                   uint64_t found)
{
    printf("%08" PRIx64 ": %s should be %#" PRIx64 ", and is %#" PRIx64 "\n",
           bytes_load(trial->bytes, MIN(trial->instruction.length, 4U), bench->arch->big_endian), what, expected,
           found);
}

static long step(struct bench *bench, struct unspool_registers *registers)
{
    uint8_t packet[REGISTER_BYTES_LIMIT];
    long signal = strtol(ask(bench, "s", NULL, 0) + 1, NULL, 16);
    fetch(bench, "g", packet, sizeof packet);
    exchange(bench->arch, packet, registers, true);
    return signal;
}

static bool run_trial(struct bench *bench, const struct trial *trial)
{
    const struct unspool_arch *arch = bench->arch;
    uint8_t data[DATA_SIZE], packet[REGISTER_BYTES_LIMIT];
    for (size_t i = 0; i < DATA_SIZE; i++)
        data[i] = bench->predicted[i] = (uint8_t)lrand48();
    struct unspool_registers before = {0}, after, real = {0};
    struct code_point next;
    if (!predict(bench, trial, &before, &after, &next))
        return false;

    write_memory(bench, bench->data, data, sizeof data);
    memcpy(packet, bench->initial, sizeof packet);
    exchange(arch, packet, &before, false);
    ask(bench, "G", packet, bench->register_bytes);
    long signal = step(bench, &real);
    if (signal == GDB_SIGILL)
        return false; /* from an extension that this CPU lacks */
    if (signal != GDB_SIGTRAP)
        report(bench, trial, "the signal", GDB_SIGTRAP, (uint64_t)signal);
    if (trial->instruction.delay != DELAY_NONE && arch_interrupted_at(arch, &real).address == trial->address + 4)
        step(bench, &real);
    char request[48];
    snprintf(request, sizeof request, "m%" PRIx64 ",%x", bench->data, DATA_SIZE);
    fetch(bench, request, data, sizeof data);

    uint64_t control =
        BIT(arch->pc) | BIT(number_of(arch, "pcoqt")) | BIT(number_of(arch, "flags")) | BIT(number_of(arch, "cpsr"));
    FOR_EACH_BIT (reg, real.known & ~control)
        if (real.value[reg] != after.value[reg])
            report(bench, trial, arch_register_by_number(arch, (unsigned)reg)->name, after.value[reg], real.value[reg]);
    if (number_of(arch, "cpsr") != REGISTER_NONE) {
        uint32_t flags = arch_interrupted_at(arch, &before).mode & ~(uint32_t)MODE_DECODER_MASK;
        if (arch_interrupted_at(arch, &real).mode != (flags | next.mode))
            report(bench, trial, "the mode", flags | next.mode, arch_interrupted_at(arch, &real).mode);
    }
    if (!arrived(bench, trial, &real, next.address))
        report(bench, trial, "the pc", next.address, real.value[arch->pc]);
    if (memcmp(data, bench->predicted, sizeof data) != 0)
        report(bench, trial, "memory", bytes_load(bench->predicted, 8, true), bytes_load(data, 8, true));
    return true;
}

/* All the code is written before any runs, so that QEMU has no stale translation of it. */
static void make_trial(struct bench *bench, const uint8_t *padding, struct trial *trial)
{
    const struct unspool_arch *arch = bench->arch;
    struct span code = {trial->bytes, sizeof trial->bytes};
    do {
        memcpy(trial->bytes, padding, CASE_SIZE);
        bytes_store(trial->bytes, 4, arch->big_endian, random_word());
    } while (arch->decode(arch, code, (struct code_point){trial->address, bench->mode}, &trial->instruction) !=
                 STATUS_OK ||
             !(trial->instruction.traits & TRAIT_COMPLETE));
    write_memory(bench, trial->address, trial->bytes, CASE_SIZE);
}

static struct wire connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int stub = socket(AF_UNIX, SOCK_STREAM, 0);
    for (unsigned tries = 0; connect(stub, (struct sockaddr *)&address, sizeof address) < 0; tries++) {
        if (tries == CONNECT_LIMIT)
            err(1, "%s", path);
        usleep(10000); /* QEMU gives no sign that it listens */
    }
    return wire_open(stub);
}

int main(int argc, char **argv)
{
    static struct bench bench;
    static struct trial trials[CASE_LIMIT];
    if (argc != 5 || !(bench.arch = arch_by_name(argv[1])))
        errx(2, "usage: compare ARCH SOCKET SEED COUNT");
    srand48(strtol(argv[3], NULL, 10));
    size_t count = MIN(strtoul(argv[4], NULL, 10), CASE_LIMIT);
    bench.wire = connect_to(argv[2]);
    ask(&bench, "qXfer:features:read:target.xml:0,1", NULL, 0);
    bench.register_bytes = fetch(&bench, "g", bench.initial, sizeof bench.initial);
    struct unspool_registers entry = {0};
    exchange(bench.arch, bench.initial, &entry, true);
    bench.code = arch_interrupted_at(bench.arch, &entry).address;
    bench.mode = arch_interrupted_at(bench.arch, &entry).mode & MODE_DECODER_MASK;
    bench.data = bench.code + CASE_LIMIT * CASE_SIZE + PAGE_GAP;

    uint8_t padding[CASE_SIZE];
    char request[48];
    snprintf(request, sizeof request, "m%" PRIx64 ",%x", bench.code, CASE_SIZE);
    fetch(&bench, request, padding, sizeof padding);
    for (size_t i = 0; i < count; i++) {
        trials[i].address = bench.code + i * CASE_SIZE;
        make_trial(&bench, padding, &trials[i]);
    }
    size_t compared = 0;
    for (size_t i = 0; i < count; i++)
        compared += run_trial(&bench, &trials[i]);
    printf("%zu\n", compared);
    wire_close(&bench.wire);
    return 0;
}
