/* The table of the long runs. A row's id and revision determine the rest of it, so any answer can
 * be checked without a copy of the table. */
#ifndef UPW_SOAK_ARTICLES_H
#define UPW_SOAK_ARTICLES_H

#include "support/check.h"

enum { PRICES = 1000, HITS = 10, MAX_DIMENSION = 1024 };

typedef struct articles {
    size_t dimension, words; /* Of each row. */
    size_t count;
    _Atomic uint32_t *revisions; /* By id: the latest that was acknowledged, or 0. */
    upw_schema *schema;
} articles;

/* Sets `count` to as many rows as hold at least `size` bytes. */
void articles_init(articles *a, size_t dimension, size_t words, uint64_t size);
void articles_free(articles *a);
/* In place of any table at that path. */
upw_table *articles_create(const articles *a, const char *path, const upw_open_options *options);
void articles_index(upw_table *t, upw_index_type type);

/* Upserts the next revision of `count` rows, from `first` on and wrapping around, `step` apart.
 * Gives their bytes. One thread at a time. */
uint64_t articles_write(articles *a, upw_table *t, uint64_t first, uint64_t step, size_t count);

typedef enum { BY_KEY, BY_VECTOR, BY_WORDS, BY_PRICE, QUESTIONS } question;
extern const char *const question_names[QUESTIONS];

typedef struct latency {
    double elapsed, on_cpu; /* Seconds; the second are the calling thread's. */
} latency;

/* Runs a random query, and checks that its rows are whole, distinct and as many as they should be.
 * A lookup must also give the last acknowledged revision, or a later one. */
latency articles_ask(const articles *a, upw_table *t, question q, uint64_t *seed);
/* The share of an exact vector search's hits that the index finds. */
double articles_recall(const articles *a, upw_table *t, size_t queries);
/* With no write under way: sorts the whole table by id, and checks each row's revision. */
void articles_check_all(const articles *a, upw_table *t);

#endif
