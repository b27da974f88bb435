/* A store that records reads, and later gives their answers again.
 *
 * Work that must be done in order can thus have its round trips made beforehand, in parallel. It
 * sees just what it would have seen had it run earlier: answers come in the order in which they
 * were recorded, and from the first call that differs the rest go to the store. One thread at a
 * time may use a tape, and only for store_get, store_exists and store_list. */
#ifndef UPW_STORE_TAPE_H
#define UPW_STORE_TAPE_H

#include "store/store.h"

/* It starts out recording. Free it with store_unref. */
STATUS tape_new(store *inner, store **out, upw_error *err);
/* Ends the recording, and answers from its start. */
void tape_play(store *s);
bool tape_is_spent(const store *s);

/* Puts on a spent tape a get of each path, up to the first that is missing, and plays it. They are
 * made at once, so the objects must be such that each exists before the next, and never changes. */
STATUS tape_load(store *s, const store_path *paths, size_t count, upw_error *err);
/* The size of the object that the latest get gave. */
size_t tape_last_size(const store *s);

#endif
