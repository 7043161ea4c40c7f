#include "tests/truth/wire.h"

#include "tests/truth/image.h"

#include <unistd.h>

struct wire wire_open(int socket)
{
    return (struct wire){must_have(fdopen(socket, "r")), must_have(fdopen(dup(socket), "w")), true, {0}};
}

void wire_close(struct wire *wire)
{
    fclose(wire->in);
    fclose(wire->out);
    buffer_free(&wire->packet);
}

void wire_send(struct wire *wire, const char *packet)
{
    uint8_t sum = 0;
    for (const char *c = packet; *c; c++)
        sum = (uint8_t)(sum + *c);
    fprintf(wire->out, "$%s#%02x", packet, sum);
    fflush(wire->out);
}

const char *wire_receive(struct wire *wire)
{
    int c;
    while ((c = getc(wire->in)) != '$' && c != EOF)
        continue;
    buffer_truncate(&wire->packet, 0);
    while ((c = getc(wire->in)) != '#' && c != EOF)
        buffer_add_char(&wire->packet, (char)c);
    getc(wire->in);
    if (getc(wire->in) == EOF)
        return NULL;
    /* This leaves with the next packet, which saves the peer a wake-up. */
    if (wire->acknowledges)
        putc('+', wire->out);
    return buffer_string(&wire->packet);
}
