/* serve RECORDING ROOT STOP...
 * A gdb stub on the socket that is its standard input. It shows each stop in turn, and moves on when told to continue.
 * It answers little more than `?`, `g` and `m`, and describes its registers only to lldb, which has no default. */
#include "base/cursor.h"
#include "tests/truth/recording.h"
#include "tests/truth/wire.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_LIMIT = 4096,
    REGISTER_BYTES = 1024,
};

struct stub {
    struct recording *recording;
    char **stops;
    bool is_lldb;
    struct buffer reply;
};

static void put_hex(struct buffer *out, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_add(out, (char[]){"0123456789abcdef"[bytes[i] >> 4], "0123456789abcdef"[bytes[i] & 15]}, 2);
}

static bool move_on(struct stub *stub)
{
    if (!*stub->stops)
        return false;
    size_t number = strtoull(*stub->stops++, NULL, 10);
    while (stub->recording->stop_count <= number)
        if (!recording_next(stub->recording))
            errx(1, "there is no stop %zu", number);
    return true;
}

/* gdb's default layouts have coprocessor registers before ARM's cpsr and PowerPC's pc. */
static struct displaced_register place_of(const struct stub *stub, int index)
{
    const struct cpu *cpu = stub->recording->cpu;
    struct displaced_register place = cpu_register_place(cpu, index);
    if (cpu->model->family == FAMILY_ARM && index > cpu->model->pc && !stub->is_lldb)
        place.offset += 100;
    if (cpu->model->family == FAMILY_POWERPC && index >= cpu->model->pc && !stub->is_lldb)
        place.offset += 256;
    return place;
}

static void put_registers(struct stub *stub)
{
    const struct cpu *cpu = stub->recording->cpu;
    uint8_t bytes[REGISTER_BYTES] = {0};
    size_t size = 0;
    for (int i = 0, count = cpu_register_count(cpu); i < count; i++) {
        struct displaced_register place = place_of(stub, i);
        bytes_store(bytes + place.offset, place.size, cpu->big_endian, stub->recording->state.value[i]);
        size = place.offset + place.size;
    }
    /* gdb goes by the reply's length for MIPS, and reads PA-RISC's ipsw. */
    if (!stub->is_lldb && (cpu->model->family == FAMILY_MIPS || cpu->model->family == FAMILY_PARISC))
        size = (cpu->model->family == FAMILY_MIPS ? 72 : 128) * cpu_register_size(cpu);
    put_hex(&stub->reply, bytes, size);
}

static void put_memory(struct stub *stub, const char *arguments)
{
    char *rest;
    uint64_t address = strtoull(arguments, &rest, 16);
    uint64_t wanted = strtoull(rest + 1, NULL, 16);
    uint8_t bytes[READ_LIMIT];
    size_t size = image_read_memory(&stub->recording->image, address, bytes, (size_t)MIN(wanted, sizeof bytes));
    put_hex(&stub->reply, bytes, size);
    buffer_add_string(&stub->reply, size ? "" : "E01");
}

/* lldb fills in DWARF numbers and roles from the names. */
static void put_description(struct stub *stub)
{
    const struct cpu *cpu = stub->recording->cpu;
    buffer_add_string(&stub->reply, "l<target><feature name=\"core\">");
    char name[16];
    for (int i = 0; i < cpu_register_count(cpu) && cpu_register_name(cpu, i, name); i++)
        buffer_printf(&stub->reply, "<reg name=\"%s\" bitsize=\"%u\" group=\"general\"/>", name,
                      place_of(stub, i).size * 8);
    buffer_add_string(&stub->reply, "</feature></target>");
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void answer(struct stub *stub, const char *request)
{
    struct buffer *reply = &stub->reply;
    stub->is_lldb |= strcmp(request, "qHostInfo") == 0 || strstr(request, "xmlRegisters=i386,arm");
    if (request[0] == '?')
        buffer_add_string(reply, "T05thread:1;");
    else if (request[0] == 'c' || request[0] == 'C' || request[0] == 's')
        buffer_add_string(reply, move_on(stub) ? "T02thread:1;" : "W00");
    else if (strcmp(request, "g") == 0)
        put_registers(stub);
    else if (request[0] == 'm')
        put_memory(stub, request + 1);
    else if (starts_with(request, "qSupported"))
        buffer_printf(reply, "PacketSize=2010%s", stub->is_lldb ? ";qXfer:features:read+" : "");
    else if (starts_with(request, "qXfer:features:read:target.xml"))
        put_description(stub);
    else if (request[0] == 'H' || request[0] == 'T' || request[0] == 'D' || request[0] == 'Z' || request[0] == 'z')
        buffer_add_string(reply, "OK");
    else if (stub->is_lldb && (strcmp(request, "qC") == 0 || strcmp(request, "qfThreadInfo") == 0))
        buffer_add_string(reply, request[1] == 'C' ? "QC1" : "m1");
}

int main(int count, char **arguments)
{
    if (count < 4)
        errx(2, "usage: serve RECORDING ROOT STOP...");
    struct stub stub = {.recording = recording_open(arguments[1], arguments[2]), .stops = arguments + 3};
    move_on(&stub);
    struct wire wire = wire_open(STDIN_FILENO);
    for (const char *request; (request = wire_receive(&wire)) && request[0] != 'k';) {
        buffer_truncate(&stub.reply, 0);
        answer(&stub, request);
        wire_send(&wire, buffer_string(&stub.reply));
    }
    wire_close(&wire);
    buffer_free(&stub.reply);
    recording_close(stub.recording);
    return 0;
}
