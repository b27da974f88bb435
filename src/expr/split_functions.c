/* Functions that split text at a separator, or join it with one. */
#include "expr/cast.h"
#include "expr/functions.h"

/* Where the part that starts at `at` ends. An empty separator is found nowhere. */
static size_t part_end(call *c, slice text, size_t at, slice separator) {
    size_t found = separator.size ? find_bytes(c, text, at, separator) : SIZE_MAX;
    return MIN(found, text.size);
}

/* Part number `wanted`, from 1 or from -1 at the end. False if there are fewer. */
static bool find_part(call *c, slice text, slice separator, int64_t wanted, size_t *start,
                      size_t *end) {
    if (wanted < 0) {
        wanted += 2;
        for (size_t at = 0; (at = part_end(c, text, at, separator)) < text.size;
             at += separator.size)
            wanted++;
    }
    *start = 0;
    *end = part_end(c, text, 0, separator);
    for (; wanted > 1 && *end < text.size; wanted--) {
        *start = *end + separator.size;
        *end = part_end(c, text, *start, separator);
    }
    return wanted == 1;
}

static upw_status split_part(call *c) {
    slice text = c->args[0].text;
    int64_t wanted = call_integer(c, 2, 0);
    if (wanted == 0) return FAIL(c->err, UPW_INVALID, "split_part counts parts from 1 or from -1");
    size_t start, end;
    bool found = find_part(c, text, c->args[1].text, wanted, &start, &end);
    c->result->text = part_of(text, start, found ? end : start);
    return UPW_OK;
}

/* The first so many parts, or with a negative count the last. */
static upw_status substring_index(call *c) {
    slice text = c->args[0].text, separator = c->args[1].text;
    int64_t count = call_integer(c, 2, 0);
    size_t start, end;
    if (count == 0 || separator.size == 0)
        text.size = 0;
    else if (find_part(c, text, separator, count, &start, &end))
        text = count > 0 ? part_of(text, 0, end) : part_of(text, start, text.size);
    c->result->text = text;
    return UPW_OK;
}

/* The place of the text in a list with commas, or 0. */
static upw_status find_in_set(call *c) {
    slice list = c->args[1].text;
    size_t end;
    c->result->exact = 0;
    for (size_t at = 0, place = 1; at <= list.size && !c->result->exact; at = end + 1, place++) {
        end = part_end(c, list, at, slice_of_text(","));
        if (slice_equal(part_of(list, at, end), c->args[0].text)) c->result->exact = place;
    }
    return UPW_OK;
}

/* A part that equals the third argument becomes NULL. */
static upw_status append_parts(call *c, builder *list) {
    slice text = c->args[0].text, separator = c->args[1].text;
    for (size_t at = 0, end = 0; end < text.size; at = end + separator.size) {
        end = part_end(c, text, at, separator);
        slice part = part_of(text, at, end);
        TRY(c->term->arg_count > 2 && slice_equal(part, c->args[2].text)
                ? builder_append_nulls(list->children, 1, c->err)
                : builder_append_value(list->children, part, c->err));
        TRY(eval_spend(c->run, CALL_WORK));
    }
    return UPW_OK;
}
BUILT_BY(string_to_array, append_parts)

static upw_status bind_split(binder *b, const sql_function *f, term **args, size_t count,
                             term **out) {
    const field *type;
    TRY(list_type(b, plain_type(TYPE_STRING), &type));
    return bind_call(b, f->row, 0, type, args, count, out);
}

/* Inner lists are joined too. A NULL item is left out, unless a third argument stands for it. */
static upw_status write_items(text_writer *w, const field *type, const datum *list, bool *any) {
    call *c = w->call;
    item_span span = datum_items(list);
    for (size_t i = span.start; i < span.end; i++) {
        datum item = c->args[2];
        TRY(eval_spend(c->run, CALL_WORK));
        if (!array_is_null(span.items, i)) {
            TRY(datum_load(type, span.items, i, &item, c->err));
            if (kind_of(type) == KIND_LIST) {
                TRY(write_items(w, type->children, &item, any));
                continue;
            }
            TRY(cast_datum(c, type, plain_type(TYPE_STRING), &item));
        } else if (c->term->arg_count < 3) {
            continue;
        }
        if (*any) TRY(text_write(w, c->args[1].text));
        TRY(text_write(w, item.text));
        *any = true;
    }
    return UPW_OK;
}

static upw_status array_to_string(call *c) {
    text_writer w = {.call = c};
    c->result->text = slice_of_text("");
    return write_items(&w, c->term->args[0]->type->children, &c->args[0], &(bool){false});
}

static upw_status bind_concat_ws(binder *b, const sql_function *f, term **args, size_t count,
                                 term **out) {
    (void)f;
    term *joined[2] = {[1] = args[0]};
    for (size_t i = 1; i < count; i++)
        TRY(bind_cast(b, args[i], plain_type(TYPE_STRING), false, &args[i]));
    TRY(bind_list(b, args + 1, count - 1, &joined[0]));
    return bind_call(b, array_to_string, 0, plain_type(TYPE_STRING), joined, 2, out);
}

/* The next run of letters and digits from `*at` on, which is empty at the end. */
static slice next_token(call *c, slice text, size_t *at) {
    size_t start = *at, end = *at;
    while (*at < text.size && !eval_stops(c->run, 1)) {
        if (is_letter_or_digit(next_code_point(text, at)))
            end = *at;
        else if (end > start)
            break;
        else
            start = end = *at;
    }
    return part_of(text, start, end);
}

/* Whether each token of the second text is a token of the first. */
static upw_status contains_tokens(call *c) {
    size_t in_query = 0;
    c->result->exact = true;
    for (slice wanted;
         c->result->exact && (wanted = next_token(c, c->args[1].text, &in_query)).size;) {
        size_t at = 0;
        slice token;
        do token = next_token(c, c->args[0].text, &at);
        while (token.size && !slice_equal(token, wanted));
        c->result->exact = token.size != 0;
    }
    return UPW_OK;
}

const sql_function split_functions[] = {
    {"split_part", "tti", TYPE_STRING, split_part},
    {"substr_index", "tti", TYPE_STRING, substring_index},
    {"substring_index", "tti", TYPE_STRING, substring_index},
    {"find_in_set", "tt", TYPE_INT64, find_in_set},
    {"contains_tokens", "tt", TYPE_BOOL, contains_tokens},
    {"string_to_array", "tt|t", .row = string_to_array, .bind = bind_split},
    {"string_to_list", "tt|t", .row = string_to_array, .bind = bind_split},
    {"array_to_string", "lt|t", TYPE_STRING, array_to_string},
    {"array_join", "lt|t", TYPE_STRING, array_to_string},
    {"concat_ws", "ta*", .bind = bind_concat_ws},
    {0},
};
