/* The rows of one or more Lance data files that lie side by side, as columns.
 *
 * A fragment is immutable, shared and thread-safe. Opening maps its files and reads their footers;
 * a column's pages are looked at only when the column is asked for. Damage is UPW_CORRUPT and an
 * encoding that is not implemented is UPW_UNSUPPORTED; both name the file. */
#ifndef UPW_LANCE_FILE_FRAGMENT_H
#define UPW_LANCE_FILE_FRAGMENT_H

#include "arrow/column.h"
#include "lance/data_file_ref.h"
#include "lance/file/page_cache.h"
#include "store/store.h"

typedef struct fragment fragment;
struct stored_column;

/* The files are at `directory`/path, so `directory` usually ends in "data". Each must hold `rows`
 * rows. `cache` may be NULL. Nothing passed in needs to outlive the call. */
STATUS fragment_open(store *st, const char *directory, const data_file_ref *files,
                     size_t file_count, uint64_t rows, page_cache *cache, fragment **out,
                     upw_error *err);
/* A fragment of one file that no manifest describes, with the field ids of its own schema. */
STATUS fragment_open_file(store *st, const char *path, page_cache *cache, fragment **out,
                          upw_error *err);
/* Both accept NULL. */
fragment *fragment_ref(fragment *f);
void fragment_unref(fragment *f);

size_t fragment_rows(const fragment *f);
bool fragment_is_remote(const fragment *f);
/* mapping_recheck, for each of its files. */
void fragment_recheck(const fragment *f);

/* A column in the shape of `wanted`, which must outlive it; the fragment need not.
 *
 * Fields are matched by id alone, at every depth, and may lie in different files. One without an
 * id, or in none of the files, reads as null. A struct or list keeps its own nulls and lengths as
 * long as any leaf beneath it is stored, wanted or not. A stored type that differs is UPW_INVALID.
 * Only JSON is converted: between text and JSONB, and from what release 0.1.0 stored in place of
 * JSONB. A schema's root gives whole batches.
 *
 * This parses the column's page descriptions, so keep the column for as long as it is useful. */
STATUS fragment_column(fragment *f, const field *wanted, column **out, upw_error *err);

/* The stored columns that a column reads: none, unless it comes from fragment_column. */
const struct stored_column *const *column_sources(const column *c, size_t *count);

/* The stored column that gives a column just as it is, or NULL if there is none. */
const struct stored_column *column_as_stored(const column *c);

/* What the files take for a field that has no children with ids, such as a vector. 0 if none holds
 * it. */
STATUS fragment_leaf_bytes(fragment *f, int32_t id, uint64_t *out, upw_error *err);

/* About what its rows take uncompressed. For another tool's file only its size is known. */
uint64_t fragment_plain_bytes(const fragment *f);
/* Whether we wrote one of its files without compression, as release 0.1.0 wrote all. */
bool fragment_is_uncompressed(const fragment *f);

/* Adds to the list the ranges that hold the pages of fragment_column. Their blobs are borrowed. */
STATUS fragment_list_pages(fragment *f, const field *wanted, blob_ranges *list, upw_error *err);

/* Whether a file that release 0.1.0 wrote holds JSONB of that field, at any depth. That release
 * stored whatever it was given there. */
bool fragment_has_unchecked_json(const fragment *f, const field *wanted);

/* The schema that file number `file` records, with its metadata. */
STATUS fragment_file_schema(fragment *f, size_t file, schema **out, upw_error *err);
/* Checks every checksum of every file, and decodes every page. */
STATUS fragment_verify(fragment *f, upw_error *err);
/* Appends lines of text on each file's columns, pages and encodings. */
STATUS fragment_describe(fragment *f, bytes *out, upw_error *err);

/* How many of a file's first bytes its block checksums cover; those follow them. UPW_CORRUPT unless
 * it has checksums, and the rest of it passes its own. */
STATUS data_file_sealed_bytes(buffer *file, uint64_t *out, upw_error *err);

#endif
