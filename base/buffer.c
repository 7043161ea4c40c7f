#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->failed || extra >= SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return false;
    }
    size_t needed = buffer->size + extra + 1;
    if (needed <= buffer->capacity)
        return true;
    size_t capacity = MAX(needed, MAX(buffer->capacity * 2, 128U));
    char *data = realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

char *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!reserve(buffer, size))
        return NULL;
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return added;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    char *added = buffer_extend(buffer, size);
    if (added && size)
        memcpy(added, bytes, size);
}

void buffer_add_char(struct buffer *buffer, char c)
{
    buffer_add(buffer, &c, 1);
}

void buffer_add_string(struct buffer *buffer, const char *string)
{
    buffer_add(buffer, string, strlen(string));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    /* The first pass guesses the room; the second knows it. */
    size_t room = 64;
    while (reserve(buffer, room)) {
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(buffer->data + buffer->size, buffer->capacity - buffer->size, format, copy);
        va_end(copy);
        if (length >= 0 && (size_t)length < buffer->capacity - buffer->size) {
            buffer->size += (size_t)length;
            return;
        }
        buffer->data[buffer->size] = '\0';
        buffer->failed = length < 0;
        room = (size_t)length;
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
    if (size == 0)
        buffer->failed = false;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    size = MIN(size, buffer->size);
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size + 1);
}

const char *buffer_string(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void *array_push(void *items_variable, size_t *count, size_t *capacity, size_t item_size)
{
    char *items;
    memcpy(&items, items_variable, sizeof items);
    if (*count == *capacity) {
        size_t grown = MAX(*capacity * 2, 8U);
        if (grown > SIZE_MAX / 2 / item_size || !(items = realloc(items, grown * item_size)))
            return NULL;
        memcpy(items_variable, &items, sizeof items);
        *capacity = grown;
    }
    return memset(items + (*count)++ * item_size, 0, item_size);
}
