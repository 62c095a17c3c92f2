#include "virtio/balloon.h"

#include <linux/virtio_balloon.h>

#include "base/clock.h"

/* The statistics queue and the reporting queue come last. Each exists only if its feature was
 * negotiated. */
enum {
    INFLATE_QUEUE,
    DEFLATE_QUEUE,
    OPTIONAL_QUEUES,
    QUEUE_COUNT = OPTIONAL_QUEUES + 2
};

struct balloon {
    struct device device;
    struct balloon_goals goals;
    struct balloon_report news;
    bool statistics_read; /* whether the statistics that are in the queue have been read */
    int64_t poll_at;
};

static struct balloon *balloon_of(struct device *device)
{
    return CONTAINER_OF(device, struct balloon, device);
}

static bool has_agreed(const struct device *device, unsigned feature)
{
    return device->registers.features & FEATURE(feature);
}

static void release_pages(struct guest_memory *memory, uint64_t first, uint64_t end)
{
    uint64_t size = (end - first) * PAGE_BYTES;
    void *data = memory_translate(memory, first * PAGE_BYTES, size, ACCESS_READ);

    if (data)
        memory_release(memory, data, size);
}

/* Linux lists adjacent pages together, in rising or falling order, so free them as ranges. */
static void inflate(struct device *device, struct chain *chain)
{
    uint64_t first = 0, end = 0;
    uint32_t page;

    buffers_limit(&chain->readable, BALLOON_PAGES_MAX * sizeof page);
    while (buffers_read(&chain->readable, &page, sizeof page)) {
        if (page != end && page + UINT64_C(1) != first) {
            release_pages(device->memory, first, end);
            first = end = page;
        }
        first = MIN(first, page);
        end = MAX(end, page + UINT64_C(1));
    }
    release_pages(device->memory, first, end);
    device->counts[BALLOON_INFLATIONS]++;
}

/* There is nothing to do, because the host faults a page back in when the guest touches it. */
static void deflate(struct device *device, struct chain *chain)
{
    (void)chain;
    device->counts[BALLOON_DEFLATIONS]++;
}

static void take_report(struct device *device, struct chain *chain)
{
    for (unsigned i = 0; i < chain->writable.count; i++)
        memory_discard(device->memory, chain->writable.parts[i].iov_base,
                       chain->writable.parts[i].iov_len);
    device->counts[BALLOON_REPORTS]++;
    device->counts[BALLOON_REPORTED_BYTES] += chain->writable.size;
}

/* Serves one request and then yields. A request cannot be split, and it can list all of memory many
 * times over. */
static void serve_one(struct device *device, unsigned queue,
                      void (*serve)(struct device *device, struct chain *chain))
{
    struct chain chain;

    if (queue_pop(&device->queues[queue], &chain)) {
        serve(device, &chain);
        queue_push(&device->queues[queue], chain.head, 0);
        device_serve_later(device);
    }
}

static void read_statistics(struct balloon *balloon, struct buffers *list)
{
    struct virtio_balloon_stat entry;

    buffers_limit(list, sizeof entry * 4 * BALLOON_STATISTICS_MAX);
    while (buffers_read(list, &entry, sizeof entry)) {
        if (entry.tag < BALLOON_STATISTICS_MAX) {
            balloon->news.statistics[entry.tag] = entry.val;
            balloon->news.known |= 1U << entry.tag;
        }
    }
    balloon->device.counts[BALLOON_UPDATES]++;
    balloon->statistics_read = true;
}

/* The guest sends new statistics when it gets its buffer back. Until the next poll is due, the
 * buffer stays in the queue, where a restored device finds it again. */
static void serve_statistics(struct balloon *balloon, struct queue *queue)
{
    int64_t now = clock_now();
    struct chain chain;

    if (!queue_pop(queue, &chain))
        return;
    if (!balloon->statistics_read)
        read_statistics(balloon, &chain.readable);
    if (now < balloon->poll_at) {
        queue_unpop(queue);
        device_serve_at(&balloon->device, balloon->poll_at);
        return;
    }
    queue_push(queue, chain.head, 0);
    balloon->statistics_read = false;
    balloon->poll_at = now + balloon->goals.polling_seconds * NS_PER_SECOND;
    /* The next pop finds the queue empty, and so asks the guest for a notification. */
    device_serve_later(&balloon->device);
}

static void balloon_serve(struct device *device)
{
    unsigned queue = OPTIONAL_QUEUES;

    serve_one(device, INFLATE_QUEUE, inflate);
    serve_one(device, DEFLATE_QUEUE, deflate);
    if (has_agreed(device, VIRTIO_BALLOON_F_STATS_VQ))
        serve_statistics(balloon_of(device), &device->queues[queue++]);
    if (has_agreed(device, VIRTIO_BALLOON_F_REPORTING))
        serve_one(device, queue, take_report);
}

static void balloon_read_config(struct device *device, void *space)
{
    struct virtio_balloon_config *config = space;

    config->num_pages = balloon_of(device)->goals.pages;
    config->actual = balloon_of(device)->news.pages;
}

static void balloon_write_config(struct device *device, uint64_t offset, uint32_t value)
{
    if (offset == offsetof(struct virtio_balloon_config, actual))
        balloon_of(device)->news.pages = value;
}

static void balloon_reset(struct device *device)
{
    balloon_of(device)->news = (struct balloon_report){0};
    balloon_of(device)->statistics_read = false;
}

static void balloon_save(struct device *device, struct state_writer *writer)
{
    state_put(writer, "BALN", &balloon_of(device)->news, sizeof(struct balloon_report));
}

static int balloon_restore(struct device *device, struct state_reader *reader, struct error *err)
{
    return state_get(reader, "BALN", &balloon_of(device)->news, sizeof(struct balloon_report), err);
}

static void balloon_destroy(struct device *device)
{
    free(balloon_of(device));
}

static const struct device_ops balloon_ops = {
    .name = "balloon",
    .id = VIRTIO_ID_BALLOON,
    .queue_count = QUEUE_COUNT,
    .read_config = balloon_read_config,
    .write_config = balloon_write_config,
    .serve = balloon_serve,
    .reset = balloon_reset,
    .save = balloon_save,
    .restore = balloon_restore,
    .destroy = balloon_destroy,
};

/* PAGE_POISON is not offered, because a guest with it relies on the contents of free pages. */
int balloon_create(const struct device_host *host, const struct balloon_options *options,
                   struct device **created, struct error *err)
{
    uint64_t features = (options->goals.polling_seconds ? FEATURE(VIRTIO_BALLOON_F_STATS_VQ) : 0) |
                        (options->deflate_on_oom ? FEATURE(VIRTIO_BALLOON_F_DEFLATE_ON_OOM) : 0) |
                        (options->reporting ? FEATURE(VIRTIO_BALLOON_F_REPORTING) : 0);
    struct balloon *balloon = calloc(1, sizeof *balloon);

    if (!balloon)
        return error_errno(err, "cannot create the balloon");
    balloon->goals = options->goals;
    if (device_init(&balloon->device, &balloon_ops, features, host, err) < 0) {
        device_destroy(&balloon->device);
        return -1;
    }
    *created = &balloon->device;
    return 0;
}

void balloon_set_goals(struct device *device, struct balloon_goals goals)
{
    struct balloon *balloon = balloon_of(device);

    if (goals.polling_seconds != balloon->goals.polling_seconds)
        balloon->poll_at = 0;
    balloon->goals = goals;
    device_announce_config(device);
    device_serve_later(device);
}

const struct balloon_report *balloon_report(struct device *device)
{
    return &balloon_of(device)->news;
}
