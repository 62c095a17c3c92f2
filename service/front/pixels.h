/* Makes a picture from a hostile guest safe to show in a user's browser. */
#pragma once

#include "base/file.h"

#define PIXELS_SIDE_MAX 4096
#define PIXELS_FILE_MAX (8 * MIB)

/* Decodes a baseline JPEG, and encodes its pixels as a new one. Nothing else of it is kept. */
int pixels_transcode(const void *jpeg, size_t size, struct blob *clean, struct error *err);
