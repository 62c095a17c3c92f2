/* Constants that dayfly-probe shares with the host. main.c describes the probe's commands. */
#pragma once

#define PROBE_SLEEP_MS 500
