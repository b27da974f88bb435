#include "write/overlay.h"

#include "arrow/named.h"

static size_t child_count(const overlay *o) {
    return o->children ? o->field->child_count : 0;
}

upw_status overlay_init(overlay *o, const field *f, const array *values, const array *named,
                        size_t slots, upw_error *err) {
    *o = (overlay){f, values, named};
    TRY(ALLOC(o->origins, slots, err));
    for (size_t slot = 0; slot < slots; slot++) o->origins[slot] = ORIGIN_STORED;
    if (f->type != TYPE_STRUCT || !named || !named->child_count) return UPW_OK;
    TRY(NEW(o->children, f->child_count, err));
    for (size_t i = 0; i < f->child_count; i++)
        TRY(overlay_init(&o->children[i], &f->children[i], values->children[i],
                         named_child(named, i), slots, err));
    return UPW_OK;
}

void overlay_free(overlay *o) {
    for (size_t i = 0; i < child_count(o); i++) overlay_free(&o->children[i]);
    mem_free(o->children);
    mem_free(o->origins);
}

static void set_throughout(overlay *o, uint32_t slot, uint32_t origin) {
    o->origins[slot] = origin;
    for (size_t i = 0; i < child_count(o); i++) set_throughout(&o->children[i], slot, origin);
}

void overlay_reset(overlay *o, uint32_t slot) {
    set_throughout(o, slot, ORIGIN_STORED);
}

void overlay_apply(overlay *o, uint32_t slot, uint32_t row) {
    if (!named_in_row(o->named, row)) return;
    o->origins[slot] = row;
    for (size_t i = 0; i < child_count(o); i++) {
        if (array_is_null(o->values, row))
            set_throughout(&o->children[i], slot, ORIGIN_CLEARED);
        else
            overlay_apply(&o->children[i], slot, row);
    }
}

bool overlay_reads_stored(const overlay *o, uint32_t slot) {
    for (size_t i = 0; i < child_count(o); i++)
        if (overlay_reads_stored(&o->children[i], slot)) return true;
    return o->origins[slot] == ORIGIN_STORED;
}

upw_status overlay_append(const overlay *o, uint32_t slot, const array *stored, size_t at,
                          builder *to, const field **missing, upw_error *err) {
    uint32_t origin = o->origins[slot];
    if (stored && array_is_null(stored, at)) stored = NULL; /* Its fields hold anything. */
    if (origin == ORIGIN_STORED && stored) return builder_append_range(to, stored, at, 1, err);
    if (origin >= ORIGIN_CLEARED) {
        if (missing && !o->field->nullable) *missing = o->field;
        return builder_append_nulls(to, 1, err);
    }
    if (!o->children || array_is_null(o->values, origin))
        return builder_append_range(to, o->values, origin, 1, err);
    for (size_t i = 0; i < child_count(o); i++)
        TRY(overlay_append(&o->children[i], slot, stored ? stored->children[i] : NULL, at,
                           &to->children[i], missing, err));
    return builder_close_row(to, err);
}
