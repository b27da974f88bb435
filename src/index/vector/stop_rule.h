/* When a search of lists may stop, and how much noise it must allow for.
 *
 * Lists are scanned nearest first. Say that the best hits so far came from lists 1, 1 and 2. The
 * query then lies well inside a cluster, and later lists will hardly add to them. If they came from
 * lists 3, 20 and 45, it has to go on much further. So a search scans
 *
 *     gain * (1 + the mean position of its hits' lists) ^ 0.7
 *
 * lists. That follows the query, the filter and the dead rows by itself. The gain that a recall
 * calls for depends on the data, so each index measures it when it is built (calibrate.h).
 *
 * That measurement is made with the index's own rows. A query that is further from the centroids
 * than they are gets more lists still. */
#ifndef UPW_INDEX_VECTOR_STOP_RULE_H
#define UPW_INDEX_VECTOR_STOP_RULE_H

#include <math.h>
#include <stdint.h>

/* Each measurement is made for these two shares of the true hits that a search would miss, */
#define LOOSE_MISS 0.1f
#define TIGHT_MISS 0.015f
/* and for these two numbers of hits. */
enum { SHALLOW = 10, DEEP = 100 };

typedef struct measured_needs {
    float gain[2];       /* Loose, then tight. */
    float deviations[2]; /* Of the sign codes' noise. */
    float spread;        /* The mean over queries of hit_spread. */
} measured_needs;

/* Part of the stored form. */
typedef struct stop_rule {
    measured_needs shallow, deep;
    uint32_t reach;   /* So many groups hold the nearest centroid of nearly every point. */
    float remoteness; /* The median of the probe's (probe.h). */
    uint32_t unused[4];
} stop_rule;
_Static_assert(sizeof(stop_rule) == 64, "the rule is part of the format");

typedef struct search_effort {
    float gain, deviations;
    float expected_lists;
} search_effort;

static inline float hit_spread(float mean_position) {
    return powf(1 + mean_position, 0.7f);
}

/* For a search that may miss that share of its hits. `depth` is their number, counting the rows
 * among them that are dead or fail the filter. The result is sane even if the rule is damaged. */
search_effort stop_rule_effort(const stop_rule *rule, float miss, float depth);
/* How many lists to scan. */
float stop_rule_lists(const stop_rule *rule, float gain, float mean_position, float remoteness);

#endif
