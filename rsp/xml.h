/* The XML documents that stubs send, element by element. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

/* Either may be NULL. A status other than STATUS_OK ends the parse, and is its result. */
struct rsp_xml_handlers {
    /* `attributes` holds names and values in turn, and ends with NULL. */
    enum status (*start)(void *context, const char *element, const char **attributes);
    /* `text` is what came since the last tag, without the white space around it. */
    enum status (*end)(void *context, const char *element, const char *text);
};

/* STATUS_CORRUPT for what is not XML or declares entities; STATUS_OVER_BUDGET for elements more than 64 deep;
 * STATUS_UNSUPPORTED in a build without expat. */
MUST_CHECK enum status rsp_xml_parse(const struct buffer *document, const struct rsp_xml_handlers *handlers,
                                     void *context);

/* NULL if there is no such attribute. */
const char *rsp_xml_attribute(const char **attributes, const char *name);

/* False if the attribute is absent or no number. It is decimal unless it starts with 0x. */
bool rsp_xml_number(const char **attributes, const char *name, uint64_t *value);
