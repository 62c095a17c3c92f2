/* The list of the files that a sandbox has changed. */
#include "sandbox/changes/comparison.h"
#include "sandbox/changes/held.h"

int dayfly_diff(dayfly_sandbox *sandbox, dayfly_snapshot *since, const char *path,
                dayfly_difference_fn *report, void *context)
{
    AUTO(comparison_free) struct comparison comparison = {0};
    AUTO_LAUNCHED *before = held_start_since(since, sandbox, last_error());
    char top[PATH_MAX];

    if (!before || comparison_make_of_path(&comparison, before, sandbox, sandbox, path, top) < 0)
        return -1;
    launch_abandon(&before);
    for (size_t i = 0; i < comparison.count; i++)
        TRY(comparison.each[i]->is_change ? comparison_report(comparison.each[i], report, context)
                                          : 0);
    return 0;
}
