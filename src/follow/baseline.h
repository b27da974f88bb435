/* What the base table held for the fresh rows' keys at one version.
 *
 * Say that we upsert a key and close. LanceDB updates that key, compacts, and removes its old
 * versions. Nothing of Lance's is then left to tell its update from its compaction. So a writer
 * that leaves fresh rows behind also leaves a hash of each base row that they replace. A key whose
 * base row has another hash later was written by someone else.
 *
 * It is stored as one sidecar (segment/sidecar.h) of u64 words:
 *
 *   the version; the counts of columns, generations and states
 *   for each column: its field id, a hash of its type
 *   for each generation: the shard's id, and the six numbers of baseline_generation;
 *                        its deleted rows as a bitmap
 *   for each state, in rising order: a hash of the key, and a hash of a row or one of two marks */
#ifndef UPW_FOLLOW_BASELINE_H
#define UPW_FOLLOW_BASELINE_H

#include "follow/follower.h"

#define BASELINE_PATH "_upwell/baseline"

/* The first rows of one generation, which the baseline speaks for. */
typedef struct baseline_generation {
    lance_uuid shard;
    uint64_t number, rows;
    uint64_t known_rows; /* Those, and any later ones that had replaced some of them. */
    uint64_t author;     /* Of the shard's last entry. */
    uint64_t keys_hash;  /* Of the known rows. 0 for an SSTable without a bitmap. */
    uint64_t word_count;
    const uint64_t *deleted;
} baseline_generation;

/* Zeroed is an empty one, of version 0. */
typedef struct baseline {
    buffer *words;
    uint64_t version;
    const uint64_t *columns, *states;
    size_t column_count, state_count;
    VEC(baseline_generation) generations;
} baseline;

/* With `only_logged` it does not speak for rows whose writes have yet to reach the log. */
STATUS baseline_make(const snapshot *s, bool only_logged, baseline *out, upw_error *err);

/* For a writer: stores the baseline of its fresh rows, unless that is stored already. With
 * `leaving` it is about to leave them behind. Otherwise the baseline is stored only if the table is
 * shared with other tools, and they have committed or the writes have paused. */
STATUS baseline_store_if_due(follower *f, bool leaving, upw_error *err);
/* One that is missing or damaged loads as empty. */
STATUS baseline_load(store *st, baseline *out, upw_error *err);
/* UPW_CORRUPT unless the words are a baseline. Takes its own reference. */
STATUS baseline_parse(buffer *words, baseline *out, upw_error *err);
void baseline_free(baseline *b);

/* NULL if it speaks for none of that generation's rows. */
const baseline_generation *baseline_find(const baseline *b, lance_uuid shard, uint64_t generation);
/* The view's rows may not be those that had the same numbers when the baseline was made. A crash
 * may have lost the last ones, and a replay has a no-wait write twice if it was logged twice (rule
 * W2). If they differ, this makes the baseline speak for none of them. */
STATUS baseline_match_rows(baseline *b, const shard_view *sv, const view *v, const catalog *c,
                           upw_error *err);
/* Whether the table still has its columns. If not, only a key that came or went can be told. */
bool baseline_knows_values(const baseline *b, const catalog *c);
/* Sets `changed` for each key whose rows in the base table of `s` the baseline does not expect. */
STATUS baseline_compare(const baseline *b, const snapshot *s, const keys *k, bool *changed,
                        upw_error *err);

#endif
