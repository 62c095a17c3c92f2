/* Logs what the kernel itself routed or refused, as its packet log reports that. */
#pragma once

#include "net/gateway/gateway.h"

int packets_open(struct gateway *owner, int fd, struct error *err);
