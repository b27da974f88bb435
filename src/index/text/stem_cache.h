/* Remembers stems from one build to the next. A batch of a thousand rows has thousands of different
 * words, most of which earlier batches had too, and stemming them is a third of indexing it.
 *
 * The process has a few caches of a fixed size, in static memory whose pages cost nothing until
 * they are used. A thread takes one for as long as it builds, so lookups need no lock. */
#ifndef UPW_INDEX_TEXT_STEM_CACHE_H
#define UPW_INDEX_TEXT_STEM_CACHE_H

#include "base/buffer.h"

typedef struct stem_cache stem_cache;

/* NULL if all are in use. */
stem_cache *stem_cache_take(void);
/* Accepts NULL. */
void stem_cache_give_back(stem_cache *cache);

/* What a lookup of the word reads, for prefetching. */
const void *stem_cache_place(stem_cache *cache, slice word);
/* `rules` tells stemmers apart, and is not 0. The word has no NUL. The stem is valid until the next
 * call. */
bool stem_cache_find(stem_cache *cache, uint8_t rules, slice word, slice *stem);
/* Adds a word that was not found, unless it or its stem is too long. */
void stem_cache_add(stem_cache *cache, uint8_t rules, slice word, slice stem);

#endif
