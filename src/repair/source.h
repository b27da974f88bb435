/* The rows of a fragment, an SSTable or a WAL entry, as far as they can be read. */
#ifndef UPW_REPAIR_SOURCE_H
#define UPW_REPAIR_SOURCE_H

#include "catalog/catalog.h"
#include "lance/commit.h"
#include "lance/file/fragment.h"
#include "segment/row_set.h"

/* Zeroed but for `catalog`, it has no rows. */
typedef struct source {
    const catalog *catalog; /* Borrowed. */
    uint32_t rows;
    bool fresh;

    /* Rows in files. Without `data`, only `keys` can be read. */
    fragment *data;
    const schema *read;   /* The table's columns, with the ids that the files know them by. */
    const schema *stored; /* An SSTable's own, for its _tombstone. */
    bool *gone;           /* NULL, or for each column whether its file cannot be opened. */
    column **columns;     /* Opened as they are needed; the last is _tombstone. */
    array *keys[UPW_MAX_KEY_COLUMNS]; /* If set, these stand in for the key's columns. */

    /* Rows in memory, with _tombstone after the table's columns. */
    array *batch;
    bool unverified; /* They failed their checksum. */

    row_set *deleted, *lost;
    struct finding *finding; /* Set if it is damaged. */
} source;

enum { PIECE_ROWS = 4096 };

/* Some rows of a source. What cannot be read is null. */
typedef struct piece {
    uint32_t first, count;
    array *rows;       /* With READ_KEYS, the other columns are NULL. */
    array *tombstones; /* Null where that is not known. */
    uint64_t unreadable[PIECE_ROWS / 64];
} piece;

typedef enum { READ_KEYS, READ_ALL } piece_columns;
typedef upw_status piece_visitor(void *context, source *s, const piece *p, upw_error *err);

/* Visits the source's rows in order. With `only`, it skips the pieces that have none of those. */
STATUS source_each_piece(source *s, piece_columns wanted, const row_set *only, piece_visitor *visit,
                         void *context, upw_error *err);
/* False if the table has no key, or this one cannot be read. `row` counts from the piece's first.
 */
bool piece_key_hash(const catalog *c, const piece *p, uint32_t row, uint64_t *out);
bool piece_is_tombstone(const piece *p, uint32_t row);
/* For a piece of READ_ALL: adds its unreadable rows to the source's `lost`, and lists those that
 * are neither lost nor deleted. `kept` has room for the piece's rows. */
STATUS piece_sift(source *s, const piece *p, uint32_t *kept, size_t *count, upw_error *err);

/* Opens those of the files that can be opened. `read` is set by then, or the source has no rows. */
STATUS source_open_files(source *s, store *st, const char *root, const fragment_info *f,
                         page_cache *cache, upw_error *err);
/* `*out` stays NULL if the file is damaged, and `*intact` says so. */
STATUS read_deletions_if_intact(store *st, const char *root, const fragment_info *f, row_set **out,
                                bool *intact, upw_error *err);
void source_free(source *s);

#endif
