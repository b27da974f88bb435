#include "index/vector/codes.h"

#include "base/hash.h"

/* Squared lengths within which the estimates' float32 arithmetic neither overflows nor vanishes. */
#define MIN_SQUARES 1e-16f
#define MAX_SQUARES 1e18f
/* The error of that arithmetic, as a share of the terms that it adds up. */
#define ROUNDING 3e-7f
/* The variance that rounding to a grid adds to an item, in squared steps. */
#define GRID_NOISE (1.0f / 12)

enum { QUERY_LEVEL = 127, ESTIMATE_ROWS = 256 };

size_t code_size(uint32_t dimension, uint32_t bits) {
    if (bits == BITS_BINARY) return dimension;
    return round_up(bits == BITS_COARSE ? (dimension + 1) / 2 : dimension, CODE_BLOCK);
}

/* Room for the levels of either kind of code. */
static size_t level_count(size_t dimension) {
    return round_up(dimension, 2 * CODE_BLOCK);
}

static float middle_level(const code_table *t) {
    return (float)((1 << t->bits) - 1) / 2;
}

/* ---- The rotation: random signs and a Hadamard transform, on the first and then the last
 * power-of-two block of items. The two blocks overlap, and cover the vector. ---- */

static size_t rotation_block(uint32_t dimension) {
    return (size_t)1 << (31 - __builtin_clz(dimension));
}

size_t rotation_signs(uint32_t dimension) {
    return 2 * rotation_block(dimension);
}

void rotation_init(code_table *t) {
    float size = 1 / sqrtf((float)rotation_block(t->dimension));
    for (size_t i = 0; i < rotation_signs(t->dimension); i++)
        t->signs[i] = hash_u64(i + 1) & 1 ? size : -size;
}

static void rotate(const kernels *k, const code_table *t, float *values) {
    size_t block = rotation_block(t->dimension);
    k->hadamard(values, t->signs, block);
    k->hadamard(values + t->dimension - block, t->signs + block, block);
}

/* ---- Coding ---- */

upw_status quantiser_init(quantiser *p, const vector_space *space, upw_error *err) {
    *p = (quantiser){.space = space};
    size_t levels = level_count(space->dimension);
    TRY(buffer_new(levels + space->dimension * sizeof(float), &p->memory, err));
    p->levels = (int8_t *)p->memory->data;
    p->values = (float *)(p->memory->data + levels);
    return UPW_OK;
}

void quantiser_free(quantiser *p) {
    buffer_unref(p->memory);
    p->memory = NULL;
}

static void subtract(const float *from, const float *centre, size_t count, float *out) {
    for (size_t i = 0; i < count; i++) out[i] = from[i] - centre[i];
}

static void clear_padding(quantiser *p) {
    size_t count = p->space->dimension;
    memset(p->levels + count, 0, level_count(count) - count);
}

/* Rotates p->values and rounds them to p->levels, which lie within `reach` of `middle`. */
static bool round_values(quantiser *p, const code_table *t, float middle, float reach,
                         code_factors *out) {
    const kernels *k = p->space->kernels;
    rotate(k, t, p->values);
    float squares = space_dot(p->space, p->values, p->values);
    if (!(squares <= MAX_SQUARES)) return false;
    float largest = k->largest(p->values, t->dimension);
    if (largest > 0 && squares < MIN_SQUARES) return false;
    float factor = largest > 0 ? reach / largest : 0;
    float along = k->quantise(p->values, t->dimension, factor, middle, p->levels);
    clear_padding(p);
    *out = (code_factors){squares, largest > 0 ? squares / along : 0};
    return true;
}

bool quantiser_load(quantiser *p, const uint8_t *row) {
    space_widen(p->space, row, p->values);
    if (p->space->metric == UPW_METRIC_COSINE) return space_normalise(p->space, p->values);
    return space_dot(p->space, p->values, p->values) <= MAX_SQUARES;
}

static void pack_halves(const int8_t *restrict levels, size_t size, uint8_t *restrict code) {
    for (size_t i = 0; i < size; i++) code[i] = (uint8_t)(levels[i] | levels[size + i] << 4);
}

bool quantiser_encode(quantiser *p, const code_table *t, uint32_t id, const uint8_t *value) {
    uint8_t *code = t->codes + id * t->code_bytes;
    if (t->bits == BITS_BINARY) {
        memcpy(code, value, t->code_bytes);
        t->factors[id] = (code_factors){0, 1};
        return true;
    }
    if (!quantiser_load(p, value)) return false;
    subtract(p->values, t->centre, t->dimension, p->values);
    float middle = middle_level(t);
    if (!round_values(p, t, middle, middle + 0.49f, &t->factors[id])) return false;
    if (t->bits == BITS_COARSE)
        pack_halves(p->levels, t->code_bytes, code);
    else
        memcpy(code, p->levels, t->code_bytes);
    return true;
}

/* ---- Queries ---- */

static row_kernel *code_kernel(const quantiser *p) {
    const kernels *k = p->space->kernels;
    uint32_t bits = p->table->bits;
    return bits == BITS_COARSE ? k->dot4 : bits == BITS_FINE ? k->dot7 : k->hamming;
}

static void prepare_binary(quantiser *p, const void *bits) {
    p->operand = bits;
    p->base = p->weight = p->offset = 0;
    p->scale = -1;
    p->noise = (struct noise_terms){0};
}

static int32_t sum_levels(const int8_t *levels, size_t count) {
    int32_t sum = 0;
    for (size_t block = 0; block < count; block += 2 * CODE_BLOCK) {
        int16_t part = 0; /* Narrow, so that the loop vectorises well. */
        for (size_t i = 0; i < 2 * CODE_BLOCK; i++) part = (int16_t)(part + levels[block + i]);
        sum += part;
    }
    return sum;
}

/* Makes estimates `weight` times the squared distance from the vector in p->levels. */
static void prepare_levels(quantiser *p, code_factors own, float weight) {
    p->operand = p->levels;
    p->offset =
        middle_level(p->table) * (float)sum_levels(p->levels, level_count(p->table->dimension));
    p->weight = weight;
    p->base = weight * own.squares;
    p->scale = 2 * weight * own.scale;
    p->squares = own.squares;
}

/* The query is not centred here: 1 - q.x is (1 - q.centre) - Rq.r. */
static bool prepare_dot(quantiser *p, const code_table *t, const float *query) {
    float base = 1 - space_dot(p->space, query, t->centre);
    memmove(p->values, query, t->dimension * sizeof *query);
    code_factors own;
    if (!round_values(p, t, 0, QUERY_LEVEL, &own)) return false;
    prepare_levels(p, own, 0);
    p->base = base;
    p->scale = own.scale;
    float centre_squares = space_dot(p->space, t->centre, t->centre);
    p->noise =
        (struct noise_terms){.per_step = GRID_NOISE * own.squares,
                             .per_squares = GRID_NOISE * own.scale * own.scale,
                             .rounding = ROUNDING * (1 + sqrtf(own.squares * centre_squares))};
    return true;
}

bool quantiser_set_query(quantiser *p, const code_table *t, const void *query) {
    p->table = t;
    if (t->bits == BITS_BINARY) {
        prepare_binary(p, query);
        return true;
    }
    if (t->metric == UPW_METRIC_DOT) return prepare_dot(p, t, query);
    subtract(query, t->centre, t->dimension, p->values);
    code_factors own;
    if (!round_values(p, t, 0, QUERY_LEVEL, &own)) return false;
    /* Between vectors of length 1, the cosine distance is half the squared distance. */
    bool cosine = t->metric == UPW_METRIC_COSINE;
    float weight = cosine ? 0.5f : 1, step = own.scale * own.scale;
    prepare_levels(p, own, weight);
    /* Twice the product of each side's error with the difference, and with the other's error. */
    float crossed = GRID_NOISE * GRID_NOISE * (float)t->dimension * step;
    p->noise = (struct noise_terms){.per_distance = 4 * weight * GRID_NOISE,
                                    .own_step = step,
                                    .per_step = 4 * weight * weight * crossed,
                                    .rounding = ROUNDING * (cosine ? 1 : own.squares)};
    return true;
}

/* ---- Points ---- */

static float squares_of(const kernels *k, const float *values, size_t count) {
    float sum;
    k->dot(values, &(const uint8_t *){(const uint8_t *)values}, 1, count * sizeof *values, &sum);
    return sum;
}

float code_to_point(const kernels *k, const code_table *t, uint32_t id, const code_table *frame,
                    float *out) {
    const uint8_t *code = t->codes + id * t->code_bytes;
    size_t count = frame->dimension, half = MIN(t->code_bytes, count);
    float middle = middle_level(t), scale = t->factors[id].scale;
    memset(out + count, 0, (point_items(count) - count) * sizeof *out);
    if (t->bits == BITS_BINARY) {
        for (size_t i = 0; i < count; i++) out[i] = (float)bit_get(code, i) - frame->centre[i];
        rotate(k, frame, out);
        return 0;
    }
    if (t->bits == BITS_FINE) {
        k->widen_code(code, count, 0, 255, middle, scale, out);
    } else {
        k->widen_code(code, half, 0, 15, middle, scale, out);
        k->widen_code(code, count - half, 4, 15, middle, scale, out + half);
    }
    return squares_of(k, out, count) - t->factors[id].squares;
}

/* A point too near the centre for float32 counts as the centre. */
static code_factors round_point(quantiser *p, const float *point, float middle, float reach) {
    const kernels *k = p->space->kernels;
    size_t count = p->space->dimension;
    float squares = squares_of(k, point, count);
    float factor = squares >= MIN_SQUARES ? reach / k->largest(point, count) : 0;
    float along = k->quantise(point, count, factor, middle, p->levels);
    clear_padding(p);
    return factor > 0 ? (code_factors){squares, squares / along} : (code_factors){0, 0};
}

void quantiser_store_point(quantiser *p, const code_table *t, uint32_t id, const float *point) {
    float middle = middle_level(t), squares = 0;
    code_factors f = round_point(p, point, middle, middle + 0.49f);
    memcpy(t->codes + id * t->code_bytes, p->levels, t->code_bytes);
    for (size_t i = 0; i < t->dimension; i++)
        squares += ((float)p->levels[i] - middle) * ((float)p->levels[i] - middle);
    t->factors[id] = (code_factors){squares * f.scale * f.scale, f.scale};
}

void quantiser_set_point(quantiser *p, const code_table *t, const float *point) {
    p->table = t;
    prepare_levels(p, round_point(p, point, 0, QUERY_LEVEL), 1);
}

/* Doubling each item's distance from the middle level makes it whole. */
static void unpack_fine(const uint8_t *restrict code, size_t size, int8_t *restrict levels) {
    for (size_t i = 0; i < size; i++) levels[i] = (int8_t)(2 * code[i] - 127);
}

void quantiser_set_id(quantiser *p, const code_table *t, uint32_t id) {
    p->table = t;
    unpack_fine(t->codes + id * t->code_bytes, t->code_bytes, p->levels);
    clear_padding(p);
    prepare_levels(p, (code_factors){t->factors[id].squares, t->factors[id].scale / 2}, 1);
}

/* ---- Estimates ---- */

void quantiser_estimate(const quantiser *p, const uint32_t *ids, size_t count, float *out) {
    const code_table *t = p->table;
    const code_factors *factors = t->factors;
    float base = p->base, weight = p->weight, scale = p->scale, offset = p->offset;
    const uint8_t *codes[ESTIMATE_ROWS];
    for (size_t size; count; ids += size, out += size, count -= size) {
        size = MIN(count, ESTIMATE_ROWS);
        for (size_t i = 0; i < size; i++) {
            codes[i] = t->codes + ids[i] * t->code_bytes;
        }
        code_kernel(p)(p->operand, codes, size, t->code_bytes, out);
        for (size_t i = 0; i < size; i++) {
            code_factors f = factors[ids[i]];
            out[i] = base + weight * f.squares - scale * f.scale * (out[i] - offset);
        }
    }
}

void quantiser_estimate_scattered(const quantiser *p, const uint32_t *ids, size_t count,
                                  float *out) {
    enum { STEP = 16 };
    size_t ahead = STEP + 2 * PREFETCH_BYTES / (p->table->code_bytes + CACHE_LINE);
    for (size_t at = 0, fetched = 0; at < count; at += STEP) {
        for (; fetched < MIN(at + ahead, count); fetched++) code_prefetch(p->table, ids[fetched]);
        quantiser_estimate(p, ids + at, MIN(STEP, count - at), out + at);
    }
}
