#include "unwind/symbols/demangle.h"

#include <unspool/names.h>

#ifdef HAVE_LIBIBERTY
#include "base/buffer.h"
#include "base/cleanup.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

enum {
    /* A name can refer twice to each of its own parts, so a few hundred bytes can stand for terabytes. */
    READABLE_SIZE_LIMIT = 256 << 10,
};

struct sink {
    struct buffer text;
    char *fixed; /* takes the place of `text`, if it is not NULL */
    size_t fixed_size;
    size_t length;
    jmp_buf too_long; /* the demanglers have no other way to be stopped */
};

static void take_piece(const char *piece, size_t size, void *context)
{
    struct sink *sink = context;
    if (sink->text.failed || sink->length + size >= (sink->fixed ? sink->fixed_size : READABLE_SIZE_LIMIT))
        longjmp(sink->too_long, 1);
    if (sink->fixed)
        memcpy(sink->fixed + sink->length, piece, size);
    else
        buffer_add(&sink->text, piece, size);
    sink->length += size;
}

static bool demangle(const char *name, bool is_type, struct sink *sink)
{
    if (setjmp(sink->too_long))
        return false;
    /* A legacy Rust name is also a valid C++ one, so Rust goes first. */
    if (rust_demangle_callback(name, 0, take_piece, sink))
        return true;
    buffer_truncate(&sink->text, 0);
    sink->length = 0;
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | (is_type ? DMGL_TYPES : 0), take_piece, sink);
}

bool demangle_into(const char *name, bool is_type, char *text, size_t size)
{
    struct sink sink = {.fixed = text, .fixed_size = size};
    bool is_read =
        (is_type || (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R'))) && demangle(name, is_type, &sink);
    text[sink.length] = '\0';
    return is_read;
}

char *unspool_demangle(const char *name)
{
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return NULL;
    const char *suffix = name + strcspn(name, "@"); /* a version, or "@plt" */
    AUTO_FREE char *bare = strndup(name, (size_t)(suffix - name));
    struct sink sink = {0};
    bool is_read = bare && demangle(bare, false, &sink);
    buffer_add_string(&sink.text, suffix);
    if (!is_read || sink.text.failed)
        buffer_free(&sink.text);
    return sink.text.data;
}
#else
bool demangle_into(const char *name, bool is_type, char *text, size_t size)
{
    (void)name, (void)is_type, (void)size;
    text[0] = '\0';
    return false;
}

char *unspool_demangle(const char *name)
{
    (void)name;
    return NULL;
}
#endif
