#include "index/vector/stop_rule.h"

/* How the misses are shared between the lists that are left out and the sign codes' noise. */
#define LISTS_SHARE 0.7f

/* What the easiest real data needs, loose and then tight. A lower measurement means that the
 * index's own rows say little about new queries, as when they all lie in a few tight clumps. */
static const measured_needs least = {.gain = {3, 8}, .deviations = {0.3f, 1.2f}};
#define MAX_GAIN 1e6f
/* A query gets more lists once it is this much more remote than the usual one, up to a factor. */
#define USUAL_REMOTENESS 0.25f
#define MAX_SURCHARGE 5
#define LEAST_RISE 0.3f /* Of the gain's logarithm, for ten times more hits than were measured. */

/* NaN becomes `low`. */
static float clamp(float value, float low, float high) {
    return value > low ? (value < high ? value : high) : low;
}

/* 0 at the loose measurement and 1 at the tight one. */
static float tightness(float miss) {
    return logf(LOOSE_MISS / miss) / logf(LOOSE_MISS / TIGHT_MISS);
}

/* Misses fall as a power of the lists scanned. A sample may show too steep a fall by chance, so
 * going beyond the tight measurement always takes some more effort. */
static float log_gain(const measured_needs *n, float t) {
    float tight = logf(clamp(n->gain[1], least.gain[1], MAX_GAIN));
    float step = tight - logf(clamp(n->gain[0], least.gain[0], MAX_GAIN));
    return tight + (t - 1) * clamp(step, t > 1 ? 0.8f : 0.3f, 2.5f);
}

static float deviations(const measured_needs *n, float t) {
    float tight = clamp(n->deviations[1], least.deviations[1], 6);
    return tight +
           (t - 1) * clamp(tight - clamp(n->deviations[0], least.deviations[0], 6), 0.5f, 1);
}

float stop_rule_lists(const stop_rule *rule, float gain, float mean_position, float remoteness) {
    float excess = remoteness - rule->remoteness - USUAL_REMOTENESS;
    return gain * hit_spread(mean_position) * clamp(expf(0.8f * excess), 1, MAX_SURCHARGE);
}

search_effort stop_rule_effort(const stop_rule *rule, float miss, float depth) {
    const measured_needs *a = &rule->shallow, *b = &rule->deep;
    float deepness = logf(fmaxf(depth / SHALLOW, 1)) / logf((float)DEEP / SHALLOW);
    float by_lists = tightness(LISTS_SHARE * miss), by_noise = tightness((1 - LISTS_SHARE) * miss);
    float shallow = log_gain(a, by_lists), rise = clamp(log_gain(b, by_lists) - shallow, 0, 1);
    float beyond = fmaxf(deepness - 1, 0) * fmaxf(LEAST_RISE - rise, 0);
    float gain = clamp(expf(shallow + deepness * rise + beyond), 1, MAX_GAIN);
    float noise = deviations(a, by_noise);
    noise += fminf(deepness, 1) * (deviations(b, by_noise) - noise);
    float spread = clamp(a->spread, 1, 1e4f) * powf(clamp(b->spread / a->spread, 1, 10), deepness);
    return (search_effort){gain, clamp(noise, 0.25f, 6), gain * spread};
}
