/* Growable bytes and arrays. */
#pragma once

#include "base/common.h"

#include <stdarg.h>

/* Starts zeroed. A failed allocation sets `failed`, which stays set, so a writer checks once at the end.
 * Once anything was added, `data` is followed by a NUL that `size` does not count. */
struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Adds `size` uninitialised bytes and returns them, or NULL. */
char *buffer_extend(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_char(struct buffer *buffer, char c);
void buffer_add_string(struct buffer *buffer, const char *string);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

/* Keeps the first `size` bytes. Truncating to nothing also forgets a failure. */
void buffer_truncate(struct buffer *buffer, size_t size);

/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);

/* The contents as a string, never NULL. */
const char *buffer_string(const struct buffer *buffer);

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){(const uint8_t *)buffer->data, buffer->size};
}
void buffer_free(struct buffer *buffer);

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

/* A growable array that starts zeroed; free `items` when done. */
#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Appends a zeroed item and gives its address, or NULL when out of memory. */
#define ARRAY_PUSH(array)                                                                         \
    ((__typeof__((array)->items))array_push(&(array)->items, &(array)->count, &(array)->capacity, \
                                            sizeof(__typeof__(*(array)->items))))

/* Appends a value; false when out of memory. The value is evaluated first, whatever the outcome. */
#define ARRAY_ADD(array, ...)                                      \
    ({                                                             \
        __typeof__(*(array)->items) array_value = (__VA_ARGS__);   \
        __typeof__((array)->items) array_slot = ARRAY_PUSH(array); \
        if (array_slot)                                            \
            *array_slot = array_value;                             \
        array_slot != NULL;                                        \
    })

void *array_push(void *items_variable, size_t *count, size_t *capacity, size_t item_size);
