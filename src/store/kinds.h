/* The kinds of store, and what their implementations share. */
#ifndef UPW_STORE_KINDS_H
#define UPW_STORE_KINDS_H

#include "store/settings.h"
#include "store/store.h"

/* Writes through named temporary files, as on a file system without O_TMPFILE. */
enum { LOCAL_NAMED_TEMPORARIES = 1 };

STATUS local_store_open(const char *directory, unsigned flags, env *e, store **out, upw_error *err);
/* An empty name gives a store that no other opening shares. */
STATUS memory_store_open(const char *name, env *e, store **out, upw_error *err);

/* `address` is what follows "s3://". */
STATUS s3_store_open(const char *address, const storage_settings *settings, env *e, store **out,
                     upw_error *err);

/* Fills in a zeroed store. store_unref frees `uri` and `mappings`, and then calls ops->destroy. */
STATUS store_init(store *s, const store_ops *ops, const char *uri, upw_error *err);
STATUS store_listing_add(store_listing *listing, slice name, store_entry details, upw_error *err);
STATUS store_fail_missing(const store *s, const char *path, upw_error *err);
STATUS store_fail_exists(const store *s, const char *path, upw_error *err);
STATUS store_fail_gone(const store *s, upw_error *err);

/* ops->begin for a store that can only put: the bytes gather in memory. */
STATUS store_begin_buffered(store *s, const char *path, upload **out, upw_error *err);
/* ops->map for a store that can only get. */
STATUS store_map_by_get(store *s, const char *path, blob **out, upw_error *err);
/* ops->copy for a store that has no better way. */
STATUS store_copy_by_put(store *s, const char *from, const char *to, unsigned flags,
                         upw_error *err);

#endif
