#include "lance/file/projection.h"

#include "lance/fields.h"

/* ---- Matching ---- */

typedef struct field_matcher {
    projection *projection;
    data_file *files;
    size_t file_count;
    const field *path[MAX_PATH_DEPTH]; /* From the wanted column down to the field in hand. */
    unsigned depth;
} field_matcher;

static bool is_parent(const field *f) {
    return f->type == TYPE_STRUCT || field_lists_children(f);
}

static bool same_step(const field *wanted, const field *stored) {
    if (!is_parent(wanted)) return field_same_type(wanted, stored);
    return is_parent(stored) && wanted->type == stored->type &&
           field_width(wanted) == field_width(stored);
}

static upw_status check_path(const field_matcher *m, const data_file *file, const stored_field *s,
                             upw_error *err) {
    for (unsigned depth = m->depth; depth-- > 0; s = s->parent) {
        const field *wanted = m->path[depth];
        if (!same_step(wanted, s->field))
            return FAIL(err, UPW_INVALID, "%s: field \"%s\" (id %d) is stored as %s, not %s",
                        file->name, wanted->name, wanted->id, field_type_name(s->field).text,
                        field_type_name(wanted).text);
        if (!s->parent != (depth == 0))
            return FAIL(err, UPW_INVALID, "%s: field \"%s\" (id %d) is stored at another depth",
                        file->name, wanted->name, wanted->id);
    }
    return UPW_OK;
}

/* The field whose column gives the rows of `s`: itself, its packed struct or a leaf beneath it. */
static stored_field *holder_of(stored_field *s) {
    if (s->is_member) return s->parent->holds_values ? s->parent : NULL;
    for (stored_field *below = s; below <= s + s->descendants; below++)
        if (below->holds_values && below->id != NO_FIELD_ID) return below;
    return NULL;
}

static upw_status find_source(field_matcher *m, projected_field *p, upw_error *err) {
    for (data_file *file = m->files; file < END_OF(m->files, m->file_count); file++) {
        stored_field *s = data_file_find(file, p->field->id), *holder = s ? holder_of(s) : NULL;
        if (s && s->is_member && !holder)
            return FAIL(err, UPW_UNSUPPORTED, "%s: nesting in a packed struct is not implemented",
                        file->name);
        if (!holder) continue;
        const stored_column *source;
        TRY(data_file_column(file, holder, &source, err));
        TRY(check_path(m, file, s, err));
        if (s->is_member) p->member = (size_t)(s->field - holder->field->children);
        return VEC_PUSH(m->projection->sources, source, err);
    }
    return UPW_OK;
}

static upw_status match(field_matcher *m, projected_field *p, upw_error *err);

static upw_status match_children(field_matcher *m, projected_field *p, upw_error *err) {
    TRY(NEW(p->children, p->field->child_count, err));
    for (size_t i = 0; i < p->field->child_count; i++) {
        p->children[i].field = &p->field->children[i];
        TRY(match(m, &p->children[i], err));
    }
    p->end_source = m->projection->sources.count;
    return UPW_OK;
}

static upw_status match(field_matcher *m, projected_field *p, upw_error *err) {
    projection *whole = m->projection;
    p->first_source = p->end_source = whole->sources.count;
    if (m->depth == MAX_PATH_DEPTH)
        return FAIL(err, UPW_LIMIT, "column \"%s\" is nested too deeply", m->path[0]->name);
    m->path[m->depth++] = p->field;
    if (is_parent(p->field) && p->field->id != NO_FIELD_ID) TRY(match_children(m, p, err));
    if (p->end_source == p->first_source) TRY(find_source(m, p, err));
    m->depth--;
    p->end_source = whole->sources.count;
    value_shape shape;
    if (p->end_source == p->first_source && value_shape_of(p->field, &shape, NULL) == UPW_OK)
        whole->null_row_bytes += shape.bits / 8;
    return UPW_OK;
}

upw_status projection_init(projection *p, data_file *files, size_t file_count, const field *wanted,
                           upw_error *err) {
    *p = (projection){.top.field = wanted};
    p->is_root = wanted->type == TYPE_STRUCT && wanted->id == NO_FIELD_ID && !wanted->nullable &&
                 wanted->name[0] == 0;
    field_matcher m = {p, files, file_count};
    return p->is_root ? match_children(&m, &p->top, err) : match(&m, &p->top, err);
}

static void free_children(projected_field *p) {
    for (size_t i = 0; p->children && i < p->field->child_count; i++)
        free_children(&p->children[i]);
    mem_free(p->children);
}

void projection_free(projection *p) {
    free_children(&p->top);
    mem_free(p->sources.at);
}

/* ---- Assembling ---- */

static bool has_same_lists(const array *a, const array *b) {
    size_t shift = array_offset(b, 0) - array_offset(a, 0), differs = 0;
    for (size_t i = 0; a != b && i <= a->length; i++)
        differs |= (array_offset(a, i) + shift) ^ array_offset(b, i);
    return !differs;
}

/* Replaces a path array by the rows of its child that lie beneath it. */
static upw_status descend(array **path, size_t member, upw_error *err) {
    const array *parent = *path;
    size_t first = parent->offsets ? array_offset(parent, 0) : 0;
    const array *child = parent->children[member];
    size_t end = parent->offsets ? array_offset(parent, parent->length) : child->length;
    TRY(array_slice(child, first, end - first, path, err));
    array_unref(parent);
    return UPW_OK;
}

static upw_status copy_structure(const projection *whole, const projected_field *p,
                                 array *const *paths, array *to, upw_error *err) {
    const array *lead = paths[p->first_source];
    TRY(array_set_validity(to, lead->validity, 0, lead->owners[OWNER_VALIDITY], err));
    if (!lead->offsets) return UPW_OK;
    for (size_t i = p->first_source; i < p->end_source; i++)
        if (!has_same_lists(lead, paths[i]))
            return FAIL(err, UPW_CORRUPT,
                        "%s: the columns beneath list \"%s\" disagree on its lengths",
                        whole->sources.at[i]->file_name, p->field->name);
    return list_rebase_offsets(lead, to, err);
}

/* On failure `*out` is left for the caller to release. */
static upw_status assemble(const projection *whole, const projected_field *p, array **paths,
                           size_t rows, array **out, upw_error *err) {
    bool is_root = whole->is_root && p == &whole->top;
    if (!is_root && p->first_source == p->end_source) return array_nulls(p->field, rows, out, err);
    if (!p->children) {
        *out = array_ref(paths[p->first_source]);
        return UPW_OK;
    }
    TRY(array_new(p->field, rows, out, err));
    array *a = *out;
    if (!is_root) TRY(copy_structure(whole, p, paths, a, err));
    size_t child_rows = a->type == TYPE_STRUCT ? rows : array_item_start(a, rows);
    for (size_t i = 0; i < a->child_count; i++) {
        const projected_field *child = &p->children[i];
        for (size_t s = child->first_source; !is_root && s < child->end_source; s++)
            TRY(descend(&paths[s], child->member, err));
        TRY(assemble(whole, child, paths, child_rows, &a->children[i], err));
    }
    return UPW_OK;
}

upw_status projection_assemble(const projection *p, array **paths, size_t rows, array **out,
                               upw_error *err) {
    array *a = NULL;
    upw_status rc = assemble(p, &p->top, paths, rows, &a, err);
    if (rc == UPW_OK)
        *out = a;
    else
        array_unref(a);
    return rc;
}
