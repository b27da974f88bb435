/* Tags: Lance's names for versions, each a JSON file _refs/tags/NAME.json. Clean-up spares the
 * versions that they name (manifest_pinned_versions). */
#ifndef UPW_LANCE_TAGS_H
#define UPW_LANCE_TAGS_H

#include "lance/manifest.h"

typedef upw_status tag_visitor(void *context, const char *name, uint64_t version, upw_error *err);
/* Visits the tags of the main branch, in order of name. */
STATUS tags_list(store *st, tag_visitor *visit, void *context, upw_error *err);
/* With `move` the tag must exist already, and otherwise it must not. */
STATUS tag_set(store *st, const char *name, uint64_t version, bool move, upw_error *err);
/* Refuses what tag_set would, as far as the name tells. */
STATUS tag_check(store *st, const char *name, bool move, upw_error *err);
STATUS tag_version(store *st, const char *name, uint64_t *version, upw_error *err);
STATUS tag_drop(store *st, const char *name, upw_error *err);

#endif
