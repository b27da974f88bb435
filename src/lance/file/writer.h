/* Writes a Lance data file front to back, in bounded memory.
 *
 * Unless file_writer_compress is called, every layout can be used in place from a memory map. The
 * file ends with block checksums (container.h), which Lance ignores and our reader verifies. */
#ifndef UPW_LANCE_FILE_WRITER_H
#define UPW_LANCE_FILE_WRITER_H

#include "arrow/array.h"
#include "lance/data_file_ref.h"
#include "store/store.h"

typedef struct file_writer file_writer;

/* UPW_UNSUPPORTED, naming the column, if that file version cannot hold one of the types. */
STATUS file_version_holds(file_version version, const schema *s, upw_error *err);
/* The same for what only rows can show: a null struct in 2.0, or a null struct without children.
 * Check rows with this before accepting them, since file_writer_append would refuse them. */
STATUS file_version_holds_rows(file_version version, const schema *s, const array *batch,
                               upw_error *err);

/* `path` is the whole path within the store, such as "data/a.lance". Every field of the schema has
 * an id, except the item of a fixed list of plain values. Takes its own references. */
STATUS file_writer_begin(store *st, const char *path, const schema *s, file_version version,
                         file_writer **out, upw_error *err);
/* Before any rows: has each page compressed as its values and its field's metadata suggest
 * (encoded_values.h). The file then records what its rows take uncompressed. */
void file_writer_compress(file_writer *w);
/* Appends a struct array of the schema's type. The writer keeps references to it, some megabytes
 * per column, until its rows have filled a page. Whatever a JSON column holds in place of JSONB is
 * mended (arrow/jsonb.h). After a failure the writer can only be aborted. */
STATUS file_writer_append(file_writer *w, const array *batch, upw_error *err);
/* Adds a global buffer. They are numbered from 1, in the order of these calls. */
STATUS file_writer_add_buffer(file_writer *w, slice data, upw_error *err);
uint64_t file_writer_rows(const file_writer *w);
/* Publishes the file with the PUT_ flags, and frees the writer whatever the outcome. `out` may be
 * NULL; its path is the last name of the path that the writer began with. */
STATUS file_writer_finish(file_writer *w, unsigned flags, data_file_ref *out, upw_error *err);
/* Frees the writer and leaves nothing in the store. Accepts NULL. */
void file_writer_abort(file_writer *w);

#endif
