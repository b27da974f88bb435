#include "support/rivals.h"

static void open_both(rivals *r) {
    OK(sim_open(r->disk, &r->ours, &test_err));
    OK(sim_open(r->disk, &r->theirs, &test_err));
}

static void close_both(rivals *r) {
    store_unref(r->ours);
    store_unref(r->theirs);
}

rivals rivals_new(uint64_t seed) {
    rivals r = {sim_disk_new(seed)};
    r.env = sim_env(r.disk);
    open_both(&r);
    return r;
}

void rivals_reboot(rivals *r) {
    sim_lose_power(r->disk);
    close_both(r);
    open_both(r);
}

void rivals_free(rivals *r) {
    close_both(r);
    sim_disk_free(r->disk);
}

int rivals_set_up(void **state) {
    static rivals r;
    r = rivals_new(test_setting("UPWELL_SEED", 1));
    *state = &r;
    return 0;
}

int rivals_tear_down(void **state) {
    rivals_free(*state);
    return 0;
}

void damage_every_byte(store *s, const char *path, upw_status (*read)(void *context),
                       void *context) {
    buffer *stored, *copy;
    OK(store_get(s, path, &stored, &test_err));
    OK(buffer_copy(buffer_slice(stored), &copy, &test_err));
    for (size_t step = 0; step < 9 * copy->size; step++) {
        size_t at = step / 9, bit = step % 9;
        slice damaged = slice_of(copy->data, bit == 8 ? at : copy->size);
        copy->data[at] ^= (uint8_t)(1 << bit);
        OK(store_put(s, path, &damaged, 1, PUT_SYNC, &test_err));
        copy->data[at] = stored->data[at];
        upw_status rc = read(context);
        if (rc != UPW_OK && rc != UPW_CORRUPT)
            fail_msg("%s, byte %zu, bit %zu: status %d: %s", path, at, bit, rc, test_err.message);
    }
    slice whole = buffer_slice(stored);
    OK(store_put(s, path, &whole, 1, PUT_SYNC, &test_err));
    OK(read(context));
    buffer_unref(copy);
    buffer_unref(stored);
}
