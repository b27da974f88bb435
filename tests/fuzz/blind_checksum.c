/* In the fuzzers' build this stands in for the hash of every stored checksum, so that a changed
 * byte reaches the parser behind the check, as it does in a file that was made to pass. */
#include <stddef.h>
#include <stdint.h>

uint64_t blind_checksum(const void *data, size_t size, uint64_t seed);

uint64_t blind_checksum(const void *data, size_t size, uint64_t seed) {
    (void)data, (void)size, (void)seed;
    return 0;
}
