#include "api/arguments.h"

#include "api/options.h"
#include "arrow/utf8.h"
#include "table/table.h"

upw_status check_table(const upw_table *t, table_use use, upw_error *err) {
    if (!t) return FAIL(err, UPW_INVALID, "`table` is NULL");
    return table_check_usable(t, use == FOR_WRITING, err);
}

upw_status check_text(const char *text, const char *name, upw_error *err) {
    if (!text) return FAIL(err, UPW_INVALID, "`%s` has a NULL where text belongs", name);
    if (utf8_is_valid(slice_of_text(text))) return UPW_OK;
    return FAIL(err, UPW_INVALID, "`%s` has text that is not UTF-8", name);
}

static upw_status check_list(const void *list, size_t count, const char *name, upw_error *err) {
    if (list || !count) return UPW_OK;
    return FAIL(err, UPW_INVALID, "`%s` is NULL, but its count is %zu", name, count);
}

upw_status check_texts(const char *const *texts, size_t count, const char *name, upw_error *err) {
    TRY(check_list(texts, count, name, err));
    for (size_t i = 0; i < count; i++) TRY(check_text(texts[i], name, err));
    return UPW_OK;
}

upw_status check_settings(const upw_setting *settings, size_t count, const char *name,
                          upw_error *err) {
    TRY(check_list(settings, count, name, err));
    for (size_t i = 0; i < count; i++) {
        TRY(check_text(settings[i].key, name, err));
        TRY(check_text(settings[i].value, name, err));
    }
    return UPW_OK;
}

upw_status check_choice(unsigned value, unsigned last, const char *name, upw_error *err) {
    if (value <= last) return UPW_OK;
    return FAIL(err, UPW_INVALID, "`%s` is %d, which is none of its values", name, (int)value);
}

upw_status open_store(const char *uri, const upw_open_options *options, store **out,
                      upw_error *err) {
    upw_open_options o;
    TRY(OPTIONS_READ(options, o, err));
    TRY(check_settings(o.storage, o.storage_count, "storage", err));
    return store_open_with(uri, o.storage, o.storage_count, env_system(), out, err);
}
