/* A table of made-up products for the tests of reading, with a plain model of its live rows. */
#ifndef UPW_TESTS_SHOP_H
#define UPW_TESTS_SHOP_H

#include <jansson.h>

#include "support/check.h"

enum { SHOP_DIMENSION = 8, SHOP_COLORS = 5 };

#define SHOP_SCHEMA "id int64, price int32, color string not null, title string, emb vector(8)"

typedef struct product {
    bool live, has_price, has_vector;
    int32_t price;
    const char *color;
    char title[48];
    float vector[SHOP_DIMENSION];
} product;

/* Where `shop_settle` leaves the rows. MIXED moves each call's rows less far than the last's. */
typedef enum { IN_MEMTABLE, IN_SSTABLE, IN_BASE, MIXED, PLACES } place;

typedef struct shop {
    const char *path;
    upw_table *table;
    place where;
    unsigned settled;
    uint64_t random;
    size_t size;
    product *products; /* By id. */
} shop;

/* For ids below `size`. It has no background thread. With `buckets` above 0 it is sharded. */
shop shop_create(place where, size_t size, uint32_t buckets);
void shop_reopen(shop *s);
void shop_close(shop *s);

/* Gives the model's products new random values. */
void shop_invent(shop *s, size_t first, size_t end);
/* A row for each product of the range, live or not. */
upw_batch *shop_batch(const shop *s, size_t first, size_t end);
/* Upserts the model's live products of the range, and deletes the others. */
void shop_write(shop *s, size_t first, size_t end);
void shop_settle(shop *s);
/* Fills the whole table in three overlapping rounds, with deletions, settling after each. */
void shop_stock(shop *s);
void shop_index(shop *s, upw_index_type type, const char *column);

/* These fill in struct_size. */
upw_status shop_try(const shop *s, upw_query query, upw_batch **out);
upw_batch *shop_query(const shop *s, upw_query query);
uint64_t shop_count(const shop *s, upw_query query);
json_t *shop_explain(const shop *s, upw_query query);

upw_value cell(const upw_batch *batch, const char *column, size_t row);
/* Checks that a batch with every column holds the model's values. */
void shop_expect_products(const shop *s, const upw_batch *batch);
float product_distance(const product *p, const float *vector);

#endif
