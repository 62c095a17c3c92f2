/* A checksum of a whole file. It is the same whether the file's zeros are stored or are holes. */
#pragma once

#include "base/error.h"

struct digest {
    char text[17]; /* hexadecimal */
};

/* Computes the file's digest, and caches it in an extended attribute along with the modification
 * time. Later calls read the file again only if it has been written or copied since. */
int digest_file(int fd, struct digest *digest, struct error *err);
