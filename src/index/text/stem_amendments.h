/* Gets the stems of Snowball 3.1, which Lance has built in, from libstemmer 2.2, which most systems
 * have. Under the old rules a search for "organic" also finds "organ" and "organization", and under
 * Lance's it does not, so a table that we take over would answer differently. */
#ifndef UPW_INDEX_TEXT_STEM_AMENDMENTS_H
#define UPW_INDEX_TEXT_STEM_AMENDMENTS_H

#include "base/buffer.h"

struct amending;
struct sb_stemmer;

/* A language whose rules have changed. */
typedef struct stem_amendment {
    const char *language;
    void (*stem)(struct amending *a); /* NULL if the old rules are no help. */
    struct {
        const char *word, *stem;
    } examples[4]; /* Stems of the new rules that the old ones do not give. */
} stem_amendment;

enum { STEM_AMENDMENT_COUNT = 13 };
extern const stem_amendment stem_amendments[STEM_AMENDMENT_COUNT];

size_t amendment_room_bytes(size_t word_bytes);
/* The stem lies in `room`. NULL if the library ran out of memory. */
const char *amendment_stem(const stem_amendment *amendment, struct sb_stemmer *library, slice word,
                           char *room);

#endif
