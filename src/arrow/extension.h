/* Arrow's extension types, and the two forms of a table's columns.
 *
 * An extension is a name in a field's metadata. Most mean nothing to the engine: it keeps the name,
 * and stores the values as their plain type. JSON and UUIDs are different, and field.extension says
 * which of them a field is.
 *
 * A JSON column is *stored* as JSONB, in files and in memory, and is *shown* to callers as text:
 *
 *   form     type           extension name
 *   stored   large_binary   lance.json
 *   shown    string         arrow.json
 *
 * In both forms a dictionary has indices of at least 32 bits. Say that a column with 8-bit indices
 * has 100 distinct values, in each of two fragments. Lance joins the dictionaries that a batch
 * draws on, and removes only some of the repeats, so it may need 200 indices and fail.
 *
 * A table that release 0.1.0 or another tool made may not be in the stored form until a writer has
 * upgraded it (commit/upgrade.h). */
#ifndef UPW_ARROW_EXTENSION_H
#define UPW_ARROW_EXTENSION_H

#include "arrow/array.h"

#define EXTENSION_NAME_KEY "ARROW:extension:name"
#define EXTENSION_METADATA_KEY "ARROW:extension:metadata"
#define JSONB_EXTENSION "lance.json"

bool field_has_extension(const field *f, const char *name);
/* Sets f->extension from the metadata, once that and the type are complete. */
void field_recognise_extension(field *f);
/* Sets f->extension and the metadata, or with EXTENSION_NONE removes both. The type suits it. */
STATUS field_set_extension(field *f, extension_id extension, upw_error *err);

/* These three ask about the field and its descendants. */
bool field_holds_json(const field *f);
bool field_holds_jsonb(const field *f);
bool field_holds_narrow_dictionary(const field *f);

typedef enum { FORM_STORED, FORM_SHOWN } field_form;

bool field_has_form(const field *f, field_form form);
/* Changes the types of the field and its descendants. array_cast does the same to their rows. */
STATUS field_take_form(field *f, field_form form, upw_error *err);

/* The schema in the shown form, which is usually itself. It is borrowed from `s`, which must not
 * change afterwards. Thread-safe, and after the first call just a load. */
STATUS schema_shown(const schema *s, const schema **out, upw_error *err);
/* Replaces a batch of `s` with the same rows in the shown form. After a failure it is as it was. */
STATUS batch_show(const schema *s, array **batch, upw_error *err);

#endif
