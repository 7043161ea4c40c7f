#include "target/linux/siginfo.h"

#include "base/cursor.h"

#include <string.h>

enum {
    HEADER_SIZE = 12, /* the number, the error and the code, before a union that is aligned to a word */
};

/* The members of the union that is in use: 'i' for an int, 'w' for a long or a pointer. */
static const char *union_members(const siginfo_t *info)
{
    if (info->si_code == SI_SIGIO || (info->si_code > 0 && info->si_signo == SIGPOLL))
        return "wi";
    if (info->si_code <= 0 || info->si_code == SI_KERNEL)
        return "iiw";
    return info->si_signo == SIGCHLD ? "iiiww" : info->si_signo == SIGSYS ? "wii" : "w";
}

static size_t align_to(size_t offset, size_t size)
{
    return (offset + size - 1) / size * size;
}

siginfo_t siginfo_convert(const siginfo_t *from, size_t from_word, size_t to_word)
{
    if (from_word == to_word)
        return *from;
    const bool big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    siginfo_t to = {0};
    memcpy(&to, from, HEADER_SIZE);
    size_t source = align_to(HEADER_SIZE, from_word), destination = align_to(HEADER_SIZE, to_word);
    for (const char *member = union_members(from); *member; member++) {
        size_t from_size = *member == 'w' ? from_word : 4, to_size = *member == 'w' ? to_word : 4;
        source = align_to(source, from_size);
        destination = align_to(destination, to_size);
        uint64_t value = bytes_load((const uint8_t *)from + source, from_size, big_endian);
        bytes_store((uint8_t *)&to + destination, to_size, big_endian, value);
        source += from_size;
        destination += to_size;
    }
    return to;
}
