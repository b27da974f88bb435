/* Parsed rows on their way to a table. */
#ifndef UPW_CLI_BATCHES_H
#define UPW_CLI_BATCHES_H

#include "input/schema_history.h"

/* The rows of one commit. */
typedef struct input_batch {
    upw_batch *rows;
    bool *deletes;   /* For a change stream; otherwise NULL. */
    uint64_t *lines; /* Where each row was. For Arrow, its number from 1. */
    struct input_batch *next;
} input_batch;

/* Zeroed is empty. */
typedef struct batch_queue {
    input_batch *first, *last;
} batch_queue;

/* A batch of these rows of another, and if `columns` is not NULL of just those. */
STATUS input_batch_slice(const input_batch *from, size_t start, size_t rows, const size_t *columns,
                         size_t count, input_batch **out, upw_error *err);
void input_batch_free(input_batch *p);

/* These take a name for each column. */
STATUS schema_rename(const upw_schema *schema, const char *const *names, upw_schema **out,
                     upw_error *err);
STATUS input_batch_rename(input_batch *p, const char *const *names, upw_error *err);
/* Gives the columns their names in the newest schema, and leaves out those that were dropped. */
STATUS input_batch_fit(input_batch *p, const schema_history *h, bool drop_unknown, bool *changed,
                       upw_error *err);

void batch_queue_push(batch_queue *queue, input_batch *p);
/* NULL if there is none. */
input_batch *batch_queue_pop(batch_queue *queue);
void batch_queue_free(batch_queue *queue);

#endif
