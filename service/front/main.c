/* dayfly-front: the half of dayflyd that speaks HTTP, in a jail, with a thread for each client. */
#include <arpa/inet.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/seccomp.h"
#include "service/front/handlers.h"

#define STACK_SIZE (256 * KIB)
#define FULL_RETRY_US 2000

extern const struct sock_fprog filter_front;

struct client {
    int fd;
    size_t place;
    int64_t waiting_since; /* NEVER while a worker serves it */
    struct exchange exchange;
};

/* Guards `clients`, and the `waiting_since` of each. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct client *clients[FRONT_CLIENTS_MAX];

static void note_served(struct exchange *exchange, bool served)
{
    pthread_mutex_lock(&lock);
    CONTAINER_OF(exchange, struct client, exchange)->waiting_since = served ? NEVER : clock_now();
    pthread_mutex_unlock(&lock);
}

static void remove_client(struct client *client)
{
    pthread_mutex_lock(&lock);
    clients[client->place] = NULL;
    pthread_mutex_unlock(&lock);
    close(client->fd);
    free(client);
}

static void *run_client(void *context)
{
    struct client *client = context;

    client_serve(&client->exchange, client->fd);
    remove_client(client);
    return NULL;
}

/* Adds the client to the table. If the table is full, this disconnects the longest idle client and
 * returns false. Clients with a call in progress are left alone, since the broker limits those. */
static bool try_to_add(struct client *client)
{
    struct client *idlest = NULL;
    size_t place = 0;

    pthread_mutex_lock(&lock);
    for (; place < FRONT_CLIENTS_MAX && clients[place]; place++) {
        if (clients[place]->waiting_since < (idlest ? idlest->waiting_since : NEVER))
            idlest = clients[place];
    }
    if (place < FRONT_CLIENTS_MAX) {
        client->place = place;
        clients[place] = client;
    } else if (idlest) {
        shutdown(idlest->fd, SHUT_RDWR);
    }
    pthread_mutex_unlock(&lock);
    return place < FRONT_CLIENTS_MAX;
}

static void accept_client(const struct site *site, const pthread_attr_t *attributes)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = {0};
    AUTO_CLOSE int fd = accept4(FRONT_LISTENER, &peer.any, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
    struct client *client = fd < 0 ? NULL : malloc(sizeof *client);
    pthread_t thread;

    if (!client) {
        usleep(FULL_RETRY_US);
        return;
    }
    client->fd = fd_take(&fd);
    client->waiting_since = clock_now();
    client->exchange.site = site;
    client->exchange.note_served = note_served;
    inet_ntop(peer.any.sa_family,
              peer.any.sa_family == AF_INET ? (void *)&peer.v4.sin_addr
                                            : (void *)&peer.v6.sin6_addr,
              client->exchange.peer, sizeof client->exchange.peer);
    while (!try_to_add(client))
        usleep(FULL_RETRY_US);
    if (pthread_create(&thread, attributes, run_client, client) != 0)
        remove_client(client);
}

static void *do_nothing(void *nothing)
{
    return nothing;
}

int main(int argc, char **argv)
{
    pthread_attr_t attributes;
    pthread_t first;
    struct error err;

    log_init("dayfly-front", LOG_INFO);
    if (argc != 4) {
        log_error("only dayflyd starts this program");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    setrlimit(RLIMIT_DATA, &(struct rlimit){FRONT_MEMORY_MAX, FRONT_MEMORY_MAX});
    json_seed();
    tzset();                 /* gmtime_r would otherwise look for a file, on its first use */
    mallopt(M_ARENA_MAX, 1); /* with more arenas, libc would read files */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    /* libc installs signal handlers when it starts its first thread. The filter forbids that, so
     * start one now. */
    if (pthread_create(&first, NULL, do_nothing, NULL) == 0)
        pthread_join(first, NULL);
    if (seccomp_confine(&filter_front, &err) < 0) {
        log_failure(&err);
        return EXIT_FAILURE;
    }
    for (struct site site = {argv[1], argv[2], FRONT_BROKER, strtoull(argv[3], NULL, 10)};;)
        accept_client(&site, &attributes);
}
