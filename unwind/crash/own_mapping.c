#include "unwind/crash/report.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    FIELDS_BEFORE_PATH = 2, /* the device and the inode */
};

struct reader {
    int fd;
    ssize_t size;
    ssize_t offset;
    char bytes[512];
};

/* 0 at the end. */
static char next_character(struct reader *reader)
{
    if (reader->offset == reader->size) {
        reader->offset = 0;
        reader->size = read(reader->fd, reader->bytes, sizeof reader->bytes);
    }
    if (reader->size <= 0)
        return '\0';
    return reader->bytes[reader->offset++];
}

static uint64_t next_hex(struct reader *reader)
{
    uint64_t number = 0;
    for (char c; ((c = next_character(reader)) >= '0' && c <= '9') || (c >= 'a' && c <= 'f');)
        number = number << 4 | (uint64_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    return number;
}

static bool next_mapping(struct reader *reader, struct own_mapping *found)
{
    struct unspool_mapping *mapping = &found->mapping;
    *mapping = (struct unspool_mapping){.start = next_hex(reader)};
    mapping->end = next_hex(reader);
    char c;
    while ((c = next_character(reader)) && c != ' ')
        mapping->permissions |= c == 'r' ? UNSPOOL_READ : c == 'w' ? UNSPOOL_WRITE : c == 'x' ? UNSPOOL_EXECUTE : 0U;
    mapping->offset = next_hex(reader);
    size_t length = 0;
    for (unsigned blanks = 0; (c = next_character(reader)) && c != '\n';) {
        if (blanks >= FIELDS_BEFORE_PATH && (length || c != ' ') && length + 1 < sizeof found->path)
            found->path[length++] = c;
        blanks += c == ' ';
    }
    found->path[length] = '\0';
    mapping->path = length ? found->path : NULL;
    if (mapping->offset == 0 && found->path[0] == '/')
        found->file_start = mapping->start;
    return c;
}

bool own_mapping_find(uint64_t address, struct own_mapping *found)
{
    struct reader reader = {.fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC)};
    if (reader.fd < 0)
        return false;
    bool has_more;
    while ((has_more = next_mapping(&reader, found)) && found->mapping.end <= address)
        continue;
    close(reader.fd);
    return has_more && found->mapping.start <= address;
}
