/* A checksum of a whole file, which is the same whether or not its zeros are holes. */
#pragma once

#include "base/error.h"

struct digest {
    char text[17]; /* hexadecimal */
};

/* Reads the file only if it has been written or copied since the last call for it: the result is
 * kept with the file's time of modification, in an extended attribute. */
int digest_file(int fd, struct digest *digest, struct error *err);
