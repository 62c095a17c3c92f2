/* Which processor a guest is shown, and so which hosts its snapshots fit. */
#pragma once

/* Each baseline has all of the one before it. */
enum cpu_level {
    CPU_HOST,
    CPU_V2,
    CPU_V3,
    CPU_V4,
};

/* Ends with NULL. */
extern const char *const cpu_level_names[];
