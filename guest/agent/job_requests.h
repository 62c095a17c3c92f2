/* Serves the host's requests about jobs. Each takes a struct process_request, except the first. */
#pragma once

#include "guest/channel.h"

int job_requests_list(struct channel *channel, struct frame *request, struct error *err);
int job_requests_wait(struct channel *channel, struct frame *request, struct error *err);
int job_requests_read(struct channel *channel, struct frame *request, struct error *err);
int job_requests_write(struct channel *channel, struct frame *request, struct error *err);
int job_requests_signal(struct channel *channel, struct frame *request, struct error *err);
int job_requests_resize(struct channel *channel, struct frame *request, struct error *err);
