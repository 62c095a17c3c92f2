/* The flags of an egress policy, for "egress set" and each verb that makes a sandbox. */
#pragma once

#include "cli/cli.h"

extern const struct flag egress_flags[];
/* For a verb that never has an earlier policy to change, so that there is no denial to remove. */
extern const struct flag new_egress_flags[];

/* What those flags said. NULL, after a report, if that makes no sense. */
const struct dayfly_egress *egress_from_flags(const struct verb *verb);

bool egress_is_given(void);
