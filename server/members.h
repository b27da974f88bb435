/* Reads the members of a JSON object. The first mistake is kept and later calls give defaults, so a
 * caller takes what it needs and then checks once, with members_end.
 *
 * Null counts as absent in a member that is taken. Text is accepted for a number or a flag, as a
 * URL has nothing else. What the calls return lasts as long as the object and the scratch list. */
#ifndef UPW_SERVER_MEMBERS_H
#define UPW_SERVER_MEMBERS_H

#include <jansson.h>

#include "support.h"

/* Memory that is freed together. Zeroed is empty. */
typedef struct scratch {
    struct scratch_block {
        void *memory;
        void (*release)(void *);
    } * blocks;
    size_t count, capacity;
} scratch;

/* Zeroed. */
void *scratch_allocate(scratch *s, size_t count, size_t size);
void scratch_free(scratch *s);

enum { MAX_MEMBERS = 32 };

typedef struct members {
    json_t *object;
    scratch *scratch;
    upw_error *err;
    upw_status rc;
    const char *taken[MAX_MEMBERS]; /* Names, or lists of them that `|` separates. */
    size_t taken_count;
    bool all_taken;
} members;

/* For an object within another. `what` names it in the error if it is none. */
members members_within(const members *outer, json_t *value, const char *what);
/* Fails on any mistake so far, or on a member that was not taken, whatever its value. To a newer
 * client even false or null may ask for something: `use_rte` false does, and `fuzziness` null. */
STATUS members_end(members *m);
PRINTF(3, 4) void members_fail(members *m, upw_status code, const char *format, ...);

/* Each gives NULL, 0 or `otherwise` for a member that is absent. */
json_t *take_value(members *m, const char *name);
json_t *take_list(members *m, const char *name);
const char *take_text(members *m, const char *name);
bool take_flag_or(members *m, const char *name, bool otherwise);
uint64_t take_number(members *m, const char *name, uint64_t most);
/* The place among lower-case words that `|` separates, or -1. */
int take_choice(members *m, const char *name, const char *words);
/* A list of texts, or just one. */
const char *const *take_texts(members *m, const char *name, size_t *count);

/* Has the library make one of its option structs, of the members that `names` lists. If that is
 * NULL, it takes all that remain. */
STATUS take_options(members *m, const char *type, const char *names, void *pointer);
#define TAKE_OPTIONS(m, type, names, pointer)                                                      \
    take_options(m, #type, names, (__typeof__(type) **){pointer})

static inline bool take_flag(members *m, const char *name) {
    return take_flag_or(m, name, false);
}

/* Of an option's name in LanceDB 0.40 and its current one, the one to take. Both is an error. */
const char *renamed_member(members *m, const char *old);
/* An error if it is absent. */
const char *need_text(members *m, const char *name);
/* An error if it is absent or empty. */
json_t *need_list(members *m, const char *name);
bool has_member(const members *m, const char *name);
/* For an option that clients always send, and Upwell lacks: it may only be false or null. */
void refuse_if_set(members *m, const char *name);
/* Counts members as taken, without reading them. `|` separates the names. */
void ignore_members(members *m, const char *names);

#endif
