#include "rsp/xml.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>

const char *rsp_xml_attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

bool rsp_xml_number(const char **attributes, const char *name, uint64_t *value)
{
    const char *text = rsp_xml_attribute(attributes, name);
    return text && text_parse_number(text, 10, value);
}

#ifdef HAVE_EXPAT
#include <expat.h>

enum {
    DEPTH_LIMIT = 64,
};

static const char white_space[] = " \t\r\n";

struct parse {
    XML_Parser parser;
    const struct rsp_xml_handlers *handlers;
    void *context;
    struct buffer text;
    unsigned depth;
    enum status status;
};

static void conclude(struct parse *parse, enum status status)
{
    buffer_truncate(&parse->text, 0);
    if (status != STATUS_OK && parse->status == STATUS_OK) {
        parse->status = status;
        XML_StopParser(parse->parser, XML_FALSE);
    }
}

static void on_start(void *context, const char *element, const char **attributes)
{
    struct parse *parse = context;
    if (++parse->depth > DEPTH_LIMIT)
        conclude(parse, STATUS_OVER_BUDGET);
    else if (parse->status == STATUS_OK)
        conclude(parse,
                 parse->handlers->start ? parse->handlers->start(parse->context, element, attributes) : STATUS_OK);
}

static void on_end(void *context, const char *element)
{
    struct parse *parse = context;
    parse->depth--;
    while (parse->text.size > 0 && strchr(white_space, parse->text.data[parse->text.size - 1]))
        buffer_truncate(&parse->text, parse->text.size - 1);
    const char *text = buffer_string(&parse->text);
    bool is_wanted = parse->handlers->end && parse->status == STATUS_OK;
    conclude(parse,
             is_wanted ? parse->handlers->end(parse->context, element, text + strspn(text, white_space)) : STATUS_OK);
}

static void on_text(void *context, const char *text, int length)
{
    struct parse *parse = context;
    buffer_add(&parse->text, text, (size_t)length);
}

/* Entities can only be declared there, and can expand without bound. */
static void on_doctype(void *context, const char *name, const char *system_id, const char *public_id,
                       int has_internal_subset)
{
    (void)name, (void)system_id, (void)public_id;
    conclude(context, has_internal_subset ? STATUS_CORRUPT : STATUS_OK);
}

enum status rsp_xml_parse(const struct buffer *document, const struct rsp_xml_handlers *handlers, void *context)
{
    struct parse parse = {.parser = XML_ParserCreate(NULL), .handlers = handlers, .context = context};
    if (!parse.parser)
        return STATUS_NO_MEMORY;
    XML_SetUserData(parse.parser, &parse);
    XML_SetElementHandler(parse.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parse.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parse.parser, on_doctype);
    /* Some stubs send the NUL that ends their C string, or white space before the XML declaration. */
    const char *text = buffer_string(document);
    text += strspn(text, white_space);
    if (XML_Parse(parse.parser, text, (int)strnlen(text, INT_MAX), XML_TRUE) != XML_STATUS_OK &&
        parse.status == STATUS_OK)
        parse.status = XML_GetErrorCode(parse.parser) == XML_ERROR_NO_MEMORY ? STATUS_NO_MEMORY : STATUS_CORRUPT;
    XML_ParserFree(parse.parser);
    buffer_free(&parse.text);
    return parse.status;
}
#else
enum status rsp_xml_parse(const struct buffer *document, const struct rsp_xml_handlers *handlers, void *context)
{
    (void)document, (void)handlers, (void)context;
    return STATUS_UNSUPPORTED;
}
#endif
