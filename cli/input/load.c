#include "input/load.h"

#include <inttypes.h>
#include <stdio.h>

#include "terminal.h"

/* A file whose checked rows take more memory than this is read a second time instead. */
static size_t most_kept_bytes(void) {
    const char *setting = getenv("UPWELL_CHECK_BYTES");
    return setting ? strtoull(setting, NULL, 10) : 256 << 20;
}

static upw_status write_batch(const load *l, const input_batch *p, bool check_only,
                              upw_write_result *result, upw_error *err) {
    upw_write_options options = l->write;
    options.check_only |= check_only;
    if (l->creation)
        return (options.check_only ? upw_creation_check : upw_creation_add)(l->creation, p->rows,
                                                                            p->deletes, err);
    if (p->deletes) return upw_apply(l->table, p->rows, p->deletes, &options, result, err);
    switch (l->action) {
    case LOAD_APPEND: return upw_add(l->table, p->rows, &options, result, err);
    case LOAD_MERGE: return upw_merge_insert(l->table, p->rows, &l->merge, &options, result, err);
    case LOAD_DELETE: return upw_delete_keys(l->table, p->rows, &options, result, err);
    default: return upw_upsert(l->table, p->rows, &options, result, err);
    }
}

static upw_status write_counting(load *l, const feed *f, const input_batch *p, bool check_only,
                                 upw_error *err) {
    upw_write_result result = {.struct_size = sizeof result};
    uint64_t live = 0;
    if (l->action == LOAD_DELETE && !check_only && shows_summaries())
        TRY(count_live_keys(l->table, feed_schema(f), p->rows, &live, err));
    TRY(write_batch(l, p, check_only, &result, err));
    if (check_only) return UPW_OK;
    l->rows += upw_batch_rows(p->rows);
    l->inserted += result.inserted;
    l->updated += result.updated;
    l->deleted += live;
    return UPW_OK;
}

/* The table may have been altered since the batch was parsed. */
static upw_status write_or_refit(load *l, feed *f, input_batch *p, bool check_only,
                                 upw_error *err) {
    for (;;) {
        upw_status rc = write_counting(l, f, p, check_only, err);
        upw_error ignored;
        bool changed;
        if (rc != UPW_INVALID || feed_refit(f, p, &changed, &ignored) != UPW_OK || !changed)
            return rc;
    }
}

static upw_status check_rows(const load *l, const input_batch *p, size_t start, size_t count,
                             upw_error *err) {
    input_batch *part;
    TRY(input_batch_slice(p, start, count, NULL, 0, &part, err));
    upw_status rc = write_batch(l, part, true, NULL, err);
    input_batch_free(part);
    return rc;
}

/* The library numbers the rows of a batch, which mean nothing in a file. */
static void drop_row_number(upw_error *err) {
    static const char *const forms[] = {", row 0", "row 0: ", " in row 0", " at row 0"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        char *found = strstr(err->message, forms[i]);
        if (!found) continue;
        const char *rest = found + strlen(forms[i]);
        memmove(found, rest, strlen(rest) + 1);
        return;
    }
}

/* Finds by halving the rows that the table refuses. It fails at the first, unless bad rows are to
 * be skipped; then it marks them. */
static upw_status find_bad_rows(const load *l, feed *f, const input_batch *p, size_t start,
                                size_t count, bool *bad, upw_error *err) {
    upw_status rc = check_rows(l, p, start, count, err);
    if (rc != UPW_INVALID) return rc;
    if (count > 1) {
        TRY(find_bad_rows(l, f, p, start, count / 2, bad, err));
        return find_bad_rows(l, f, p, start + count / 2, count - count / 2, bad, err);
    }
    drop_row_number(err);
    feed_locate(f, p->lines[start], err);
    if (!l->input->skip_bad_rows) return rc;
    feed_skip(f, err);
    bad[start] = true;
    return UPW_OK;
}

static upw_status cut_good_rows(const input_batch *p, const bool *bad, batch_queue *out,
                                upw_error *err) {
    size_t rows = upw_batch_rows(p->rows);
    for (size_t start = 0, end; start < rows; start = end + 1) {
        for (end = start; end < rows && !bad[end];) end++;
        if (end == start) continue;
        input_batch *good;
        TRY(input_batch_slice(p, start, end - start, NULL, 0, &good, err));
        batch_queue_push(out, good);
    }
    return UPW_OK;
}

/* For a batch that was refused, as `err` says: names the line, or gives what can be saved. */
static upw_status isolate_bad_rows(const load *l, feed *f, const input_batch *p, batch_queue *out,
                                   upw_error *err) {
    upw_error refusal = *err;
    size_t rows = upw_batch_rows(p->rows);
    bool *bad = allocate(rows, sizeof *bad);
    bool columns_fit = check_rows(l, p, 0, 0, err) == UPW_OK;
    upw_status rc = columns_fit ? find_bad_rows(l, f, p, 0, rows, bad, err) : UPW_OK;
    if (rc == UPW_OK && memchr(bad, true, rows)) {
        rc = cut_good_rows(p, bad, out, err);
    } else if (rc == UPW_OK) {
        rc = INVALID(err, "%s: %s", feed_name(f), refusal.message);
    }
    free(bad);
    return rc;
}

static upw_status acknowledge(load *l, upw_error *err) {
    char line[32];
    snprintf(line, sizeof line, "%" PRIu64 "\n", l->rows);
    upw_status rc = write_output(span_of(line), err);
    if (rc != UPW_CANCELLED) return rc;
    l->ack = false; /* No one listens any more, but the rows are still wanted. */
    return UPW_OK;
}

static upw_status commit(load *l, feed *f, input_batch *p, upw_error *err) {
    TRY(check_interrupt(err));
    TRY(write_or_refit(l, f, p, false, err));
    if (l->keyed) repeats_add(&l->repeats, l->keyed, p->rows, p->lines);
    return l->ack ? acknowledge(l, err) : UPW_OK;
}

static upw_status commit_queue(load *l, feed *f, batch_queue *queue, upw_error *err) {
    uint64_t total = 0, first = l->rows;
    for (const input_batch *p = queue->first; p; p = p->next) total += upw_batch_rows(p->rows);
    upw_status rc = UPW_OK;
    for (input_batch *p; rc == UPW_OK && (p = batch_queue_pop(queue));) {
        rc = commit(l, f, p, err);
        input_batch_free(p);
        progress_update(l->rows - first, total);
    }
    return rc;
}

static upw_status commit_good_rows(load *l, feed *f, input_batch *p, upw_error *err) {
    upw_status rc = commit(l, f, p, err);
    if (rc != UPW_INVALID) return rc;
    batch_queue good = {0};
    rc = isolate_bad_rows(l, f, p, &good, err);
    for (input_batch *part = good.first; part && rc == UPW_OK; part = part->next)
        rc = commit(l, f, part, err);
    batch_queue_free(&good);
    return rc;
}

upw_status load_as_read(load *l, feed *f, upw_error *err) {
    progress_start("Loading", feed_is_streamed(f) ? PROGRESS_ROWS : PROGRESS_BYTES);
    upw_status rc;
    for (input_batch *p; (rc = feed_next(f, &p, err)) == UPW_OK && p;) {
        rc = commit_good_rows(l, f, p, err);
        input_batch_free(p);
        if (rc != UPW_OK) break;
        feed_show_progress(f, l->rows);
    }
    progress_end();
    return rc;
}

/* Keeps the rows in `kept` if they all fit there. */
static upw_status check_feed(load *l, feed *f, batch_queue *kept, bool *all_kept, upw_error *err) {
    size_t bytes = 0, max_bytes = most_kept_bytes();
    progress_start("Checking", PROGRESS_BYTES);
    upw_status rc;
    for (input_batch *p; (rc = feed_next(f, &p, err)) == UPW_OK && p;) {
        enum { BATCH_OVERHEAD_BYTES = 2048 };
        bytes += upw_batch_bytes(p->rows) + upw_batch_rows(p->rows) * sizeof *p->lines +
                 BATCH_OVERHEAD_BYTES;
        rc = write_or_refit(l, f, p, true, err);
        if (rc == UPW_OK) {
            batch_queue_push(kept, p);
        } else {
            if (rc == UPW_INVALID) rc = isolate_bad_rows(l, f, p, kept, err);
            input_batch_free(p);
        }
        if (rc != UPW_OK) break;
        if (bytes > max_bytes) batch_queue_free(kept);
        feed_show_progress(f, 0);
    }
    progress_end();
    *all_kept = bytes <= max_bytes;
    return rc;
}

static upw_status load_checked(load *l, feed *f, upw_error *err) {
    batch_queue kept = {0};
    bool all_kept;
    upw_status rc = check_feed(l, f, &kept, &all_kept, err);
    if (feed_may_recover(f, rc)) {
        batch_queue_free(&kept);
        CHECK(feed_reconsider(f, err));
        rc = check_feed(l, f, &kept, &all_kept, err);
    }
    CHECK(rc);
    if (all_kept) {
        progress_start("Writing", PROGRESS_ROWS);
        rc = commit_queue(l, f, &kept, err);
        progress_end();
    } else {
        CHECK(feed_restart(f, err));
        rc = load_as_read(l, f, err);
    }
done:
    batch_queue_free(&kept);
    return rc;
}

/* A stream may run for ever, so it gets less. */
static repeats start_repeats(const feed *f) {
    return (repeats){.max_bytes = most_kept_bytes() / (feed_is_streamed(f) ? 16 : 2)};
}

static void warn_of_repeats(const load *l, const feed *f, uint64_t count, bool is_exact) {
    size_t shown = MIN(l->repeats.count, TOLD_REPEATS);
    buffer places = {0};
    if (shown) buffer_printf(&places, " (%s%s", feed_unit(f), count > 1 ? "s" : "");
    for (size_t i = 0; i < shown; i++)
        buffer_printf(&places, "%s %" PRIu64, i ? "," : "", l->repeats.first_lines[i]);
    if (shown) buffer_put(&places, shown < count ? ", ...)" : ")");
    bool first_wins = l->action == LOAD_MERGE && !l->merge.update_matched;
    warn("%s: %s%s %s the key of an earlier row%s; the %s row of each key wins", feed_name(f),
         is_exact ? "" : "at least ", counted(count, "row").text, count > 1 ? "repeat" : "repeats",
         buffer_text(&places), first_wins ? "first" : "last");
    buffer_free(&places);
}

void load_tell_repeats(const load *l, feed *f, const upw_schema *schema) {
    load again = {l->table,        l->input,
                  l->action,       {sizeof again.write, .check_only = true},
                  .keyed = schema, .repeats = start_repeats(f)};
    /* The rows are in the table, so a failure here costs only the line numbers. */
    upw_error ignored;
    upw_status rc = feed_restart(f, &ignored);
    for (input_batch *p; rc == UPW_OK && again.repeats.count < MIN(l->repeated, TOLD_REPEATS) &&
                         feed_next(f, &p, &ignored) == UPW_OK && p;) {
        rc = commit_good_rows(&again, f, p, &ignored);
        input_batch_free(p);
    }
    warn_of_repeats(&again, f, l->repeated, true);
    repeats_free(&again.repeats);
}

/* A change stream and --update-if are meant for rows that repeat a key. */
static bool watches_keys(const load *l) {
    return (l->action == LOAD_UPSERT || l->action == LOAD_MERGE) && !l->input->op_column &&
           !l->merge.update_if;
}

upw_status load_file(load *l, const char *path, const upw_schema *schema, upw_error *err) {
    bool streamed = strcmp(path, "-") == 0;
    feed *f;
    TRY(feed_open(path, l->input, schema, l->table, streamed, &f, err));
    l->keyed = watches_keys(l) && has_key(schema) ? feed_schema(f) : NULL;
    l->repeats = start_repeats(f);
    upw_status rc = streamed ? load_as_read(l, f, err) : load_checked(l, f, err);
    if (l->repeats.count) warn_of_repeats(l, f, l->repeats.count, !l->repeats.incomplete);
    l->repeated += l->repeats.count;
    l->may_repeat_more |= l->repeats.incomplete;
    l->skipped += feed_skipped(f);
    l->keyed = NULL;
    repeats_free(&l->repeats);
    feed_close(f);
    return rc;
}
