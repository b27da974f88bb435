#include "lance/renames.h"
#include "base/hash.h"
#include "lance/fields.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_STEPS = 64 };

typedef struct rename_key {
    char text[64];
} rename_key;

static rename_key key_of(int32_t id, const char *name) {
    rename_key key;
    snprintf(key.text, sizeof key.text, "upwell.renamed.%" PRId32 ".%016" PRIx64, id,
             hash_bytes(name, strlen(name), 0));
    return key;
}

upw_status renames_record(manifest_draft *d, const field *parent, upw_error *err) {
    for (size_t i = 0; field_lists_children(parent) && i < parent->child_count; i++) {
        const field *f = &parent->children[i], *was = field_find_id(&d->base->schema->root, f->id);
        if (was && strcmp(was->name, f->name) != 0) {
            setting entry = {pb_strdup(d->pool, key_of(f->id, was->name).text), f->name};
            if (!entry.key) return FAIL_MEMORY(err);
            TRY(entries_set(d->pool, &d->manifest->config, &d->manifest->n_config, entry, err));
        }
        TRY(renames_record(d, f, err));
    }
    return UPW_OK;
}

bool renames_lead(const manifest *m, int32_t id, const char *from, const char *to) {
    for (int step = 0; m && step < MAX_STEPS && (from = manifest_config(m, key_of(id, from).text));
         step++)
        if (strcmp(from, to) == 0) return true;
    return false;
}
