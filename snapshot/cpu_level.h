/* The CPU level sets which features a guest sees, and so which hosts can restore its snapshots. */
#pragma once

/* Each baseline level includes all the features of the baseline before it. */
enum cpu_level {
    CPU_HOST,
    CPU_V2,
    CPU_V3,
    CPU_V4,
};

/* The name of each level. The list ends with NULL. */
extern const char *const cpu_level_names[];
