#include "input/changes.h"

#include "input/json.h"
#include "input/names.h"

bool is_operation_column(const input_options *options, span name) {
    return options->op_column && names_match(name, span_of(options->op_column));
}

bool is_key_column(const input_options *options, const upw_field *column, span name) {
    for (size_t i = 0; i < options->new_key_count; i++)
        if (names_match(name, span_of(options->new_key[i]))) return true;
    return column && upw_field_key_position(column);
}

upw_status read_operation(span word, bool *deletes, upw_error *err) {
    word = span_trim(word);
    *deletes = is_one_of(word, "d|delete|deleted|remove|-d|-u|update_preimage");
    if (*deletes || is_one_of(word, "u|i|c|r|upsert|insert|update|create|replace|put|+i|+u|"
                                    "update_postimage"))
        return UPW_OK;
    return INVALID(err, "'%s' is no operation; expected insert, update, upsert or delete",
                   excerpt(word).text);
}

static upw_status find_json_operation(const input_options *options, json_scanner *j, bool *deletes,
                                      upw_error *err) {
    TRY(json_enter(j, err));
    for (bool more;;) {
        span name;
        TRY(json_next_member(j, &more, &name, err));
        if (!more) return UPW_OK;
        if (is_operation_column(options, name)) break;
        TRY(json_skip(j, err));
    }
    cell word;
    TRY(json_scalar(j, &word, err));
    return read_operation(word.text, deletes, err);
}

bool json_row_deletes(const input_options *options, span row, buffer *room) {
    json_scanner j = json_scan(row, room, false);
    upw_error ignored;
    bool deletes = false;
    return options->op_column && json_peek(&j) == '{' &&
           find_json_operation(options, &j, &deletes, &ignored) == UPW_OK && deletes;
}
