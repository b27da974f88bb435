/* FSST: each byte is the number of a symbol of up to 8 bytes, or 255 and then a literal byte. */
#ifndef UPW_LANCE_FILE_FSST_H
#define UPW_LANCE_FILE_FSST_H

#include "base/buffer.h"

enum { FSST_SYMBOL_BYTES = 8, FSST_ESCAPE = 255 };

typedef struct fsst_table {
    uint64_t symbols[256];
    uint8_t sizes[256];
} fsst_table;

/* Gives NULL for a table that says the values are stored plain. Free it with mem_free. */
STATUS fsst_table_parse(slice stored, fsst_table **out, upw_error *err);

/* `text` has room for 8 bytes a code, and `positions` for one more than there are codes. It
 * receives where in the text each code begins, and lastly the text's size. */
void fsst_decode(const fsst_table *t, slice codes, uint8_t *text, uint32_t *positions);
/* The same for one string, whose size it gives. */
size_t fsst_decode_one(const fsst_table *t, slice codes, uint8_t *text);

#endif
