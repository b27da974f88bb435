/* The files of a small table of bands (bands.h) that has rows in every tier and an index of each
 * type. They have the same names and order in every process. */
#ifndef UPW_TESTS_SAMPLE_TABLE_H
#define UPW_TESTS_SAMPLE_TABLE_H

#include "support/actor.h"

typedef struct sample_file {
    char *path;
    buffer *content;
} sample_file;

typedef VEC(sample_file) sample_files;

/* Made on first use, and kept. There are fewer than 256. */
const sample_files *sample_table(void);
/* A new disk with those files, of which the one at `replaced` holds `content` instead. */
sim_disk *sample_table_with(size_t replaced, slice content);

#endif
