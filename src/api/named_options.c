/* Options by name. */

#include "api/handles.h"
#include "options/tables.h"

upw_status upw_options_read(const char *type, const upw_value *options, void **out,
                            upw_error *err) {
    static const option_table *const tables[] = {
        &query_options,         &get_options,    &write_options, &merge_insert_options,
        &open_options,          &create_options, &spec_options,  &index_options,
        &column_change_options, &gc_options,     &repair_options};
    REQUIRE(type, err);
    REQUIRE(out, err);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (strcmp(type, tables[i]->type) == 0)
            return options_by_name(tables[i], options, out, err);
    return FAIL(err, UPW_INVALID, "there are no options by name for '%s'", type);
}

void upw_options_free(void *options) {
    options_free(options);
}
