/* The rows that indexes have proposed to one search, and their reranking.
 *
 * The *bound* is the distance beyond which no row can be among the best, given what has been seen
 * so far. A candidate is a row whose code's estimate, less its noise, is within the bound. */
#ifndef UPW_INDEX_VECTOR_CANDIDATES_H
#define UPW_INDEX_VECTOR_CANDIDATES_H

#include "index/vector/exact.h"
#include "index/vector/reads.h"

enum { ROW_COST = 128 }; /* What reading a row at random costs besides its bytes. */

/* The noise of codes that is usually allowed for, in standard deviations. */
#define CODE_DEVIATIONS 2.5f

/* One index of one segment, as a search sees it. Zeroed is safe to free. */
typedef struct search_part {
    vector_segment *segment;
    uint32_t position; /* Of the segment. */
    const vector_index *index;
    uint32_t first_row;
    uint32_t ids; /* Those whose rows exist for this query. */
    vector_method method;
    quantiser quantiser;
    uint64_t tested, admitted;            /* Of the ids that were proposed. */
    uint64_t candidates, most_candidates; /* See part_is_blurred. */
    /* Its candidates from lists that could be hits, and the sum of their positions, as
     * candidates_tally last counted them. */
    float viable, positions;
    index_residence residence;
    bool lacks_duplicates; /* That section may not be read yet. */
} search_part;

/* Where in a search of lists an id was proposed. Only calibration needs more than `position`. */
typedef struct provenance {
    float position;
    float least_gain;          /* That would have got so far. */
    float estimate, deviation; /* By its sign code. */
} provenance;

typedef struct candidate {
    float lower_bound, upper_bound; /* Its distance is very likely between these. */
    uint32_t row;
    search_part *part;
    provenance from;
} candidate;

/* For proposals.h. */
typedef struct proposal {
    search_part *part;
    uint32_t entry, row;
    float lower_bound;
    provenance from;
} proposal;

/* Set the first four members, and zero the rest. */
typedef struct candidate_pool {
    exact_ranker *ranker;
    const pending_filter *filter;
    float deviations; /* The noise allowed for. */
    /* The lowest among candidates that are not too near. A hit's `row` is its place in `all`. */
    top_hits upper_bounds;

    VEC(candidate) all;
    VEC(proposal) proposals;
    uint64_t *seen; /* An open-addressed set of the candidates' segments and rows. */
    size_t seen_count, seen_slots;
    size_t work; /* For interrupt_pace. */
    bool has_remote_rows;
} candidate_pool;

void candidates_free(candidate_pool *pool);

static inline float candidates_bound(const candidate_pool *pool) {
    return MIN(ranker_bound(pool->ranker), top_hits_bound(&pool->upper_bounds));
}

/* Its codes have ruled out so few rows that measuring them all is quicker. No more are proposed,
 * and its candidates are not reranked. */
static inline bool part_is_blurred(const search_part *p) {
    return p->candidates > p->most_candidates;
}

static inline uint32_t part_row(const search_part *p, uint32_t id) {
    return p->first_row + index_row(p->index, id);
}

STATUS part_need_duplicates(search_part *p, upw_error *err);

/* Whether the segment's mask admits the row of this entry (lists.h), or may admit that of a copy.
 */
static inline bool part_admits(const search_part *p, uint32_t entry) {
    uint32_t id = entry & ~HAS_COPIES;
    if (id >= p->ids) return false;
    while (!mask_admits(&p->segment->mask, part_row(p, id))) {
        if (!(entry & HAS_COPIES)) return false;
        if (p->lacks_duplicates) break;
        if ((id = index_next_duplicate(p->index, id)) >= p->ids) return false;
    }
    return true;
}

/* Makes candidates of those entries that are admitted and near enough, and of their copies. There
 * are up to FETCH_ROWS. `from` may be NULL. Both arrays are overwritten. */
STATUS candidates_propose(candidate_pool *pool, search_part *p, uint32_t *entries, provenance *from,
                          size_t count, upw_error *err);
/* Its first and last steps. The first keeps the entries that are admitted, or that have copies. The
 * last adds the candidate, or for an entry with copies those of its rows that are admitted. */
STATUS candidates_admit(const candidate_pool *pool, search_part *p, uint32_t *entries,
                        provenance *from, size_t *count, upw_error *err);
STATUS candidates_add(candidate_pool *pool, candidate c, uint32_t entry, upw_error *err);
/* Makes candidates of all the part's ids that are admitted and near enough. */
STATUS candidates_scan_codes(candidate_pool *pool, search_part *p, upw_error *err);
/* Applies a pending filter to all the segment's rows. */
STATUS candidates_resolve_filter(const candidate_pool *pool, vector_segment *s, uint32_t position,
                                 upw_error *err);
/* Counts for each of the search's parts. */
void candidates_tally(const candidate_pool *pool, search_part *parts, size_t count);
/* Measures the candidates that could be hits, and forgets the others. */
STATUS candidates_rerank(candidate_pool *pool, upw_error *err);

#endif
