/* The settings of Lance's own indexes that decide what a search answers. They are in the manifest's
 * index details, except that custom stop words, and all the settings of an index from an older
 * release, are only in the index's files. */
#ifndef UPW_LANCE_INDEX_DETAILS_H
#define UPW_LANCE_INDEX_DETAILS_H

#include "lance/manifest.h"

typedef enum { LANCE_INDEX_OTHER, LANCE_INDEX_VECTOR, LANCE_INDEX_TEXT } lance_index_kind;

/* Under Lance's names. */
typedef struct lance_text_settings {
    char tokenizer[64], language[64];
    bool lower_case, stem, remove_stop_words, ascii_folding;
    bool has_max_token_length;
    uint32_t max_token_length, min_ngram_length, max_ngram_length;
    bool prefix_only;
    bool split_identifiers, split_on_numerics, preserve_original, index_operators;
    bool has_custom_stop_words;
    bytes custom_stop_words; /* In byte order, each followed by a NUL. */
    bool by_list_item;       /* Each item of a list is a document, and a hit, of its own. */
} lance_text_settings;

/* Immutable, as the files of an index are. */
typedef struct index_details {
    refcount refs;
    lance_uuid id;
    lance_index_kind kind;
    /* Unless its code is UPW_OK, why the settings are not known for sure. */
    upw_error problem;
    upw_metric metric;
    lance_text_settings text;
} index_details;

/* `indexed` is the index's field. It reads the footer of at most two files; `st` may be NULL, for a
 * store without files. It fails only for what may pass, such as a store that does not answer. */
STATUS index_details_read(store *st, const index_info *index, const field *indexed,
                          index_details **out, upw_error *err);
index_details *index_details_ref(const index_details *d);
/* Accepts NULL. */
void index_details_unref(const index_details *d);

#endif
