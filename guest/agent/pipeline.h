/* Connects a function that sends frames to one that receives them. */
#pragma once

#include "guest/channel.h"

typedef int pipeline_stage(struct channel *channel, void *context, struct error *err);

/* Runs `produce` on a new thread and `consume` on this one, with a channel between them. If the
 * producer fails, the consumer's next receive fails with that error. */
int pipeline_run(pipeline_stage *produce, pipeline_stage *consume, void *context,
                 struct error *err);
