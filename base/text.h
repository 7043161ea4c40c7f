/* Text that comes from a target or a user. Whatever its bytes, it stays text where it is written. */
#pragma once

#include "base/buffer.h"

/* Writes control characters, bidirectional overrides and bytes that are not UTF-8 as \xNN. */
void text_escape_terminal(struct buffer *out, const char *text);

/* The inside of a JSON string. A byte that is not UTF-8 becomes U+FFFD. */
void text_escape_json(struct buffer *out, const char *text);

/* XML content or an attribute's value. What XML cannot hold becomes U+FFFD. */
void text_escape_xml(struct buffer *out, const char *text);

/* The whole of `text`, less any blanks around it, as a number. `base` is 10 or 16; a 0x prefix always means 16. */
MUST_CHECK bool text_parse_number(const char *text, unsigned base, uint64_t *value);
