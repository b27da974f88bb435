/* A shop divided among three handles, as three processes would have it. */
#ifndef UPW_TESTS_SCOPES_H
#define UPW_TESTS_SCOPES_H

#include "support/shop.h"

enum { SCOPES = 3, SCOPE_BUCKETS = 8 };

/* For scope `which`, without a background thread. It has the buckets b with b % SCOPES == which. */
upw_open_options scope_options(size_t which);
upw_table *scope_open(const shop *s, size_t which);
void scopes_open(const shop *s, upw_table *out[SCOPES]);
void scopes_close(upw_table *scopes[SCOPES]);

/* As shop_write, but each row goes through the scope that has it. */
void scopes_write(const shop *s, upw_table *const scopes[SCOPES], size_t first, size_t end);

/* The three steps of a query in parts. It fills in struct_size. */
upw_status scopes_try(upw_table *const scopes[SCOPES], upw_query query, upw_batch **out);
/* Checks that they give just what a newly opened handle does, and returns the number of rows. */
size_t scopes_expect_same(const shop *s, upw_table *const scopes[SCOPES], upw_query query);
/* Checks that the scopes have the model's rows between them, each once. */
void scopes_expect_model(const shop *s, upw_table *const scopes[SCOPES]);

#endif
