/* Makes a dictionary from plain values, on their way out. Values are numbered as they first appear,
 * so a dictionary is never marked as ordered. */
#ifndef UPW_ARROW_DICTIONARY_H
#define UPW_ARROW_DICTIONARY_H

#include "arrow/array.h"

typedef struct dictionary_entry {
    const array *from;
    uint32_t row, hash;
} dictionary_entry;

/* Zeroed is empty. After a failure it can only be freed. */
typedef struct dictionary_encoder {
    VEC(dictionary_entry) entries;
    VEC(array *) parts; /* What the entries point into. */
    uint32_t *slots;    /* Open addressing: an entry's number plus 1, or 0. */
    size_t slot_count;
} dictionary_encoder;

/* Gives each row's index, of type f->dictionary_index, and the values that earlier calls had not
 * seen. The values are borrowed from the encoder. UPW_LIMIT if the indices run out. */
STATUS dictionary_encode(dictionary_encoder *d, const field *f, const array *a, array **indices,
                         const array **added, upw_error *err);
void dictionary_encoder_free(dictionary_encoder *d);

/* Lowers `*end` until no dictionary, at any depth, runs out of indices in the rows from `start` to
 * there. It reaches `start` if that one row is too much. */
STATUS dictionary_fit(const field *f, const array *a, size_t start, size_t *end, upw_error *err);

/* How many of the field and its descendants are dictionaries. */
size_t field_dictionary_count(const field *f);

#endif
