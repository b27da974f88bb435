/* Damaging a table of pairs (pairs.h), and repairing it. */
#ifndef UPW_TESTS_WRECK_H
#define UPW_TESTS_WRECK_H

#include <jansson.h>

#include "repair/repair.h"
#include "support/pairs.h"

enum { MAX_IDS = 2048, NO_VALUE = -1 };

typedef struct contents {
    int64_t of[MAX_IDS]; /* By id. */
} contents;

void put_range(upw_table *t, int64_t first, int64_t count, int64_t v);
void read_contents(upw_table *t, contents *out);

typedef VEC(store_path) path_list;
/* Appends every file beneath the directory. Free `out->at`. */
void list_files(store *st, const char *directory, path_list *out);
/* The nth file, from 0, whose path has both texts. */
store_path find_file(sim_disk *disk, const char *some, const char *more, size_t n);

typedef enum { HARM_FLIP, HARM_SMEAR, HARM_TRUNCATE, HARM_REMOVE, HARMS } harm;
/* At that offset, modulo the file's size, or back from its end. A smear inverts two bytes. */
void harm_file(sim_disk *disk, const char *path, harm how, int64_t offset);

/* How many faults a fresh opening of the disk finds. */
size_t count_damage(sim_disk *disk);
/* `*out` is set on success. */
upw_status try_repair(sim_disk *disk, store *opening, repair_request request, json_t **out);
/* Repairs the table, checks all that holds of every repair, and gives the report. */
json_t *expect_repair(sim_disk *disk);

static inline bool json_flag(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

#endif
