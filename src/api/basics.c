/* The calls that concern no table. */
#include "base/interrupt.h"
#include "base/mem.h"

const char *upw_version(void) {
    return UPW_VERSION;
}

const char *upw_status_name(upw_status status) {
    static const char *const names[] = {
        [UPW_OK] = "ok",
        [UPW_INVALID] = "invalid",
        [UPW_NOT_FOUND] = "not_found",
        [UPW_EXISTS] = "exists",
        [UPW_UNSUPPORTED] = "unsupported",
        [UPW_LIMIT] = "limit",
        [UPW_NO_MEMORY] = "no_memory",
        [UPW_IO] = "io",
        [UPW_CORRUPT] = "corrupt",
        [UPW_BUSY] = "busy",
        [UPW_FENCED] = "fenced",
        [UPW_CONFLICT] = "conflict",
        [UPW_OUTCOME_UNKNOWN] = "outcome_unknown",
        [UPW_EXPIRED] = "expired",
        [UPW_CANCELLED] = "cancelled",
        [UPW_CLOSED] = "closed",
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}

void upw_free(void *memory) {
    mem_free(memory);
}

void upw_set_allocator(const upw_allocator *allocator) {
    mem_set_allocator(allocator);
}

void upw_set_interrupt(const upw_interrupt *interrupt) {
    interrupt_swap(interrupt ? *interrupt : (upw_interrupt){0});
}
