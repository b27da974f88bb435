/* A file of rows in any format, as a series of batches.
 *
 * Types and conventions are first taken from the rows at the start, so that most files are read
 * once. If a later row then fails, feed_reconsider surveys the whole file and starts again. */
#ifndef UPW_CLI_FEED_H
#define UPW_CLI_FEED_H

#include "input/batches.h"
#include "input/options.h"

typedef struct feed feed;

/* A NULL `schema` is inferred. If `table` is not NULL, the feed follows changes to its columns. A
 * `streamed` feed cannot start again. Messages name the file. */
STATUS feed_open(const char *path, const input_options *options, const upw_schema *schema,
                 upw_table *table, bool streamed, feed **out, upw_error *err);
void feed_close(feed *f);

const upw_schema *feed_schema(const feed *f);
/* `*out` is NULL at the end. */
STATUS feed_next(feed *f, input_batch **out, upw_error *err);
/* For a batch that the table refused: catches up with columns that were renamed or dropped. */
STATUS feed_refit(feed *f, input_batch *p, bool *changed, upw_error *err);
/* Whether a failure, of the feed or of a table made for it, may be down to a wrong guess. */
bool feed_may_recover(const feed *f, upw_status failure);
STATUS feed_reconsider(feed *f, upw_error *err);
/* Starts again on the same terms. Skipped rows are not reported twice. */
STATUS feed_restart(feed *f, upw_error *err);

/* What a batch's `lines` count: "line" or "row". */
const char *feed_unit(const feed *f);
/* Puts the file and a row's line before a message. */
void feed_locate(const feed *f, uint64_t line, upw_error *err);
/* Reports and counts a bad row that is left out. */
void feed_skip(feed *f, const upw_error *why);
uint64_t feed_skipped(const feed *f);
/* Tells of what was guessed, once the whole file has borne it out. */
void feed_tell_guesses(const feed *f);
const char *feed_name(const feed *f);
/* Says whether the file is large, and if so makes its batches larger. It must come before reading.
 */
bool feed_go_bulk(feed *f);
bool feed_is_streamed(const feed *f);
/* Moves the progress bar: by bytes for a file, and by `rows` for a pipe. */
void feed_show_progress(const feed *f, uint64_t rows);

#endif
