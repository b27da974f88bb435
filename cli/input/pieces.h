/* Parsed rows on their way to a table. */
#ifndef UPW_CLI_PIECES_H
#define UPW_CLI_PIECES_H

#include "input/history.h"

/* The rows of one commit. */
typedef struct piece {
    upw_batch *rows;
    bool *deletes;   /* For a change stream; otherwise NULL. */
    uint64_t *lines; /* Where each row was. For Arrow, its number from 1. */
    struct piece *next;
} piece;

/* Zeroed is empty. */
typedef struct piece_queue {
    piece *first, *last;
} piece_queue;

/* A piece of these rows of another, and if `columns` is not NULL of just those. */
STATUS piece_cut(const piece *from, size_t start, size_t rows, const size_t *columns, size_t count,
                 piece **out, upw_error *err);
void piece_free(piece *p);

/* These take a name for each column. */
STATUS schema_rename(const upw_schema *schema, const char *const *names, upw_schema **out,
                     upw_error *err);
STATUS piece_rename(piece *p, const char *const *names, upw_error *err);
/* Gives the columns their names in the newest schema, and leaves out those that were dropped. */
STATUS piece_fit(piece *p, const schema_history *h, bool drop_unknown, bool *changed,
                 upw_error *err);

void pieces_add(piece_queue *queue, piece *p);
/* NULL if there is none. */
piece *pieces_take(piece_queue *queue);
void pieces_free(piece_queue *queue);

#endif
