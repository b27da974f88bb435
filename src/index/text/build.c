/* Builds a part from a column. Each thread inverts a share of the rows, into several pieces if they
 * are too many to hold at once, and the pieces are merged. */
#include "index/text/inverter.h"
#include "index/text/writer.h"

enum {
    LEAST_SHARE_ROWS = 4096,
    READ_ROWS = 1024,
    PIECE_TOKENS = 8 << 20 /* Inverting takes 12 bytes for each. */
};

typedef struct share {
    VEC(text_part *) pieces;
} share;

typedef struct build {
    const text_options *options;
    column *values;
    size_t start, count;
    const build_control *control;
    share *shares;
    size_t share_count;
} build;

bool text_can_index(const field *f) {
    bool list = f->type == TYPE_LIST || f->type == TYPE_LARGE_LIST;
    return type_is_string(list ? f->children[0].type : f->type);
}

/* Indexes rows from `*at`, up to `end` or until the piece is full. */
static upw_status build_piece(const build *b, size_t *at, size_t end, text_part **out,
                              upw_error *err) {
    text_inverter inverter;
    array *rows = NULL;
    upw_status rc;
    CHECK(inverter_init(&inverter, b->options, end - *at, err));
    while (*at < end && inverter.tokens.count < PIECE_TOKENS) {
        array_unref(rows);
        rows = NULL;
        CHECK(column_read(b->values, *at, MIN(end - *at, READ_ROWS), &rows, err));
        size_t added = 0;
        for (; added < rows->length && inverter.tokens.count < PIECE_TOKENS; added++)
            CHECK(inverter_add_row(&inverter, rows, added, err));
        *at += added;
        CHECK(part_report_progress(b->control, added, err));
    }
    CHECK(inverter_finish(&inverter, out, err));
done:
    array_unref(rows);
    inverter_free(&inverter);
    return rc;
}

static upw_status build_share(void *context, size_t index, unsigned worker, upw_error *err) {
    const build *b = context;
    share *s = &b->shares[index];
    size_t at = b->start + b->count * index / b->share_count;
    size_t end = b->start + b->count * (index + 1) / b->share_count;
    (void)worker;
    do {
        TRY(VEC_RESERVE(s->pieces, 1, err));
        TRY(build_piece(b, &at, end, &s->pieces.at[s->pieces.count], err));
        s->pieces.count++;
    } while (at < end);
    return UPW_OK;
}

static upw_status join_pieces(const build *b, text_part **out, upw_error *err) {
    VEC(text_merge_input) inputs = {0};
    upw_status rc;
    for (const share *s = b->shares; s < b->shares + b->share_count; s++)
        for (size_t i = 0; i < s->pieces.count; i++)
            CHECK(VEC_PUSH(inputs, (text_merge_input){s->pieces.at[i]}, err));
    CHECK(text_part_merge(inputs.at, inputs.count, b->control, out, err));
done:
    mem_free(inputs.at);
    return rc;
}

upw_status text_part_build(const text_options *options, column *values, size_t start, size_t count,
                           const build_control *control, text_part **out, upw_error *err) {
    if (!text_can_index(values->field))
        return FAIL(err, UPW_INVALID,
                    "column '%s' is %s, but text search needs strings or lists of strings",
                    values->field->name, field_type_name(values->field).text);
    TRY(part_check_rows(count, err));
    size_t threads = MIN(control ? control->threads : 1, count / LEAST_SHARE_ROWS);
    build b = {options, values, start, count, control, .share_count = MAX(threads, 1)};
    TRY(NEW(b.shares, b.share_count, err));
    upw_status rc = parallel_for((unsigned)b.share_count, b.share_count, build_share, &b, err);
    if (rc == UPW_OK) rc = join_pieces(&b, out, err);
    for (share *s = b.shares; s < b.shares + b.share_count; s++) {
        for (size_t i = 0; i < s->pieces.count; i++) text_part_unref(s->pieces.at[i]);
        mem_free(s->pieces.at);
    }
    mem_free(b.shares);
    return rc;
}
