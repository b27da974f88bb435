/* index, alter and schema. */
#include <strings.h>

#include "commands/commands.h"
#include "commands/reports.h"
#include "commands/session.h"
#include "terminal.h"

static upw_status fetch_indexes(const invocation *call, json_t **out, upw_error *err) {
    char *text;
    TRY(upw_list_indexes(call->table, &text, err));
    return report_parse(text, out, err);
}

/* Gathers all but the members that every index has into one of text. */
static void add_options_text(json_t *index) {
    buffer text = {0};
    for (void *at = json_object_iter(index); at; at = json_object_iter_next(index, at)) {
        const char *name = json_object_iter_key(at);
        if (is_one_of(span_of(name), "name|type|column")) continue;
        const json_t *value = json_object_iter_value(at);
        char *dumped = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        buffer_printf(&text, "%s%s=%s", text.size ? " " : "", name,
                      dumped ? dumped : report_text(index, name));
        free(dumped);
    }
    json_object_set_new(index, "options", json_string(buffer_text(&text)));
    buffer_free(&text);
}

static upw_status list_indexes(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    json_t *indexes;
    TRY(open_table(call, TO_READ, err));
    TRY(fetch_indexes(call, &indexes, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < json_array_size(indexes) && rc == UPW_OK; i++) {
        if (format == OUTPUT_JSONL) rc = print_report(json_array_get(indexes, i), err);
        if (!is_json(format)) add_options_text(json_array_get(indexes, i));
    }
    if (format == OUTPUT_JSON) rc = print_report(indexes, err);
    if (!is_json(format))
        rc = print_report_rows(format, indexes,
                               "name string, type string, `column` string, options string", err);
    json_decref(indexes);
    return rc;
}

static bool is_asked_for(const json_t *index, const char *member, const char *asked) {
    return !asked || strcasecmp(report_text(index, member), asked) == 0;
}

/* A path is listed from "$", which may be left out as when the index was built. Its case matters.
 */
static bool has_path(const json_t *index, const char *asked) {
    const char *listed = json_string_value(json_object_get(index, "path"));
    if (!asked || !listed) return !asked;
    return strcmp(listed, asked) == 0 || (listed[1] == '.' && strcmp(listed + 2, asked) == 0);
}

static upw_status drop_index(invocation *call, const char *column, upw_error *err) {
    json_t *indexes;
    TRY(open_table(call, TO_ADMINISTER, err));
    TRY(fetch_indexes(call, &indexes, err));
    const char *name = NULL;
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(indexes); i++) {
        const json_t *index = json_array_get(indexes, i);
        if (is_asked_for(index, "column", column) &&
            is_asked_for(index, "type", flag_text(call, FLAG_TYPE)) &&
            has_path(index, flag_text(call, FLAG_PATH)) &&
            is_asked_for(index, "name", flag_text(call, FLAG_NAME))) {
            name = report_text(index, "name");
            found++;
        }
    }
    upw_status rc;
    if (found == 1)
        rc = upw_drop_index(call->table, name, err);
    else if (found)
        rc = INVALID(err, "several indexes fit; choose one with --type, --path or --name");
    else
        rc =
            FAIL(err, UPW_NOT_FOUND, "there is no such index on '%s'; `upwell index %s` lists them",
                 column ? column : table_path(call), table_path(call));
    if (rc == UPW_OK) summarize("Dropped the index %s.", name);
    json_decref(indexes);
    return rc;
}

static void check_index_flags(const invocation *call) {
    static const struct {
        flag_id id;
        upw_index_type type;
    } owners[] = {{FLAG_METRIC, UPW_INDEX_VECTOR},          {FLAG_LINKS, UPW_INDEX_VECTOR},
                  {FLAG_EF_CONSTRUCTION, UPW_INDEX_VECTOR}, {FLAG_LANGUAGE, UPW_INDEX_TEXT},
                  {FLAG_REMOVE_STOP_WORDS, UPW_INDEX_TEXT}, {FLAG_KEEP_STOP_WORDS, UPW_INDEX_TEXT},
                  {FLAG_KEEP_SUFFIXES, UPW_INDEX_TEXT},     {FLAG_KEEP_CASE, UPW_INDEX_TEXT},
                  {FLAG_KEEP_ACCENTS, UPW_INDEX_TEXT},      {FLAG_PATH, UPW_INDEX_SCALAR}};
    if (!has_flag(call, FLAG_TYPE)) usage_error(call, "index needs --type vector, text or scalar");
    upw_index_type type = (upw_index_type)(flag_choice(call, FLAG_TYPE) + 1);
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        if (has_flag(call, owners[i].id) && type != owners[i].type)
            usage_error(call, "--%s does not apply to a %s index", flags[owners[i].id].name,
                        flag_text(call, FLAG_TYPE));
}

static upw_value text_or_null(const invocation *call, flag_id id) {
    return has_flag(call, id) ? upw_text(flag_text(call, id)) : (upw_value){UPW_NULL};
}

static upw_value count_or_null(const invocation *call, flag_id id) {
    return has_flag(call, id) ? upw_int((int64_t)flag_number(call, id, 1, INT32_MAX))
                              : (upw_value){UPW_NULL};
}

/* `on` is NO_FLAG if there is only a flag to turn the option off. */
static upw_value bool_or_null(const invocation *call, flag_id on, flag_id off) {
    refuse_together(call, on, off);
    bool is_given = has_flag(call, on) || has_flag(call, off);
    return (upw_value){is_given ? UPW_BOOL : UPW_NULL, .as.boolean = has_flag(call, on)};
}

/* An option without a flag is null, and so gets the default that the packages and the server do. */
static upw_status chosen_index(const invocation *call, const char *column, upw_index **out,
                               upw_error *err) {
    check_index_flags(call);
    const upw_value pairs[][2] = {
        {upw_text("column"), upw_text(column)},
        {upw_text("index_type"), text_or_null(call, FLAG_TYPE)},
        {upw_text("path"), text_or_null(call, FLAG_PATH)},
        {upw_text("name"), text_or_null(call, FLAG_NAME)},
        {upw_text("replace"), bool_or_null(call, FLAG_REPLACE, FLAG_NO_REPLACE)},
        {upw_text("distance_type"), text_or_null(call, FLAG_METRIC)},
        {upw_text("m"), count_or_null(call, FLAG_LINKS)},
        {upw_text("ef_construction"), count_or_null(call, FLAG_EF_CONSTRUCTION)},
        {upw_text("language"), text_or_null(call, FLAG_LANGUAGE)},
        {upw_text("remove_stop_words"),
         bool_or_null(call, FLAG_REMOVE_STOP_WORDS, FLAG_KEEP_STOP_WORDS)},
        {upw_text("stem"), bool_or_null(call, NO_FLAG, FLAG_KEEP_SUFFIXES)},
        {upw_text("lower_case"), bool_or_null(call, NO_FLAG, FLAG_KEEP_CASE)},
        {upw_text("ascii_folding"), bool_or_null(call, NO_FLAG, FLAG_KEEP_ACCENTS)},
    };
    upw_value options = {UPW_MAP, .as.list = {(const upw_value *)pairs, 2 * COUNT_OF(pairs)}};
    return upw_options_read("upw_index", &options, (void **)out, err);
}

static upw_status build_index(invocation *call, const char *column, upw_error *err) {
    upw_index *index;
    TRY(chosen_index(call, column, &index, err));
    index->progress = progress_callback();
    upw_status rc;
    CHECK(open_table(call, TO_ADMINISTER, err));
    double started = seconds_now();
    progress_start("Indexing", PROGRESS_ROWS);
    CHECK(upw_create_index(call->table, index, err));
    summarize("Indexed %s in %.2f s.", column, seconds_now() - started);
done:
    upw_options_free(index);
    return rc;
}

upw_status run_index(invocation *call, upw_error *err) {
    const char *column = call->operands.count > 1 ? call->operands.items[1] : NULL;
    if (has_flag(call, FLAG_DROP) && (column || has_flag(call, FLAG_NAME)))
        return drop_index(call, column, err);
    if (column) return build_index(call, column, err);
    if (has_flag(call, FLAG_DROP) || has_flag(call, FLAG_TYPE) || has_flag(call, FLAG_PATH))
        usage_error(call, "name the column to index");
    return list_indexes(call, err);
}

static upw_status add_columns(invocation *call, const char *declaration, upw_error *err) {
    TRY(upw_schema_parse(declaration, &call->types, err));
    return upw_add_columns(call->table, flag_text(call, FLAG_PARENT), call->types, err);
}

upw_status run_alter(invocation *call, upw_error *err) {
    enum { ADD, COMPUTE, DROP, RENAME, NULLABLE };
    char **words = call->operands.items + 1;
    size_t count = call->operands.count - 1;
    int action = word_index(span_of(words[0]), "add|compute|drop|rename|nullable");
    if (action < 0)
        usage_error(call, "expected add, compute, drop, rename or nullable, not '%s'", words[0]);
    if (action >= DROP && count != (action == RENAME ? 3 : 2))
        usage_error(call, "expected %s %s", words[0], action == RENAME ? "OLD NEW" : "COL");
    if (action != ADD && has_flag(call, FLAG_PARENT)) usage_error(call, "--parent goes with add");

    /* A declaration may come in quotes or as loose words. */
    buffer joined = {0};
    for (size_t i = 1; i < count; i++) buffer_printf(&joined, "%s%s", i > 1 ? " " : "", words[i]);
    text_list_add(&call->values[FLAG_COMPUTE], buffer_span(&joined));
    buffer_free(&joined);
    const upw_setting *computed =
        action == COMPUTE ? flag_settings(call, FLAG_COMPUTE, &count) : NULL;

    TRY(open_table(call, TO_ADMINISTER, err));
    if (action == ADD) return add_columns(call, flag_text(call, FLAG_COMPUTE), err);
    if (action == COMPUTE) return upw_add_computed_columns(call->table, computed, count, err);
    if (action == DROP) return upw_drop_column(call->table, words[1], err);
    upw_column_change change = {.struct_size = sizeof change,
                                .rename = action == RENAME ? words[2] : NULL,
                                .make_nullable = action == NULLABLE};
    return upw_alter_column(call->table, words[1], &change, err);
}

static upw_status describe_columns(const upw_field *root, json_t *to, upw_error *err) {
    for (size_t i = 0; i < upw_field_child_count(root); i++) {
        const upw_field *field = upw_field_child(root, i);
        int32_t position = upw_field_key_position(field);
        char *type;
        TRY(upw_field_type_text(field, &type, err));
        json_array_append_new(to, json_pack("{ss ss sb so si}", "name", upw_field_name(field),
                                            "type", type, "nullable", upw_field_nullable(field),
                                            "key", position ? json_integer(position) : json_null(),
                                            "field_id", upw_field_id(field)));
        upw_free(type);
    }
    return UPW_OK;
}

upw_status run_schema(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    TRY(open_table(call, TO_READ, err));
    json_t *columns = json_array();
    upw_status rc = describe_columns(upw_schema_root(call->schema), columns, err);
    if (rc == UPW_OK)
        rc = print_report_rows(
            format, columns, "name string, type string, nullable bool, `key` int32, field_id int32",
            err);
    json_decref(columns);
    return rc;
}
