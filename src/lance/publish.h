/* What table manifests and shard manifests share: a checksum, publication as the next of a series,
 * and a hint at the latest.
 *
 * The *seal* marks a manifest as Upwell's, and carries its checksum. It is a protobuf field that
 * Lance skips, and drops when it writes the next version. It is the first field of its message, so
 * cutting the file short cannot remove it:
 *
 *   field 30000, 23 bytes: "upwell", u8 marks, u64 nonce, u64 hash of the rest of the file
 *
 * Say that the reply to a put is lost, and we read the file back to learn who won. A rival may have
 * made the same change, with the same bytes. The random nonce tells our file from that one. */
#ifndef UPW_LANCE_PUBLISH_H
#define UPW_LANCE_PUBLISH_H

#include "store/store.h"

enum { SEAL_BYTES = 27 };
enum { SEAL_PRESENT = 1, SEAL_SYNCED = 2 };

/* Appends a seal, whose hash seal_finish fills in once the file is complete. */
STATUS seal_begin(bytes *file, env *e, bool synced, upw_error *err);
void seal_finish(bytes *file, size_t position);
/* If `message`, which lies in `file`, starts with a seal: verifies it and takes it off. Gives the
 * SEAL_ marks, or 0 without a seal. */
STATUS seal_open(slice file, slice *message, unsigned *marks, upw_error *err);

/* Puts a sealed file if its name is free, and reads it back when the reply leaves a doubt.
 * UPW_CONFLICT if the name is another's. */
STATUS publish_sealed(store *st, const char *path, slice file, bool sync, upw_error *err);

/* A hint is {"version":N}. One that is missing or damaged reads as 0. */
STATUS hint_read(store *st, const char *path, uint64_t *version, upw_error *err);
/* With the flags of store_put. */
STATUS hint_put(store *st, const char *path, uint64_t version, unsigned flags, upw_error *err);
/* Readers cope with a stale hint, so a failure is ignored. */
void hint_write(store *st, const char *path, uint64_t version);

/* Reads the digits that `text` starts with. Returns how many: 0 if none, or on overflow. */
size_t read_decimal(slice text, uint64_t *value);
/* Whether the whole text is such a number. False for NULL. */
bool is_decimal(const char *text, uint64_t *value);
/* Sorts the numbers, drops repeats, and returns how many are left. */
size_t sort_distinct(uint64_t *numbers, size_t count);

#endif
