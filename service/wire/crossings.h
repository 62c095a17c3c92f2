/* The ways in which data crosses between a person's computer and a remote browser. The operator can
 * turn each of them off. */
#pragma once

enum crossing {
    CROSSING_COPY = 1 << 0,
    CROSSING_PASTE = 1 << 1,
    CROSSING_DOWNLOAD = 1 << 2,
    CROSSING_UPLOAD = 1 << 3,
};

/* The flags that set bits in `closed`, which is a uint64_t. */
/* clang-format off */
#define CROSSING_FLAGS(closed)                                                                     \
    {"no-view-copy", FLAG_BIT, &(closed), NULL, "a view page may not copy text out of its browser",\
     .number = CROSSING_COPY},                                                                     \
    {"no-view-paste", FLAG_BIT, &(closed), NULL, "it may not paste text into the browser",         \
     .number = CROSSING_PASTE},                                                                    \
    {"no-view-download", FLAG_BIT, &(closed), NULL, "it may not save the browser's downloads",     \
     .number = CROSSING_DOWNLOAD},                                                                 \
    {"no-view-upload", FLAG_BIT, &(closed), NULL, "it may not send files to the browser",          \
     .number = CROSSING_UPLOAD}
/* clang-format on */
