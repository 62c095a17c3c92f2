/* Moves a snapshot as the nodes of a cluster do, with no guest.
 *
 *     lender KEY_FILE URL NAME [repair]   lends it, says so, and takes it back when stdin ends
 *     lender KEY_FILE URL                 borrows it, and prints its policy and its facts; and
 * again for each byte of stdin */
#include <stdio.h>

#include "base/log.h"
#include "sandbox/snapshots.h"
#include "sandbox/transfer/snapshots.h"

static int lend(const char *url, const char *name, bool repair, struct error *err)
{
    AUTO(snapshot_close) struct snapshot snapshot = SNAPSHOT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;

    TRY(named_open(&snapshot, &manifest, name, err));
    TRY(snapshot_lend(&snapshot, manifest.source, url, repair, &client, err));
    puts("lent");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}

static int borrow(const char *url, struct error *err)
{
    AUTO(pulled_snapshot_close) struct pulled_snapshot pulled = PULLED_SNAPSHOT_INIT;

    TRY(snapshot_pull(&pulled, url, &(struct progress){0}, err));

    AUTO_JSON *found = json_pack("[OO]", pulled.snapshot.policy, pulled.snapshot.facts);
    json_dumpf(found, stdout, 0);
    putchar('\n');
    fflush(stdout);
    return 0;
}

static int run(int argc, char **argv, struct error *err)
{
    struct bundle_key key;

    TRY(key_file_read(&key, argv[1], err));
    snapshot_set_loan_key(&key);
    TRY(transfer_share_credentials(err));
    if (argc > 3)
        return lend(argv[2], argv[3], argc > 4, err);
    do
        TRY(borrow(argv[2], err));
    while (getchar() != EOF);
    return 0;
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc < 3)
        return EXIT_FAILURE;
    if (run(argc, argv, &err) == 0)
        return EXIT_SUCCESS;
    log_failure(&err);
    return EXIT_FAILURE;
}
