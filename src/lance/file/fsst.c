/* A stored table is a u64 header, the symbols as u64, and a byte with the size of each. The header
 * has "FSST" in its high half, a switch in bit 24 and the number of symbols in its low byte. */
#include "lance/file/fsst.h"

enum { MAGIC = 0x46535354, SWITCHED_ON = 1 << 24 };

upw_status fsst_table_parse(slice stored, fsst_table **out, upw_error *err) {
    uint64_t header = stored.size >= 8 ? load_u64(stored.data) : 0;
    size_t count = header & 0xff;
    if (header >> 32 != MAGIC || stored.size < 8 + 9 * count)
        return FAIL(err, UPW_CORRUPT, "an FSST symbol table is malformed");
    *out = NULL;
    if (!(header & SWITCHED_ON)) return UPW_OK;
    const uint8_t *sizes = stored.data + 8 + 8 * count;
    for (size_t i = 0; i < count; i++)
        if (sizes[i] > 8) return FAIL(err, UPW_CORRUPT, "an FSST symbol has %u bytes", sizes[i]);
    TRY(NEW(*out, 1, err));
    memcpy((*out)->symbols, stored.data + 8, 8 * count);
    memcpy((*out)->sizes, sizes, count);
    return UPW_OK;
}

static inline bool has_escape(uint64_t codes) {
    return ((~codes - 0x0101010101010101u) & codes & 0x8080808080808080u) != 0;
}

/* Many strings are decoded as one, which spares a mispredicted branch at the end of each. */
void fsst_decode(const fsst_table *t, slice codes, uint8_t *text, uint32_t *positions) {
    uint32_t size = 0;
    for (size_t i = 0; i < codes.size;) {
        if (codes.size - i >= 8 && !has_escape(load_u64(codes.data + i))) {
#pragma GCC unroll 8
            for (size_t k = 0; k < 8; k++) {
                uint8_t code = codes.data[i + k];
                positions[i + k] = size;
                store_u64(text + size, t->symbols[code]);
                size += t->sizes[code];
            }
            i += 8;
            continue;
        }
        for (; i < codes.size && codes.data[i] != FSST_ESCAPE; i++) {
            uint8_t code = codes.data[i];
            positions[i] = size;
            store_u64(text + size, t->symbols[code]);
            size += t->sizes[code];
        }
        if (i < codes.size) positions[i++] = size;
        if (i < codes.size) {
            positions[i] = size;
            text[size++] = codes.data[i++];
        }
    }
    positions[codes.size] = size;
}

size_t fsst_decode_one(const fsst_table *t, slice codes, uint8_t *text) {
    size_t size = 0;
    for (size_t i = 0; i < codes.size; i++) {
        uint8_t code = codes.data[i];
        if (LIKELY(code != FSST_ESCAPE)) {
            store_u64(text + size, t->symbols[code]);
            size += t->sizes[code];
        } else if (++i < codes.size) {
            text[size++] = codes.data[i];
        }
    }
    return size;
}
