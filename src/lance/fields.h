/* Schemas as Lance stores them: a flat list of fields with ids, parents and logical types.
 *
 * The item of a fixed list is a Lance field only if it is a struct. Any other item is spelt inside
 * the list's logical type: it has no id, and reads back nullable and named "item". */
#ifndef UPW_LANCE_FIELDS_H
#define UPW_LANCE_FIELDS_H

#include "arrow/schema.h"
#include "lance/data_file_ref.h"

#define KEY_FLAG_METADATA "lance-schema:unenforced-primary-key"
#define KEY_POSITION_METADATA KEY_FLAG_METADATA ":position"

/* Whether Lance lists the field's children as fields of their own. */
static inline bool field_lists_children(const field *f) {
    return f->child_count && (f->type != TYPE_FIXED_LIST || f->children[0].type == TYPE_STRUCT);
}

/* Numbers every field below `parent`, depth first from `*next_id`, which it advances. */
void fields_assign_ids(field *parent, int32_t *next_id);
/* An id that two fields below `parent` share, or NO_FIELD_ID. */
STATUS fields_repeated_id(const field *parent, int32_t *out, upw_error *err);

/* Gives key positions to the fields of a user's schema whose metadata declares a primary key, as
 * Lance does when it creates a table. */
STATUS fields_apply_declared_key(field *root, upw_error *err);

/* Whether its metadata has Lance keep the values outside the pages, or a struct in one column. */
bool field_is_blob(const field *f);
bool field_is_packed(const field *f);

/* UPW_UNSUPPORTED, naming the column, if one is a blob. */
STATUS fields_check_readable(const field *root, upw_error *err);
/* The same for whatever else a file of that version cannot hold; UPW_INVALID for names that Lance
 * does not allow. */
STATUS fields_check_storable(const field *root, file_version version, upw_error *err);

/* To and from the Schema message of file.proto. Key positions are renumbered from 1. */
struct Pb__Schema;
struct pb_pool;
STATUS fields_from_message(const struct Pb__Schema *message, schema **out, upw_error *err);
/* Every field needs its id. The message lives in `pool`, and borrows from `root`. */
STATUS fields_to_message(struct pb_pool *pool, const field *root, struct Pb__Schema **out,
                         upw_error *err);

#endif
