/* Which encoding a text is in. The names are iconv's, and are never freed. */
#ifndef UPW_CLI_ENCODING_H
#define UPW_CLI_ENCODING_H

#include "support.h"

/* Before either of the next two. */
STATUS load_detector(upw_error *err);
/* The form of UTF-16 or UTF-32 that a text with this start is in, or NULL. */
const char *detect_wide_encoding(span head);
/* For any other text. The sample starts at its first byte that is not ASCII. */
const char *detect_encoding(span sample);
/* How many bytes at the start are ASCII. */
size_t count_ascii(span text);

#endif
