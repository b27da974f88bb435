/* Opens bytes as a part of a text index, and searches and merges it. */
#include "parsers.h"
#include "support/texts.h"

void fuzz_text_part(slice input) {
    text_part *part;
    if (text_part_open(NULL, input, &part, NULL) != UPW_OK) return;
    upw_status rc = texts_exercise(part, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_CORRUPT || rc == UPW_INVALID);
    rc = text_part_check(part, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_CORRUPT);
    text_part_unref(part);
}
