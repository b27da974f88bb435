/* The Arrow C Data Interface.
 *
 * Importing checks everything that can be checked, and copies only what is not in array.h's form:
 * bitmaps that start inside a byte, misaligned buffers, and the encodings of import.h. Field ids
 * move from "lance:field_id" metadata to field.id. Exporting copies nothing but dictionaries, and
 * leaves ids out. */
#ifndef UPW_ARROW_CDATA_H
#define UPW_ARROW_CDATA_H

#include "arrow/import.h"

/* An ArrowSchema is only read, here and below: the caller releases it. It must be a struct. */
STATUS cdata_import_schema(const struct ArrowSchema *from, schema **out, upw_error *err);

/* Takes ownership of `from` and marks it released, even when it fails. Its release callback runs
 * when the last array that shares its memory goes, on whichever thread that happens. */

STATUS cdata_import_batch(const struct ArrowSchema *type, struct ArrowArray *from,
                          schema **out_schema, array **out, upw_error *err);

/* The results are independent of the arguments, and their children may be moved out. For a batch,
 * `f` is the schema's root. On failure `out` is marked released. */
STATUS cdata_export_field(const field *f, struct ArrowSchema *out, upw_error *err);
STATUS cdata_export_array(const field *f, const array *a, struct ArrowArray *out, upw_error *err);

#endif
