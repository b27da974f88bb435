/* Reads options by name into the structs of upwell.h.
 *
 * Each struct has a table with a row for each option: its names, its type and the member that it
 * sets. Python, TypeScript and the server hand their users' options over as they are, so a new
 * option needs just its member and its row. */
#ifndef UPW_OPTIONS_READER_H
#define UPW_OPTIONS_READER_H

#include "base/buffer.h"

typedef struct option_reader {
    struct options_block *blocks; /* The memory of the struct, and of all that it points to. */
    unsigned depth;
    size_t clause_count; /* Of the text query so far. */
    upw_error *err;
} option_reader;

/* An option as it was given, and the struct that it goes into. */
typedef struct given_option {
    option_reader *reader;
    const struct option *row;
    const char *name; /* In the caller's spelling. */
    const upw_value *value;
    void *target;
} given_option;

typedef STATUS option_read(const given_option *o);

typedef struct option {
    /* Spellings that `|` separates. Case and underscores do not count, so camel case works too. */
    const char *names;
    option_read *read;
    size_t offset, size; /* Of the member. */
    size_t count_offset; /* Of the member that counts its items, or says that it is set. */
    const char *words;   /* The values that it takes, which `|` separates. */
    bool null_matters;   /* To LanceDB, null asks for something other than the default. */
} option;

typedef struct option_table {
    const char *type;
    const option *rows; /* At most 64, and then a zeroed one. */
    size_t size;        /* Of the target, which may have scratch members after the public struct. */
    const void *defaults;
    upw_status (*finish)(option_reader *r, void *target); /* Checks that span options. Optional. */
} option_table;

/* The rows. Each table defines TARGET as the type that it fills. */
#define MEMBER(member) offsetof(TARGET, member), sizeof((TARGET *)0)->member
#define FLAG(names, member)                                                                        \
    { names, read_flag, MEMBER(member) }
#define OPPOSITE(names, member)                                                                    \
    { names, read_opposite, MEMBER(member) }
#define NUMBER(names, member)                                                                      \
    { names, read_number, MEMBER(member) }
#define TEXT(names, member)                                                                        \
    { names, read_text, MEMBER(member) }
/* The words stand for an enum's values from 0. An empty word skips one. */
#define CHOICE(names, member, words)                                                               \
    { names, read_choice, MEMBER(member), 0, words }
/* `other` counts the items, or is a flag that the member is set. */
#define PAIR(names, read, member, other)                                                           \
    { names, read, MEMBER(member), offsetof(TARGET, other) }
#define READ_BY(names, read, member)                                                               \
    { names, read, MEMBER(member) }
/* It tunes a structure that Upwell does not have, and so cannot change an answer. */
#define IGNORED(names)                                                                             \
    { names }
/* Upwell lacks it. It may be null, or one of the words, which ask for what Upwell does anyway. */
#define ONLY(names, allowed)                                                                       \
    { names, read_only_words, .words = (allowed) }

option_read read_flag, read_opposite, read_number, read_text, read_choice, read_only_words;
/* For a PAIR with a flag. */
option_read read_optional_number, read_optional_real;
/* For a PAIR with a count: a list of texts or just one, a map of texts, and parameters. */
option_read read_texts, read_settings, read_values;

static inline void *option_member(const given_option *o) {
    return (char *)o->target + o->row->offset;
}

static inline size_t *option_count(const given_option *o) {
    return (size_t *)((char *)o->target + o->row->count_offset);
}

/* The same option, with one of its items as its value. */
static inline given_option option_item(const given_option *o, size_t index) {
    given_option item = *o;
    item.value = &o->value->as.list.items[index];
    return item;
}

/* These convert the value, and set no member. Flags and whole numbers may be given as text, since a
 * URL has nothing else. */
STATUS option_flag(const given_option *o, bool *out);
STATUS option_number(const given_option *o, uint64_t most, uint64_t *out);
STATUS option_real(const given_option *o, double *out);
STATUS option_float(const given_option *o, float *out);
STATUS option_text(const given_option *o, const char **out);
STATUS option_list(const given_option *o, size_t *count);

/* Fails with "'NAME' must be WHAT". */
#define OPTION_MUST_BE(o, what)                                                                    \
    FAIL((o)->reader->err, UPW_INVALID, "'%s' must be %s", (o)->name, what)
#define OPTION_MISSING(r, name) FAIL((r)->err, UPW_INVALID, "'%s' is missing", name)
/* The place of a word among those that `|` separates, or -1. It compares as names are compared. */
int option_word_index(slice word, const char *words);

/* Zeroed memory that lasts as long as the struct. */
STATUS options_allocate(option_reader *r, size_t count, size_t size, void *pointer);
#define OPTIONS_NEW(r, pointer, count) options_allocate(r, count, sizeof *(pointer), &(pointer))

/* Reads an option whose value is a map of further options. */
STATUS option_read_map(const given_option *o, const option *rows, void *target);
/* The same into a new struct of the table's, with its defaults and its checks. */
STATUS option_read_struct(const given_option *o, const option_table *table, void *pointer);

/* Free `*out` with options_free. */
STATUS options_by_name(const option_table *table, const upw_value *given, void **out,
                       upw_error *err);
void options_free(void *options);

#endif
