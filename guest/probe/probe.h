/* What the host knows of dayfly-probe, whose verbs are in main.c. */
#pragma once

#define PROBE_SLEEP_MS 500
