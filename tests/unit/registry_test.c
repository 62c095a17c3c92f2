#include "store/registry.h"

#include <fcntl.h>

#include "base/folder.h"
#include "base/text.h"
#include "keeper/sweep.h"
#include "tests/unit/test.h"

#define CROWD 160

static struct sandbox_id id_of(unsigned number)
{
    struct sandbox_id id;

    text_format(id.text, sizeof id.text, "%x%035u", number % 16, number);
    return id;
}

static bool is_there(int run, unsigned number)
{
    return faccessat(run, id_of(number).text, F_OK, 0) == 0;
}

/* Creates a run directory with `count` sandboxes, of which the first is alive. */
static int populate(const char *name, unsigned count)
{
    int run = folder_make(folder_open(AT_FDCWD, scratch_folder()), name, 0700, &err);

    MUST(run >= 0 && registry_add(run, id_of(0).text, &err) >= 0);
    for (unsigned i = 1; i < count; i++)
        MUST(close(registry_add(run, id_of(i).text, &err)) == 0);
    return run;
}

TEST(a_partial_sweep_of_a_few_leaves_only_the_living)
{
    int run = populate("few", SWEEP_FEW);

    sweep_folder(run, '0');
    for (unsigned i = 0; i < SWEEP_FEW; i++)
        ck_assert(is_there(run, i) == (i == 0));
}

TEST(a_partial_sweep_of_a_crowd_takes_its_digit_and_a_whole_one_the_rest)
{
    int run = populate("crowd", CROWD);
    unsigned left = 0;

    sweep_folder(run, '7');
    for (unsigned i = 0; i < CROWD; i++) {
        ck_assert(i % 16 != 7 || !is_there(run, i));
        left += is_there(run, i);
    }
    ck_assert_uint_ge(left, CROWD - CROWD / 16 - SWEEP_FEW);

    sweep_folder(run, SWEEP_ALL);
    for (unsigned i = 0; i < CROWD; i++)
        ck_assert(is_there(run, i) == (i == 0));
}
