/* Which node has which sandbox. A sandbox never moves, so what is known once stays true. */
#pragma once

#include "service/nomad/nomad.h"

/* Before the first fork. */
int routing_open(struct error *err);
void routing_note(const char *id, const struct node *node);
