/* Passes requests about code cells to the program that runs them, if the template has one. */
#pragma once

#include "guest/channel.h"

/* Serves a FRAME_CELL. The program gets the connection, and answers the host itself. */
int cells_hand_over(struct channel *channel, const struct frame *request, struct error *err);
