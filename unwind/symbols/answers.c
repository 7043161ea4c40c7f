#include "unwind/symbols/answers.h"

#include "base/cursor.h"

#include <string.h>
#include <unistd.h>

void answers_add_number(struct answers *answers, size_t size, uint64_t value)
{
    char *room = buffer_extend(&answers->bytes, size);
    if (room)
        bytes_store(room, size, false, value);
}

void answers_add_string(struct answers *answers, const char *text)
{
    buffer_add(&answers->bytes, text ? text : "", text ? strlen(text) + 1 : 1);
}

bool answers_flush(struct answers *answers)
{
    struct buffer *bytes = &answers->bytes;
    if (answers->fd >= 0 && !bytes->failed) {
        bool is_written = write(answers->fd, bytes->data, bytes->size) == (ssize_t)bytes->size;
        buffer_truncate(bytes, 0);
        bytes->failed = !is_written;
    }
    return !bytes->failed;
}
