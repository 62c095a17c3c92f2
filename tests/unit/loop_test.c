#include "base/loop.h"

#include "base/clock.h"
#include "tests/unit/test.h"

static struct loop loop;
static struct alarm alarms[3];
static char rung[8];

static void note(struct alarm *alarm)
{
    rung[strlen(rung)] = (char)('a' + (alarm - alarms));
}

static void set(size_t number, int64_t deadline)
{
    alarms[number].ring = note;
    loop_set_alarm(&loop, &alarms[number], deadline);
}

TEST(alarms_ring_once_each_in_the_order_of_their_earliest_deadlines)
{
    int64_t last = deadline_in_ms(20);

    assert_ok(loop_open(&loop, &err));
    set(0, last);
    set(1, 2);
    set(1, deadline_in_ms(3600000));
    set(2, deadline_in_ms(3600000));
    set(2, 0);
    while (loop.alarms)
        loop_turn(&loop, NEVER);
    ck_assert_str_eq(rung, "cba");
    ck_assert_int_ge(clock_now(), last);
}

TEST(a_stopped_alarm_is_silent)
{
    assert_ok(loop_open(&loop, &err));
    for (size_t i = 0; i < ARRAY_LEN(alarms); i++)
        set(i, (int64_t)i + 1);
    loop_stop_alarm(&loop, &alarms[1]);
    loop_stop_alarm(&loop, &alarms[1]);
    for (int turn = 0; turn < 4; turn++)
        loop_turn(&loop, 0);
    ck_assert_str_eq(rung, "ac");
}
