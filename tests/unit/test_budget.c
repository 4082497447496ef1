#include "manager/budget/budget.h"
#include "tests/unit/unit.h"

static const int64_t large = 16 * MIB;

static void a_full_stage_holds_back_only_its_own_tenant_s_large_claims(void **state)
{
    struct budget budget = {0};
    struct share red = {.budget = &budget}, blue = {.budget = &budget};
    struct claim held = {.share = &red, .stage = STAGE_REPLY}, next = held;

    claim_set(&held, TENANT_STAGE_LIMIT);
    assert_false(claim_has_room(&next, large));
    assert_false(claim_is_overdrawn(&next, large));
    assert_true(claim_has_room(&next, SMALL_CLAIM));
    assert_true(claim_has_room(&(struct claim){.share = &red, .stage = STAGE_RESULT}, large));
    assert_true(claim_has_room(&(struct claim){.share = &blue, .stage = STAGE_REPLY}, large));

    claim_set(&held, 2 * TENANT_STAGE_LIMIT);
    assert_true(claim_is_overdrawn(&next, large));
    claim_set(&held, 0);
    assert_true(claim_has_room(&next, large));
    assert_int_equal(budget.held[STAGE_REPLY], 0);
}

static void when_all_is_taken_each_tenant_still_moves_one_claim(void **state)
{
    struct budget budget = {0};
    struct share others = {.budget = &budget}, late = {.budget = &budget};
    struct claim rest = {.share = &others}, first = {.share = &late}, second = first;

    claim_set(&rest, TOTAL_STAGE_LIMIT);
    assert_true(claim_has_room(&first, large));
    claim_set(&first, MIB);
    claim_set(&second, MIB);
    assert_true(claim_has_room(&first, large));
    assert_false(claim_has_room(&second, large));
}

static void evict(void *arg)
{
    claim_set(arg, 0);
}

static void only_as_many_stalled_clients_make_way_as_must(void **state)
{
    struct budget budget = {0};
    struct share share = {.budget = &budget};
    const int64_t stalled_for_ms[] = {0, 60000, 30000};
    struct claim claims[3], next = {.share = &share};

    for (int i = 0; i < 3; i++) {
        claims[i] = (struct claim){.share = &share,
                                   .stalled_since_ms = monotonic_ms() - stalled_for_ms[i],
                                   .evict = evict,
                                   .arg = &claims[i]};
        claim_set(&claims[i], TENANT_STAGE_LIMIT / 3);
    }
    assert_true(claim_has_room(&next, large));
    assert_true(claims[0].bytes > 0 && claims[1].bytes == 0 && claims[2].bytes > 0);
    claim_set(&claims[0], TENANT_STAGE_LIMIT);
    assert_false(claim_has_room(&next, large));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_stage_holds_back_only_its_own_tenant_s_large_claims),
        cmocka_unit_test(when_all_is_taken_each_tenant_still_moves_one_claim),
        cmocka_unit_test(only_as_many_stalled_clients_make_way_as_must),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
