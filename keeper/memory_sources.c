#include "keeper/memory_sources.h"

#include <fcntl.h>

#include "base/pagemap.h"
#include "keeper/keeper.h"
#include "keeper/layer_writer.h"
#include "store/huge_cache.h"

/* The first create from a bake makes its huge layer. That outlasts the sandbox, so it must not be
 * charged to a caller's cgroup. A VMM that cannot scan its pagemap would get no huge pages from it.
 */
static int open_huge_layer(const struct keeper *keeper)
{
    int layer = huge_cache_find(&keeper->frozen);

    if (layer >= 0 || !keeper->start.from_bake || keeper->start.in_callers_cgroup)
        return layer;

    AUTO_CLOSE int pagemap = pagemap_open(AT_FDCWD, "/proc/self/pagemap");
    if (pagemap < 0 || huge_cache_add(&keeper->frozen, &(struct error){0}) < 0)
        return -1;
    return huge_cache_find(&keeper->frozen);
}

static int await_layer(struct keeper *keeper, struct error *err)
{
    TRY(layer_writer_await(keeper->frozen.writer, err));
    fd_close(&keeper->frozen.writer);
    return 0;
}

static void on_writer(struct watch *watch, uint32_t events)
{
    struct keeper *keeper = CONTAINER_OF(watch, struct keeper, inherited_writer);
    struct error err;

    (void)events;
    loop_watch(&keeper->loop, watch, 0);
    if (await_layer(keeper, &err) < 0)
        keeper_end(keeper, false, "%s", err.message);
    else
        flattening_consider(keeper, FLATTEN_AT_START);
}

int memory_sources_open(struct memory_sources *sources, struct keeper *keeper, struct error *err)
{
    bool boots = keeper->start.boot || keeper->start.cold;

    *sources = (struct memory_sources){boots ? -1 : open_huge_layer(keeper), -1, -1};
    if (keeper->frozen.writer < 0)
        return 0;

    AUTO_CLOSE int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
    if (device < 0 || (sources->writer = layer_writer_connect(keeper->frozen.writer)) < 0)
        return await_layer(keeper, err);
    sources->userfaultfd = fd_take(&device);
    keeper->inherited_writer = (struct watch){keeper->frozen.writer, on_writer};
    if (loop_watch(&keeper->loop, &keeper->inherited_writer, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the layer's writer");
    return 0;
}

void memory_sources_close(struct memory_sources *sources)
{
    fd_close(&sources->huge_layer);
    fd_close(&sources->writer);
    fd_close(&sources->userfaultfd);
}
