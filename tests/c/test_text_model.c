/* Random histories of parts, merges, deaths and filters. After each step, for random queries: the
 * pruned search equals the exhaustive one, that equals a naive BM25, and its scores are those of a
 * table that holds the live rows alone. */
#include <stdio.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "support/check.h"
#include "support/texts.h"

enum { COLUMNS = 2, WORDS = 120, MAX_ROWS = 12000, MAX_SEGMENTS = 6, MAX_PARTS = 8 };
enum { MAX_WORDS = 300, MAX_NODES = 200, IS_NULL = -1 };

static const text_column columns[COLUMNS] = {{"x", {.language = "none"}},
                                             {"y", {.keep_suffixes = true}, 2.5f}};

typedef struct document {
    int length;
    uint8_t words[MAX_WORDS];
    char *text;
} document;

typedef struct row {
    document columns[COLUMNS];
} row;

typedef struct segment {
    row *rows[MAX_ROWS];
    uint32_t count, visible;
    uint64_t dead[MAX_ROWS / 64 + 1], passing[MAX_ROWS / 64 + 1], stamp;
    page_table dead_pages;
    text_part *parts[COLUMNS][MAX_PARTS];
    text_part_list tilings[COLUMNS];
} segment;

typedef enum { TERM, PREFIX, FUZZY, PHRASE, GROUP } node_kind;

typedef struct node {
    node_kind kind;
    char sign;
    int column; /* -1 for all. */
    int words[3], count, distance;
    double boost;
    struct node *children[4];
    /* For each column, and each ring of a fuzzy term or word of a phrase. */
    bool stands_for[3][WORDS];
    double idf[COLUMNS][3];
} node;

typedef struct table {
    uint64_t seed, stamps;
    segment *segments[MAX_SEGMENTS];
    size_t segment_count;
    char spellings[WORDS][8];
    node nodes[MAX_NODES];
    size_t node_count;
    double average[COLUMNS];
} table;

static uint32_t below(table *t, uint64_t bound) {
    return (uint32_t)random_below(&t->seed, bound);
}

static int random_word(table *t) {
    return (int)below(t, 1 + below(t, 1 + below(t, 1 + below(t, WORDS)) * 3 % WORDS));
}

static void spell_words(table *t) {
    for (int i = 0; i < WORDS; i++)
        for (int rest = i * 7 % WORDS + 1, at = 0; rest; rest = (rest - 1) / 3)
            t->spellings[i][at++] = (char)('a' + (rest - 1) % 3);
}

static void fill_document(table *t, document *d, uint32_t usual_length) {
    d->length = (int)below(t, below(t, 200) ? usual_length : MAX_WORDS);
    if (below(t, 20) == 0) {
        d->length = IS_NULL;
        return;
    }
    assert_non_null(d->text = calloc((size_t)d->length + 1, 8));
    char *to = d->text;
    for (int i = 0; i < d->length; i++) {
        d->words[i] = (uint8_t)random_word(t);
        to = stpcpy(stpcpy(to, t->spellings[d->words[i]]), below(t, 9) ? " " : ", ");
    }
}

static void free_row(row *r) {
    for (int c = 0; c < COLUMNS; c++) free(r->columns[c].text);
    free(r);
}

static text_part *index_rows(row *const *rows, size_t count, int c) {
    static const char *texts[MAX_ROWS * MAX_SEGMENTS];
    for (size_t i = 0; i < count; i++) texts[i] = rows[i]->columns[c].text;
    text_part *part;
    OK(texts_index(&columns[c].options, texts, count, &part, &test_err));
    OK(text_part_check(part, &test_err));
    return part;
}

static void add_segment(table *t, uint32_t count) {
    segment *s = t->segments[t->segment_count++] = calloc(1, sizeof *s);
    assert_non_null(s);
    s->count = s->visible = count;
    uint32_t usual_length = 2 + below(t, 24);
    bool lacks_column = below(t, 6) == 0;
    for (uint32_t i = 0; i < count; i++) {
        assert_non_null(s->rows[i] = calloc(1, sizeof(row)));
        fill_document(t, &s->rows[i]->columns[0], usual_length);
        s->rows[i]->columns[1].length = IS_NULL;
        if (!lacks_column) fill_document(t, &s->rows[i]->columns[1], 5);
    }
    for (int c = 0; c < COLUMNS - lacks_column; c++) {
        size_t parts = 1 + below(t, 2) * below(t, MAX_PARTS);
        for (uint32_t i = 0, first = 0; i < parts; i++) {
            uint32_t rows = i + 1 == parts ? count - first : below(t, count - first + 1);
            s->parts[c][i] = index_rows(s->rows + first, rows, c);
            first += rows;
        }
        s->tilings[c] = (text_part_list){s->parts[c], parts};
    }
}

/* Merges the segment's parts, and checks the result against a part built from the same rows. */
static void compact_segment(table *t, segment *s, bool drop_dead) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < s->count; i++) {
        if (drop_dead && bit_get(s->dead, i))
            free_row(s->rows[i]);
        else
            s->rows[kept++] = s->rows[i];
    }
    for (int c = 0; c < COLUMNS && s->tilings[c].count; c++) {
        text_merge_input inputs[MAX_PARTS];
        for (size_t i = 0, first = 0; i < s->tilings[c].count; i++) {
            inputs[i] = (text_merge_input){s->parts[c][i], drop_dead ? s->dead : NULL, first};
            first += text_part_rows(s->parts[c][i]);
        }
        text_part *merged, *built = index_rows(s->rows, kept, c);
        OK(text_part_merge(inputs, s->tilings[c].count, NULL, &merged, &test_err));
        assert_true(slice_equal(text_part_bytes(merged), text_part_bytes(built)));
        text_part_unref(built);
        for (size_t i = 0; i < s->tilings[c].count; i++) text_part_unref(s->parts[c][i]);
        s->parts[c][0] = merged;
        s->tilings[c].count = 1;
    }
    s->count = s->visible = kept;
    if (drop_dead) memset(s->dead, 0, sizeof s->dead);
    s->stamp = ++t->stamps;
}

/* Rows come back to life, as they do for a query that holds an older snapshot. */
static void change_rows(table *t, segment *s) {
    for (uint32_t n = below(t, 3) ? 1 + below(t, 4) : below(t, s->count); n && s->count; n--) {
        if (below(t, 4))
            bit_set(s->dead, below(t, s->count));
        else
            bit_clear(s->dead, below(t, s->count));
    }
    s->stamp = ++t->stamps;
}

static void take_step(table *t) {
    segment *s = t->segments[below(t, 2) * below(t, t->segment_count)];
    uint32_t choice = below(t, 10), most_hidden = below(t, 2) ? 3 : 300;
    if (choice < 2 && t->segment_count < MAX_SEGMENTS)
        add_segment(t, below(t, 1 + below(t, 600)));
    else if (choice == 2)
        compact_segment(t, s, below(t, 2));
    else if (choice == 3)
        s->visible = s->count - below(t, MIN(s->count, most_hidden) + 1);
    else
        change_rows(t, s);
}

static int edit_distance(const char *a, const char *b) {
    int d[8][8], m = (int)strlen(a), n = (int)strlen(b);
    for (int i = 0; i <= m; i++) {
        for (int j = 0; j <= n; j++) {
            d[i][j] = i + j;
            if (i == 0 || j == 0) continue;
            d[i][j] =
                MIN(MIN(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                d[i][j] = MIN(d[i][j], d[i - 2][j - 2] + 1);
        }
    }
    return d[m][n];
}

static void make_leaf(table *t, node *n, bytes *text) {
    const char *word = t->spellings[n->words[0] = random_word(t)];
    n->column = below(t, 3) ? 0 : (int)below(t, 3) - 1;
    n->count = 1;
    if (n->column >= 0) OK(bytes_format(text, &test_err, "%s:", columns[n->column].name));
    if (n->kind == PHRASE) {
        n->count = 2 + (int)below(t, 2);
        n->distance = (int)(below(t, 2) * below(t, 4));
        for (int i = 0; i < n->count; i++) {
            n->stands_for[i][n->words[i] = random_word(t)] = true;
            OK(bytes_format(text, &test_err, "%c%s", i ? ' ' : '"', t->spellings[n->words[i]]));
        }
        OK(bytes_format(text, &test_err, "\"~%d", n->distance));
        return;
    }
    OK(bytes_format(text, &test_err, "%s%s", word, n->kind == PREFIX ? "*" : ""));
    if (n->kind == FUZZY) {
        int edits = 1 + (int)below(t, 2);
        OK(bytes_format(text, &test_err, "~%d", edits));
        n->count = 1 + MIN(edits, (int)strlen(word) - 1);
    }
    for (int ring = 0; ring < n->count; ring++)
        for (int w = 0; w < WORDS; w++)
            n->stands_for[ring][w] = n->kind == PREFIX
                                         ? strncmp(t->spellings[w], word, strlen(word)) == 0
                                         : edit_distance(t->spellings[w], word) <= ring;
}

/* Makes a random query, and appends its words to `text`. */
static node *make_node(table *t, int depth, bytes *text) {
    static const node_kind leaves[] = {TERM, TERM, TERM, TERM, TERM, PHRASE, PHRASE, PREFIX, FUZZY};
    node *n = &t->nodes[t->node_count++];
    bool group = depth < 3 && below(t, depth ? 4 : 3) < (depth ? 1 : 2);
    *n = (node){group ? GROUP : leaves[below(t, COUNT_OF(leaves))], .boost = 1};
    if (group) {
        bool chain = below(t, 3) == 0;
        n->count = 2 + (int)below(t, 3);
        for (int i = 0; i < n->count; i++) {
            char sign = i && below(t, 6) == 0 ? '-' : chain || below(t, 9) == 0 ? '+' : 0;
            const char *joint = i == 0 ? "(" : chain ? " AND " : below(t, 2) ? " " : " OR ";
            const char *mark = sign == '-'      ? (below(t, 2) ? "-" : "NOT ")
                               : sign && !chain ? "+"
                                                : "";
            OK(bytes_format(text, &test_err, "%s%s", joint, mark));
            n->children[i] = make_node(t, depth + 1, text);
            n->children[i]->sign = sign;
        }
        OK(bytes_format(text, &test_err, ")"));
    } else {
        make_leaf(t, n, text);
    }
    if (below(t, 5) == 0)
        OK(bytes_format(text, &test_err, "^%g", n->boost = (1 + below(t, 20)) / 4.0));
    return n;
}

static int frequency_of(const document *d, const bool *stands_for) {
    int frequency = 0;
    for (int i = 0; i < d->length; i++) frequency += stands_for[d->words[i]];
    return frequency;
}

static void gather_statistics(table *t, row *const *live, size_t count) {
    for (int c = 0; c < COLUMNS; c++) {
        double documents = 0, length = 0;
        for (size_t i = 0; i < count; i++) {
            documents += live[i]->columns[c].length != IS_NULL;
            length += MAX(live[i]->columns[c].length, 0);
        }
        t->average[c] = length / documents;
        for (node *n = t->nodes; n < t->nodes + t->node_count; n++) {
            for (int ring = 0; n->kind != GROUP && ring < n->count; ring++) {
                double with = 0;
                for (size_t i = 0; i < count; i++)
                    with += frequency_of(&live[i]->columns[c], n->stands_for[ring]) > 0;
                n->idf[c][ring] = log(1 + (documents - with + 0.5) / (with + 0.5));
            }
        }
    }
}

static bool phrase_goes_on(const node *n, const document *d, int word, int at, int slop) {
    if (word == n->count) return true;
    for (int skip = 0; skip <= slop && at + skip < d->length; skip++)
        if (d->words[at + skip] == n->words[word] &&
            phrase_goes_on(n, d, word + 1, at + skip + 1, slop - skip))
            return true;
    return false;
}

static double bm25(double idf, int frequency, int length, double average) {
    return frequency ? idf * frequency * 2.2 / (frequency + 1.2 * (0.25 + 0.75 * length / average))
                     : 0;
}

static double score_leaf(const table *t, const node *n, const document *d, int c) {
    double sum = 0;
    if (n->kind != PHRASE) {
        for (int ring = 0; ring < n->count; ring++)
            sum += bm25(n->idf[c][ring], frequency_of(d, n->stands_for[ring]), d->length,
                        t->average[c]);
        return sum / n->count;
    }
    int frequency = 0;
    for (int i = 0; i < d->length; i++)
        frequency += d->words[i] == n->words[0] && phrase_goes_on(n, d, 1, i + 1, n->distance);
    for (int i = 0; i < n->count && frequency; i++) {
        int most = frequency_of(d, n->stands_for[i]);
        frequency = MIN(frequency, most);
        sum += n->idf[c][i];
    }
    return bm25(sum, frequency, d->length, t->average[c]);
}

static double score_node(const table *t, const node *n, const row *r) {
    double sum = 0;
    for (int c = 0; n->kind != GROUP && c < COLUMNS; c++)
        if (n->column < 0 || n->column == c)
            sum += score_leaf(t, n, &r->columns[c], c) * (c ? columns[c].boost : 1);
    for (int i = 0; n->kind == GROUP && i < n->count; i++) {
        double score = score_node(t, n->children[i], r);
        if (n->children[i]->sign == (score > 0 ? '-' : '+')) return 0;
        sum += score;
    }
    return sum * n->boost;
}

static text_segment view_segment(table *t, segment *s, uint32_t passing_in_64) {
    row_mask mask = {s->visible, NULL, (uint32_t)bits_count(s->dead, 0, s->visible), s->stamp};
    if (mask.dead_count) mask.dead = page_table_over(&s->dead_pages, s->dead, s->visible);
    if (passing_in_64 < 64) {
        memset(s->passing, 0xff, sizeof s->passing);
        for (uint32_t i = 0; i < s->visible; i++)
            if (bit_get(s->dead, i) || below(t, 64) >= passing_in_64) bit_clear(s->passing, i);
        mask.passing = s->passing;
        mask.passing_count = (uint32_t)bits_count(s->passing, 0, s->visible);
    }
    return (text_segment){mask, s->tilings};
}

static top_hits search(const char *words, const text_segment *segments, size_t count,
                       text_method method, size_t k) {
    top_hits top = {.k = k};
    OK(texts_search(words, columns, COLUMNS, NULL, segments, count, method, &top, &test_err));
    return top;
}

/* The live rows, and an index of nothing else. */
typedef struct live_copy {
    row *rows[MAX_ROWS * MAX_SEGMENTS];
    uint32_t count, places[MAX_SEGMENTS][MAX_ROWS];
    text_part *parts[COLUMNS];
} live_copy;

static void copy_live_rows(const table *t, live_copy *live) {
    live->count = 0;
    for (size_t i = 0; i < t->segment_count; i++) {
        for (uint32_t r = 0; r < t->segments[i]->visible; r++) {
            live->places[i][r] = live->count;
            if (!bit_get(t->segments[i]->dead, r))
                live->rows[live->count++] = t->segments[i]->rows[r];
        }
    }
    for (int c = 0; c < COLUMNS; c++) live->parts[c] = index_rows(live->rows, live->count, c);
}

static void check_all_hits(table *t, const live_copy *live, const char *words,
                           const text_segment *segments, const top_hits *all) {
    static float costs[MAX_ROWS * MAX_SEGMENTS];
    text_part_list tilings[] = {{&live->parts[0], 1}, {&live->parts[1], 1}};
    top_hits compact =
        search(words, &(text_segment){{live->count}, tilings}, 1, TEXT_PRUNED, SIZE_MAX);
    memset(costs, 0, live->count * sizeof *costs);
    for (size_t i = 0; i < compact.hits.count; i++)
        costs[compact.hits.at[i].row] = compact.hits.at[i].cost;
    mem_free(compact.hits.at);

    gather_statistics(t, live->rows, live->count);
    size_t matches = 0;
    for (size_t i = 0; i < t->segment_count; i++) {
        for (uint32_t r = 0; r < segments[i].mask.rows; r++) {
            if (!mask_admits(&segments[i].mask, r)) continue;
            double wanted = score_node(t, t->nodes, t->segments[i]->rows[r]);
            double got = -costs[live->places[i][r]];
            if (!(fabs(got - wanted) <= wanted * 1e-5))
                fail_msg("%s: %g, not %g", words, got, wanted);
            matches += wanted > 0;
        }
    }
    assert_int_equal(all->hits.count, matches);
    for (size_t i = 0; i < all->hits.count; i++) {
        hit h = all->hits.at[i];
        assert_true(mask_admits(&segments[h.segment].mask, h.row));
        assert_true(h.cost == costs[live->places[h.segment][h.row]]);
    }
}

static void check_query(table *t, const live_copy *live, bool against_model) {
    bytes text = {0};
    t->node_count = 0;
    make_node(t, 0, &text);
    const char *words = (const char *)text.data;
    text_segment segments[MAX_SEGMENTS];
    uint32_t passing_in_64 = below(t, 3) ? 64 : below(t, 1 + below(t, 64));
    for (size_t i = 0; i < t->segment_count; i++)
        segments[i] = view_segment(t, t->segments[i], passing_in_64);

    size_t most = 100;
    top_hits all =
        search(words, segments, t->segment_count, TEXT_EXHAUSTIVE, against_model ? SIZE_MAX : most);
    if (against_model) check_all_hits(t, live, words, segments, &all);
    for (size_t k = 1; k <= most; k *= 10) {
        top_hits top = search(words, segments, t->segment_count, TEXT_PRUNED, k);
        assert_int_equal(top.hits.count, MIN(k, all.hits.count));
        if (top.hits.count && memcmp(top.hits.at, all.hits.at, top.hits.count * sizeof(hit)) != 0)
            fail_msg("%s: the pruned top %zu differs", words, k);
        mem_free(top.hits.at);
    }
    mem_free(all.hits.at);
    bytes_free(&text);
}

static void free_table(table *t) {
    for (size_t i = 0; i < t->segment_count; i++) {
        segment *s = t->segments[i];
        for (uint32_t r = 0; r < s->count; r++) free_row(s->rows[r]);
        for (int c = 0; c < COLUMNS; c++)
            for (size_t p = 0; p < s->tilings[c].count; p++) text_part_unref(s->parts[c][p]);
        free(s);
    }
}

static void run_history(uint64_t seed, uint32_t first_rows, int steps) {
    static table t;
    static live_copy live;
    print_message("UPWELL_SEED=%llu\n", (unsigned long long)seed);
    t = (table){.seed = seed};
    spell_words(&t);
    add_segment(&t, first_rows);
    for (int step = 0; step < steps; step++) {
        take_step(&t);
        copy_live_rows(&t, &live);
        for (int query = 0; query < 12; query++) check_query(&t, &live, query < 4);
        for (int c = 0; c < COLUMNS; c++) text_part_unref(live.parts[c]);
    }
    free_table(&t);
}

static void run_histories(uint32_t first_rows, int steps) {
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (uint64_t i = 0; i < test_setting("UPWELL_ROUNDS", 1); i++)
        run_history(seed + i, first_rows, steps);
}

static void test_small_tables(void **state) {
    (void)state;
    run_histories(700, 60);
}

static void test_tables_of_many_windows(void **state) {
    (void)state;
    run_histories(MAX_ROWS, 12);
}

static void test_without_simd(void **state) {
    (void)state;
    simd_level level = cpu_level();
    cpu_force_level(SIMD_SCALAR);
    run_histories(1500, 12);
    cpu_force_level(level);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_tables),
        cmocka_unit_test(test_tables_of_many_windows),
        cmocka_unit_test(test_without_simd),
    };
    return RUN_TESTS(tests, argc, argv);
}
