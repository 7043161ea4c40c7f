#include "stub/packets/lldb_keys.h"

#include "rsp/fields.h"

void lldb_put_text(struct buffer *out, const char *key, const char *text)
{
    buffer_printf(out, "%s:", key);
    rsp_put_hex_string(out, text);
    buffer_add_char(out, ';');
}
