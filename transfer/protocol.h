/* What the library and dayfly-transfer say to each other, in the messages of base/message.h.
 *
 * The program does all that touches a store or a stream, without privilege. It is handed open
 * files, and never creates one on this host. The requests come in one of these orders:
 *
 *     to send:     "open", then "send" with the bundle and its files
 *     to receive:  "open", "manifest", then "fill" with the files that this host lacks
 *     to compare:  "open", "manifest", "digest" with a file, then "date" for the manifest's time
 *     to remove:   "open", then "remove_template" or "prune"
 *
 * Lines of progress can come before an answer. */
#pragma once

#include "base/message.h"
#include "transfer/bundle.h"
#include "transfer/key_file.h"

/* The program inherits its connection to the library as this descriptor. */
#define TRANSFER_FD 3
