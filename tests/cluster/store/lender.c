/* Moves a snapshot as the nodes of a cluster do, with no guest.
 *
 *     lender KEY_FILE URL NAME [repair]   lends it, says so, and takes it back when stdin ends
 *     lender KEY_FILE URL                 borrows it, and prints its policy and its facts; and
 * again for each byte of stdin */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "sandbox/snapshots.h"
#include "store/nameless.h"

static struct dayfly_transfer_options options = {sizeof options, DAYFLY_TRANSFER_TRUST};

static int lend(const char *url, const char *name, bool repair, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};

    options.flags = repair ? DAYFLY_TRANSFER_REPAIR : 0;
    TRY(named_open(NULL, &manifest, name, STORED_WHOLE, err));

    dayfly_snapshot *snapshot = dayfly_snapshot_open(name, NULL);
    int result = snapshot ? dayfly_snapshot_lend(snapshot, manifest.source, url, &options) : -1;
    if (result == 0)
        puts("lent");
    fflush(stdout);
    while (result == 0 && getchar() != EOF)
        continue;
    dayfly_snapshot_close(snapshot);
    return result;
}

static int borrow(const char *url)
{
    dayfly_snapshot *snapshot = dayfly_snapshot_open(url, &options);

    if (!snapshot)
        return -1;

    AUTO_JSON *found = json_pack("[Oo]", snapshot->files.policy,
                                 json_write_fields(spec_fields, &snapshot->files.spec));
    json_dumpf(found, stdout, 0);
    putchar('\n');
    fflush(stdout);
    dayfly_snapshot_close(snapshot);
    return 0;
}

static int run(int argc, char **argv, struct error *err)
{
    static char path[32];
    int cache = nameless_make_in_memory(err);

    TRY(cache);
    text_format(path, sizeof path, "/proc/self/fd/%d", cache);
    options.key_file = argv[1];
    options.credentials_cache = path;
    if (argc > 3)
        return lend(argv[2], argv[3], argc > 4, err);
    do
        TRY(borrow(argv[2]));
    while (getchar() != EOF);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return EXIT_FAILURE;
    if (run(argc, argv, last_error()) == 0)
        return EXIT_SUCCESS;
    log_failure(last_error());
    return EXIT_FAILURE;
}
