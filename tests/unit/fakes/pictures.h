#pragma once

#include "base/file.h"

#define PICTURE_COMMENT "words of the guest's"

/* A black JPEG of 8 rows, with that comment. */
struct blob picture_make(unsigned width, bool progressive);
