/* The keeper's side of its connections with the library. */
#pragma once

#include "keeper/keeper.h"

/* Listens on the socket in the sandbox's folder, and makes the creator's connection the owner of
 * the sandbox. */
int control_open(struct keeper *keeper, int creator, struct error *err);

/* Stops listening, and tells everyone who is connected or waiting why the sandbox ends. Their
 * connections close when the keeper exits. */
void control_announce_ending(struct keeper *keeper);

/* True if the sandbox must end with one of its clients. */
bool control_is_attached(const struct keeper *keeper);
