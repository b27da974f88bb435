/* The outer structure of a data file, front to back:
 *
 *   page buffers and further global buffers, each on a 64-byte boundary
 *   in our files, the checksums: the last global buffer
 *   global buffer 0: the schema and the number of rows
 *   a Column message for each column
 *   the column table, then the global buffer table: pairs of u64 position and size
 *   the footer: u64 positions of the first Column and of the two tables, u32 counts of global
 *               buffers and of columns, u16 major and minor version, "LANC"
 *
 * The checksums are a u64 for each block of what precedes them (store/blob.h), zeros, and a *seal*:
 * a u64 magic number, the u64 size that the sums cover, and a u64 hash of everything after the
 * sums. A file that has one is *sealed*, which also says that Upwell wrote it.
 *
 * Lance's files have no checksums, so a file without a seal is read unverified. If damage to one
 * table entry could hide the seal, a damaged file of ours would be read that way too. So the seal
 * ends where buffer 0 begins, and either of two entries leads to it. */
#ifndef UPW_LANCE_FILE_CONTAINER_H
#define UPW_LANCE_FILE_CONTAINER_H

#include "lance/data_file_ref.h"
#include "store/blob.h"

enum { FOOTER_BYTES = 40, TABLE_ENTRY_BYTES = 16, FILE_SEAL_BYTES = 24, BUFFER_ALIGNMENT = 64 };
#define FILE_SEAL_MAGIC UINT64_C(0x316d757377707555)

#define COLUMN_TYPE_URL "/lance.encodings.ColumnEncoding"
/* The one ColumnEncoding in use: field 1, empty, which means plain pages. */
#define PLAIN_COLUMN slice_of("\x0a\x00", 2)
#define PAGE_TYPE_URL "/lance.encodings21.PageLayout"
#define PAGE_V20_TYPE_URL "/lance.encodings.ArrayEncoding"

typedef struct extent {
    uint64_t offset, size;
} extent;

/* Zeroed is safe to close. */
typedef struct container {
    blob *whole;
    /* Where page buffers are read: a view that verifies them, if the file is sealed. */
    blob *pages;
    bool sealed;
    file_version version;
    uint32_t column_count, buffer_count;
    const uint8_t *column_table, *buffer_table;
} container;

/* How many of its last bytes to fetch along with a remote file of that size, which may be 0 for
 * unknown. They mostly hold all that opening reads, and unless the file is large its checksums. */
uint64_t container_likely_tail(uint64_t file_size);
/* `name` appears in checksum errors. Takes its own reference. */
STATUS container_open(container *c, blob *file, const char *name, upw_error *err);
void container_close(container *c);
/* The index must be below the count. */
STATUS container_column(const container *c, uint32_t index, slice *out, upw_error *err);
STATUS container_buffer(const container *c, uint32_t index, slice *out, upw_error *err);

/* The seal's hash, from the bytes that lie between the sums and it, and those after it. */
uint64_t seal_hash(slice before, slice after);

#endif
