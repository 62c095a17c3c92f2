#include "sandbox/keeper/keeper.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

void keeper_end(struct keeper *keeper, bool orderly, const char *format, ...)
{
    va_list args;

    if (keeper->ending)
        return;
    va_start(args, format);
    vsnprintf(keeper->cause, sizeof keeper->cause, format, args);
    va_end(args);
    text_make_printable(keeper->cause, strlen(keeper->cause));
    keeper->ending = true;
    keeper->orderly = orderly;
}

void keeper_set_ttl(struct keeper *keeper, uint64_t ttl_ms)
{
    keeper->expiry = ttl_ms ? deadline_in_ms(ttl_ms) : NEVER;
}

uint64_t keeper_ttl_left(const struct keeper *keeper)
{
    return keeper->expiry == NEVER ? 0
                                   : (uint64_t)MAX((keeper->expiry - clock_now()) / NS_PER_MS, 1);
}
