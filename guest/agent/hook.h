/* The wake hook: a program of the template that must act before a restored guest is used. */
#pragma once

#include "base/error.h"

enum hook_event {
    HOOK_SEAL = 'S',
    HOOK_FRESH = 'F',
    HOOK_COPY = 'C',
};

/* Handles a FRAME_SEAL: connects to the program that listens for wakes, if there is one, and sends
 * it HOOK_SEAL. */
int hook_seal(struct error *err);

/* Sends an event to the hook, and waits for its reply. If there is no hook, HOOK_FRESH makes no
 * system call. */
int hook_notify(enum hook_event event, struct error *err);
