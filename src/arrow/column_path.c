#include "arrow/column_path.h"

upw_status column_path_enter(field *f, column_holder *out, upw_error *err) {
    *out = (column_holder){f, false};
    while (out->fields->type != TYPE_STRUCT) {
        if (!out->fields->child_count)
            return FAIL(err, UPW_INVALID, "column '%s' is %s, which has no fields", f->name,
                        field_type_name(f).text);
        *out = (column_holder){out->fields->children, out->fields->type == TYPE_MAP};
    }
    return UPW_OK;
}

/* Copies one name, and returns what follows it; NULL if its backtick is never closed. */
static const char *take_name(const char *text, char *name) {
    if (*text != '`') {
        while (*text && *text != '.') *name++ = *text++;
    } else {
        for (text++; text[0] != '`' || text[1] == '`'; text += *text == '`' ? 2 : 1) {
            if (!*text) return NULL;
            *name++ = *text;
        }
        text++;
    }
    *name = '\0';
    return text;
}

/* `name` has room for the whole path. */
static upw_status follow(field *root, const char *path, char *name, column_place *out,
                         upw_error *err) {
    out->holder = (column_holder){root, false};
    for (const char *rest = path;; rest++) {
        rest = take_name(rest, name);
        if (!rest || (*rest && *rest != '.'))
            return FAIL(err, UPW_INVALID, "the path '%s' has a misplaced backtick", path);
        TRY(field_resolve_child(out->holder.fields, name, &out->index, err));
        if (out->holder.fields == root) out->top = out->index;
        if (!*rest) return UPW_OK;
        TRY(column_path_enter(column_at(*out), &out->holder, err));
    }
}

upw_status column_path_find(field *root, const char *path, column_place *out, upw_error *err) {
    char *name;
    TRY(STRDUP(name, path, err));
    upw_status rc = follow(root, path, name, out, err);
    mem_free(name);
    return rc;
}

bool is_plain_name(slice name) {
    for (size_t i = 0; i < name.size; i++) {
        uint8_t c = name.data[i];
        bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
        if (!is_letter && c != '_' && !(i && c >= '0' && c <= '9')) return false;
    }
    return name.size > 0;
}

upw_status column_path_append(bytes *path, const char *name, upw_error *err) {
    const char *quote = is_plain_name(slice_of_text(name)) ? "" : "`";
    TRY(bytes_format(path, err, "%s%s", path->size ? "." : "", quote));
    for (; *name; name++) TRY(bytes_format(path, err, *name == '`' ? "`%c" : "%c", *name));
    return bytes_format(path, err, "%s", quote);
}
