#include "guest/agent/pipeline.h"

#include <errno.h>
#include <pthread.h>

#include "base/socket.h"

struct producer {
    pipeline_stage *produce;
    void *context;
    struct channel channel;
};

static void *run_producer(void *context)
{
    struct producer *producer = context;
    struct error err;

    if (producer->produce(&producer->channel, producer->context, &err) < 0)
        channel_send_failure(&producer->channel, &err);
    shutdown(producer->channel.fd, SHUT_WR);
    return NULL;
}

int pipeline_run(pipeline_stage *produce, pipeline_stage *consume, void *context, struct error *err)
{
    AUTO(channel_close) struct channel receiving = CHANNEL_INIT, sending = CHANNEL_INIT;
    AUTO_CLOSE int other = -1;
    int fd = socket_pair(SOCK_STREAM, &other, err);
    pthread_t thread;

    TRY(fd);
    TRY(channel_open(&receiving, fd, FRAME_MAX, err));
    TRY(channel_open(&sending, fd_take(&other), 0, err));

    struct producer producer = {produce, context, sending};
    if ((errno = pthread_create(&thread, NULL, run_producer, &producer)) != 0)
        return error_errno(err, "the guest cannot start a thread");

    int result = consume(&receiving, context, err);
    channel_close(&receiving);
    pthread_join(thread, NULL);
    return result;
}
