#include "service/broker/settings.h"

struct settings settings = {
    .idle_ms = 300000, .sandboxes_max = 1000, .memory_reserve_mib = 256, .peer_port = 7879};
