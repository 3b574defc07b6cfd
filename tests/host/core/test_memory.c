/* The host's own allocator. */
#include <unistd.h>

#include <ophost/testing.h>

/* Whether the kernel lists the flag "hg" for the mapping that holds `address`. */
static bool wants_huge_pages(const void *address) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    assert_non_null(maps);
    bool inside = false, found = false;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest = NULL;
        uintptr_t begin = strtoull(line, &rest, 16), place = (uintptr_t)address;
        if (*rest == '-') inside = begin <= place && place < strtoull(rest + 1, NULL, 16);
        found |= inside && strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " hg");
    }
    assert_int_equal(fclose(maps), 0);
    return found;
}

static void only_large_tensors_ask_for_huge_pages(void **state) {
    (void)state;
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) {
        print_message("this kernel has no transparent huge pages\n");
        skip();
    }
    oph_host *host = NULL;
    oph_assert_ok(oph_host_create(NULL, &host));
    for (int64_t bytes = 1 << 20; bytes <= 8 << 20; bytes *= 8) {
        oph_value *value = NULL;
        oph_assert_ok(oph_value_create(host, OPH_UINT8, 1, &bytes, &value));
        const uint8_t *middle = oph_u8(oph_value_tensor(value)) + bytes / 2;
        assert_int_equal(wants_huge_pages(middle), bytes == 8 << 20);
        oph_value_release(value);
    }
    oph_host_release(host);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_large_tensors_ask_for_huge_pages)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
