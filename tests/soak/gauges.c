#include "gauges.h"

#include <dirent.h>
#include <ftw.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double seconds_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double thread_seconds(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

double process_seconds(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void sleep_until(double seconds) {
    struct timespec end = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) != 0) continue;
}

uint64_t anonymous_bytes(void) {
    FILE *status = fopen("/proc/self/status", "re");
    assert_non_null(status);
    uint64_t kibibytes = 0;
    char line[256];
    while (fgets(line, sizeof line, status))
        if (strstr(line, "RssAnon:") || strstr(line, "RssShmem:") || strstr(line, "VmSwap:"))
            kibibytes += strtoull(strchr(line, ':') + 1, NULL, 10);
    fclose(status);
    assert_true(kibibytes > 0);
    return kibibytes << 10;
}

uint64_t allocated_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

uint64_t handle_count(void) {
    FILE *mappings = fopen("/proc/self/maps", "re");
    DIR *descriptors = opendir("/proc/self/fd");
    assert_non_null(mappings);
    assert_non_null(descriptors);
    uint64_t count = 0;
    for (int c; (c = getc(mappings)) != EOF;) count += c == '\n';
    while (readdir(descriptors)) count++;
    fclose(mappings);
    closedir(descriptors);
    return count;
}

static disk_use tally;

static int count_file(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)place;
    if (kind == FTW_NS) return 0;
    tally.bytes += (uint64_t)info->st_blocks * 512 / (kind == FTW_F ? MAX(info->st_nlink, 1) : 1);
    tally.files += !strstr(path, "/manifest/");
    return 0;
}

disk_use disk_use_of(const char *directory) {
    for (int attempt = 0; attempt < 10; attempt++) {
        tally = (disk_use){0};
        if (nftw(directory, count_file, 16, FTW_PHYS) == 0) return tally;
    }
    fail_msg("cannot walk %s", directory);
    return tally;
}

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double quantile(double *values, size_t count, double share) {
    assert_true(count > 0);
    qsort(values, count, sizeof *values, compare_values);
    return values[(size_t)(share * (double)(count - 1))];
}
