/* Builds a part from a column. Each thread inverts a range of the rows, into several small parts if
 * they are too many to hold at once, and all those are then merged into one. */
#include "base/parallel.h"
#include "index/text/inverter.h"
#include "index/text/writer.h"

enum {
    MIN_TASK_ROWS = 4096,
    READ_ROWS = 1024,
    PART_TOKENS = 8 << 20 /* Inverting takes 12 bytes for each. */
};

typedef struct build_task {
    VEC(text_part *) parts;
} build_task;

typedef struct text_build {
    const text_options *options;
    column *values;
    size_t start, count;
    const build_control *control;
    build_task *tasks;
    size_t task_count;
} text_build;

bool text_can_index(const field *f) {
    bool list = f->type == TYPE_LIST || f->type == TYPE_LARGE_LIST;
    return type_is_string(list ? f->children[0].type : f->type);
}

/* Indexes rows from `*at`, up to `end` or until the part has PART_TOKENS. */
static upw_status build_part(const text_build *b, size_t *at, size_t end, text_part **out,
                             upw_error *err) {
    text_inverter inverter;
    array *rows = NULL;
    upw_status rc;
    CHECK(inverter_init(&inverter, b->options, end - *at, err));
    while (*at < end && inverter.tokens.count < PART_TOKENS) {
        array_unref(rows);
        rows = NULL;
        CHECK(column_read(b->values, *at, MIN(end - *at, READ_ROWS), &rows, err));
        size_t added = 0;
        for (; added < rows->length && inverter.tokens.count < PART_TOKENS; added++)
            CHECK(inverter_add_row(&inverter, rows, added, err));
        *at += added;
        CHECK(text_part_report_progress(b->control, added, err));
    }
    CHECK(inverter_finish(&inverter, out, err));
done:
    array_unref(rows);
    inverter_free(&inverter);
    return rc;
}

static upw_status run_task(void *context, size_t index, unsigned worker, upw_error *err) {
    const text_build *b = context;
    build_task *s = &b->tasks[index];
    size_t at = b->start + b->count * index / b->task_count;
    size_t end = b->start + b->count * (index + 1) / b->task_count;
    (void)worker;
    do {
        TRY(VEC_RESERVE(s->parts, 1, err));
        TRY(build_part(b, &at, end, &s->parts.at[s->parts.count], err));
        s->parts.count++;
    } while (at < end);
    return UPW_OK;
}

static upw_status join_parts(const text_build *b, text_part **out, upw_error *err) {
    VEC(text_merge_input) inputs = {0};
    upw_status rc;
    for (const build_task *s = b->tasks; s < b->tasks + b->task_count; s++)
        for (size_t i = 0; i < s->parts.count; i++)
            CHECK(VEC_PUSH(inputs, (text_merge_input){s->parts.at[i]}, err));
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
    TRY(text_part_check_rows(count, err));
    size_t threads = MIN(control ? control->threads : 1, count / MIN_TASK_ROWS);
    text_build b = {options, values, start, count, control, .task_count = MAX(threads, 1)};
    TRY(NEW(b.tasks, b.task_count, err));
    upw_status rc = parallel_for((unsigned)b.task_count, b.task_count, run_task, &b, err);
    if (rc == UPW_OK) rc = join_parts(&b, out, err);
    for (build_task *s = b.tasks; s < b.tasks + b.task_count; s++) {
        for (size_t i = 0; i < s->parts.count; i++) text_part_unref(s->parts.at[i]);
        mem_free(s->parts.at);
    }
    mem_free(b.tasks);
    return rc;
}
