/* Screens: quick tests that spare a condition on text from looking at most rows.
 *
 * `body LIKE '%wa_er%level%'` can only be TRUE of a row that has "level" in it. A chunk's strings
 * lie end to end, so one search through all of their bytes finds those rows, and only they are
 * matched against the pattern. Under lower() or upper() the search is for every spelling that would
 * become the literal, so the case of the other rows is never changed. */
#ifndef UPW_EXPR_TEXT_SCREEN_H
#define UPW_EXPR_TEXT_SCREEN_H

#include "expr/bind.h"
#include "expr/eval.h"

typedef struct text_screen text_screen;

/* Where a condition wants its literal. */
typedef enum {
    PLACE_ANY,      /* Anywhere, and it wants nothing else. */
    PLACE_END,      /* At the end, and it wants nothing else. */
    PLACE_FLOATING, /* It must search the text for it, among other things. */
    PLACE_FIXED,    /* It may be settled by a look at the text's start or end. */
} literal_place;

/* For a new call or comparison that is TRUE only if its first argument has the literal in it, and
 * NULL only if that is NULL. Gives it a screen if one would help. The literal must last. */
STATUS text_screen_add(binder *b, term *test, slice literal, literal_place place);
/* The same, if its second argument is a constant, which is then the literal. */
STATUS text_screen_by_argument(binder *b, term *test, literal_place place);

/* Bytes that every likely row has just as they are. There may be none. */
slice text_screen_literal(const text_screen *s);

/* Narrows `rows` to those that are not NULL, and adds to `likely` those of them for which the
 * condition may be TRUE. `*decided` says that it is TRUE for them all. */
STATUS text_screen_run(evaluation *run, const text_screen *s, chunk_rows *rows, chunk_rows *likely,
                       bool *decided);

#endif
