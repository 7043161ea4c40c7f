#include "rsp/description.h"

#include "arch/abi.h"
#include "arch/windows.h"
#include "base/cursor.h"
#include "base/text.h"
#include "rsp/queries.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DOCUMENT_LIMIT = 64, /* includes, which may form a cycle */
    DESCRIBED_REGISTER_LIMIT = 1 << 16,
    REGISTER_BITS_LIMIT = 1 << 20,
    GENERAL_REGISTERS_SIZE = 32 * 8, /* a gap can only follow these */
};

struct reading {
    struct rsp_client *client;
    struct rsp_description *description;
    unsigned documents;
    uint64_t next_number;
};

static enum status read_document(struct reading *reading, const char *name);

static struct rsp_register *add_register(struct rsp_description *description, const char *name, uint64_t number,
                                         uint64_t size)
{
    struct rsp_register *added = ARRAY_PUSH(&description->registers);
    if (added) {
        *added = (struct rsp_register){.number = number, .size = size};
        snprintf(added->name, sizeof added->name, "%s", name);
    }
    return added;
}

static enum status take_register(struct reading *reading, const char **attributes)
{
    const char *name = rsp_xml_attribute(attributes, "name");
    uint64_t bits, number;
    if (!name || !rsp_xml_number(attributes, "bitsize", &bits) || bits > REGISTER_BITS_LIMIT)
        return STATUS_CORRUPT;
    if (reading->description->registers.count == DESCRIBED_REGISTER_LIMIT)
        return rsp_client_exceed(reading->client, "it has more than 65536 registers");
    if (rsp_xml_number(attributes, "regnum", &number))
        reading->next_number = number;
    number = reading->next_number++;
    /* lldb-server also lists the parts of registers, which take no room of their own. */
    if (rsp_xml_attribute(attributes, "value_regnums"))
        return STATUS_OK;
    struct rsp_register *added = add_register(reading->description, name, number, (bits + 7) / 8);
    if (!added)
        return STATUS_NO_MEMORY;
    added->has_offset = rsp_xml_number(attributes, "offset", &added->offset) && added->offset <= RSP_PACKET_LIMIT;
    const char *type = rsp_xml_attribute(attributes, "type"), *group = rsp_xml_attribute(attributes, "group");
    added->is_float = (type && (strstr(type, "float") || strstr(type, "single") || strstr(type, "double"))) ||
                      (group && strcmp(group, "float") == 0);
    return STATUS_OK;
}

static enum status start_element(void *context, const char *element, const char **attributes)
{
    struct reading *reading = context;
    const char *name = rsp_xml_attribute(attributes, "name");
    const char *included = rsp_xml_attribute(attributes, "href");
    if (strcmp(element, "reg") == 0)
        return take_register(reading, attributes);
    if (strcmp(element, "xi:include") == 0)
        return included ? read_document(reading, included) : STATUS_CORRUPT;
    if (strcmp(element, "feature") == 0 && name)
        buffer_printf(&reading->description->features, "\n%s\n", name);
    return STATUS_OK;
}

static enum status end_element(void *context, const char *element, const char *text)
{
    struct rsp_description *description = ((struct reading *)context)->description;
    if (strcmp(element, "architecture") == 0)
        snprintf(description->architecture, sizeof description->architecture, "%s", text);
    return STATUS_OK;
}

static enum status read_document(struct reading *reading, const char *name)
{
    if (++reading->documents > DOCUMENT_LIMIT)
        return rsp_client_exceed(reading->client, "it has more than 64 documents");
    enum status status = rsp_parse_object(reading->client, "features", name,
                                          &(struct rsp_xml_handlers){start_element, end_element}, reading);
    /* A stub may offer the object for every target, and have a description for only some. */
    return reading->documents == 1 && (status == STATUS_UNSUPPORTED || status == STATUS_UNREADABLE) ? STATUS_OK
                                                                                                    : status;
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = ((const struct rsp_register *)a)->number, second = ((const struct rsp_register *)b)->number;
    return (first > second) - (first < second);
}

/* The `g` reply goes by number, and a number that is not used takes no room. */
static void lay_out(struct rsp_description *description)
{
    if (description->registers.count > 0)
        qsort(description->registers.items, description->registers.count, sizeof(struct rsp_register), compare_numbers);
    uint64_t offset = 0;
    for (size_t i = 0; i < description->registers.count; i++) {
        struct rsp_register *described = &description->registers.items[i];
        described->offset = described->has_offset ? described->offset : offset;
        offset = described->offset + described->size;
    }
}

enum status rsp_description_read(struct rsp_client *client, struct rsp_description *description)
{
    TRY(read_document(&(struct reading){.client = client, .description = description}, "target.xml"));
    lay_out(description);
    return description->features.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

void rsp_description_free(struct rsp_description *description)
{
    buffer_free(&description->features);
    free(description->registers.items);
    *description = (struct rsp_description){0};
}

bool rsp_description_has_feature(const struct rsp_description *description, const char *name)
{
    char line[128];
    snprintf(line, sizeof line, "\n%s\n", name);
    return strstr(buffer_string(&description->features), line) != NULL;
}

const struct rsp_register *rsp_description_find(const struct rsp_description *description,
                                                const struct unspool_arch *arch, unsigned number)
{
    for (size_t i = 0; i < description->registers.count; i++)
        if (arch_register_number(arch, description->registers.items[i].name) == number)
            return &description->registers.items[i];
    return NULL;
}

bool rsp_description_fits(const struct rsp_description *description, const struct unspool_arch *arch)
{
    const char *architecture = description->architecture;
    bool is_named = strcmp(architecture, arch->gdb_name) == 0 || strcmp(architecture, arch->name) == 0;
    if (description->registers.count == 0)
        return !architecture[0] || is_named || strncmp(architecture, arch->gdb_name, strcspn(arch->gdb_name, ":")) == 0;
    const struct rsp_register *pc = rsp_description_find(description, arch, arch->pc);
    if (!pc || (pc->size != arch->address_size && !(arch->gdb->widened_reply && pc->size == 8)))
        return false;
    if (rsp_description_has_feature(description, arch->features[0].name))
        return true;
    return !strstr(buffer_string(&description->features), "\norg.gnu.gdb.") && (is_named || !architecture[0]) &&
           rsp_description_find(description, arch, arch->sp);
}

static enum status add_default_register(struct rsp_description *description, const struct unspool_arch *arch,
                                        const struct register_info *info, size_t reply_size)
{
    size_t count = description->registers.count;
    struct rsp_register last = count ? description->registers.items[count - 1] : (struct rsp_register){.number = -1ULL};
    const struct default_gap *gap = &arch->gdb->default_gap;
    if (gap->before && strcmp(gap->before, info->name) == 0 && reply_size >= gap->shortest_reply &&
        last.offset + last.size <= GENERAL_REGISTERS_SIZE) {
        last.number += gap->registers;
        last.size += gap->size;
    }
    bool is_widened = arch->gdb->widened_reply && reply_size >= arch->gdb->widened_reply;
    struct rsp_register *added =
        add_register(description, info->name, last.number + 1, is_widened ? 8 : info->bits / 8U);
    if (added)
        added->offset = last.offset + last.size;
    return added ? STATUS_OK : STATUS_NO_MEMORY;
}

static enum status describe_by_default(struct rsp_description *description, const struct unspool_arch *arch,
                                       size_t reply_size)
{
    for (const struct register_feature *feature = arch->features; feature < arch->features + arch->feature_count;
         feature++)
        for (size_t i = 0; !feature->optional && i < feature->count; i++)
            TRY(add_default_register(description, arch, &feature->registers[i], reply_size));
    const struct rsp_register *pc = rsp_description_find(description, arch, arch->pc);
    return pc && pc->offset + pc->size <= reply_size ? STATUS_OK : STATUS_CORRUPT;
}

/* A register that is not available is written as x, which is no digit. */
static void take_value(const struct unspool_arch *arch, const struct rsp_register *described, struct rsp_scan digits,
                       struct unspool_registers *registers, struct window_file *file)
{
    uint8_t bytes[8];
    rsp_scan_hex_bytes(&digits, bytes, (size_t)described->size);
    if (digits.failed)
        return;
    uint64_t value = arch_wrap(arch, bytes_load(bytes, (size_t)described->size, arch->big_endian));
    int physical = window_file_index(arch_windows(arch), described->name);
    if (physical < 0) {
        registers_set(registers, arch_register_number(arch, described->name), value);
        return;
    }
    file->value[physical] = (uint32_t)value;
    file->known |= BIT(physical);
}

static bool is_wanted(const struct unspool_arch *arch, const struct rsp_register *described)
{
    return described->size > 0 && described->size <= 8 &&
           (arch_register_number(arch, described->name) != REGISTER_NONE ||
            window_file_index(arch_windows(arch), described->name) >= 0);
}

enum status rsp_read_registers(struct rsp_client *client, struct rsp_description *description,
                               const struct unspool_arch *arch, struct unspool_registers *registers)
{
    *registers = (struct unspool_registers){0};
    struct rsp_scan reply;
    enum status status = rsp_client_ask(client, &reply, "g");
    /* A stub that describes its registers may serve them only one at a time. */
    if (status != STATUS_UNSUPPORTED || description->registers.count == 0)
        TRY(status);
    size_t size = rsp_scan_left(&reply) / 2;
    /* A stub that names no limit has just shown what it can send. */
    if (!strstr(buffer_string(&client->features), "PacketSize"))
        client->packet_size = MAX(client->packet_size, 2 * size);
    if (description->registers.count == 0)
        TRY(describe_by_default(description, arch, size));

    const struct rsp_register *described = description->registers.items;
    struct window_file file = {0};
    for (size_t i = 0; i < description->registers.count; i++)
        if (described[i].offset + described[i].size <= size && is_wanted(arch, &described[i]))
            take_value(arch, &described[i],
                       rsp_scan_make(reply.at + 2 * described[i].offset, 2 * (size_t)described[i].size), registers,
                       &file);
    status = STATUS_OK;
    for (size_t i = 0; i < description->registers.count && status != STATUS_UNSUPPORTED; i++)
        if (described[i].offset + described[i].size > size && is_wanted(arch, &described[i]) &&
            (status = rsp_client_ask(client, &reply, "p%" PRIx64, described[i].number)) == STATUS_OK)
            take_value(arch, &described[i], reply, registers, &file);
    if (file.known)
        arch_windows(arch)->take_file(&file, registers);
    return rsp_client_is_lost(client) ? STATUS_SYSTEM : STATUS_OK;
}
