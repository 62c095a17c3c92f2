/* The wake hook: a program of the template that must act before a restored guest is used. */
#pragma once

#include "base/error.h"

enum hook_event {
    HOOK_SEAL = 'S',
    HOOK_FRESH = 'F',
    HOOK_COPY = 'C',
};

/* Takes a FRAME_SEAL: adopts the program that listens for wakes, if there is one. */
int hook_seal(struct error *err);

/* Tells it, and waits for its answer. With no hook, a fresh wake makes no system call. */
int hook_notify(enum hook_event event, struct error *err);
