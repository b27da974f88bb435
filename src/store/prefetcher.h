/* A store that makes reads ahead of time, and later replays their answers.
 *
 * Say that a reader must catch up with 64 shards on S3, one after another. Each takes a few round
 * trips. So it first runs the reads of each shard on a prefetcher of its own, all in parallel, and
 * then does the real work in order, against the recorded answers.
 *
 * The work sees just what it would have seen had it run earlier. Answers come in the order in which
 * they were recorded, and from the first read that differs the rest go to the inner store. One
 * thread at a time may use a prefetcher, and only for store_get, store_exists and store_list. */
#ifndef UPW_STORE_PREFETCHER_H
#define UPW_STORE_PREFETCHER_H

#include "store/store.h"

/* It starts out recording. Free it with store_unref. */
STATUS prefetcher_new(store *inner, store **out, upw_error *err);
/* Ends the recording, and answers from its start. */
void prefetcher_replay(store *s);
bool prefetcher_is_drained(const store *s);

/* Records a get that the caller has made already. Takes its own reference. */
STATUS prefetcher_record(store *s, const char *path, buffer *content, upw_error *err);
/* Gets each path, and records the answers up to the first missing object. Says whether there was
 * one. Up to `threads` gets run at once, so the objects must be such that each exists before the
 * next, and never changes. */
STATUS prefetcher_record_run(store *s, const store_path *paths, size_t count, unsigned threads,
                             bool *ended, upw_error *err);
/* The same once all answers are used. It starts to replay the new ones. */
STATUS prefetcher_load(store *s, const store_path *paths, size_t count, upw_error *err);
/* The size of the object that the latest get gave. */
size_t prefetcher_last_size(const store *s);

#endif
