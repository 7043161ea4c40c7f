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
    jmp_buf too_long; /* the demanglers have no other way to be stopped */
};

static void take_piece(const char *piece, size_t size, void *context)
{
    struct sink *sink = context;
    buffer_add(&sink->text, piece, size);
    if (sink->text.failed || sink->text.size > READABLE_SIZE_LIMIT)
        longjmp(sink->too_long, 1);
}

static bool demangle(const char *name, struct sink *sink)
{
    if (setjmp(sink->too_long))
        return false;
    /* A legacy Rust name is also a valid C++ one, so Rust goes first. */
    if (rust_demangle_callback(name, 0, take_piece, sink))
        return true;
    buffer_truncate(&sink->text, 0);
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, take_piece, sink);
}

char *unspool_demangle(const char *name)
{
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return NULL;
    const char *suffix = name + strcspn(name, "@"); /* a version, or "@plt" */
    AUTO_FREE char *bare = strndup(name, (size_t)(suffix - name));
    struct sink sink = {0};
    bool is_read = bare && demangle(bare, &sink);
    buffer_add_string(&sink.text, suffix);
    if (!is_read || sink.text.failed)
        buffer_free(&sink.text);
    return sink.text.data;
}
#else
char *unspool_demangle(const char *name)
{
    (void)name;
    return NULL;
}
#endif
