/* A layer that is completed after its stream has ended, and the writer that serves its readers. */
#include "snapshot/deferred.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/socket.h"
#include "keeper/layer_writer.h"
#include "snapshot/stream.h"
#include "tests/unit/test.h"

#define SIZE (4 * HUGE_PAGE_BYTES)
#define TIMEOUT_MS 20000

static struct layer_run runs[] = {
    {1, PIECE_PAGES_MIN - 1, RUN_DATA},
    {100, 200, RUN_ZERO},
    {350, 2 * BLOCK_PAGES, RUN_DATA},
};
static const struct layer_run expected_pieces[] = {
    {350, 34, RUN_DATA},   {384, 128, RUN_DATA},  {512, 512, RUN_DATA},
    {1024, 128, RUN_DATA}, {1152, 128, RUN_DATA}, {1280, 94, RUN_DATA},
};
static const struct layer_index sent = {SIZE, runs, ARRAY_LEN(runs)};

static struct deferred_layer deferred;
static uint8_t *image;
static int layer;

/* Sends the layer from a child, which has exited by the time that this returns. */
static int receive(int (*send_layer)(int pipe))
{
    int ends[2];

    image = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    random_fill(1, image, SIZE);
    layer = file_holding("", 0);
    MUST(pipe(ends) == 0);

    pid_t sender = fork();
    if (sender == 0) {
        close(ends[0]);
        _exit(send_layer(ends[1]) < 0);
    }
    close(ends[1]);

    int result = stream_receive(ends[0], (struct layer_destination){layer, .deferred = &deferred},
                                SIZE, TIMEOUT_MS, &err);
    close(ends[0]);
    MUST(waitpid(sender, NULL, 0) == sender);
    return result;
}

static int send_whole(int pipe)
{
    return stream_send(pipe, &sent, image, &err);
}

static bool is_written(struct layer_run run)
{
    size_t size = run.count * PAGE_BYTES;
    AUTO_FREE uint8_t *found = malloc(size);

    MUST(io_pread(layer, found, size, run.first * PAGE_BYTES) == 0);
    return memcmp(found, image + run.first * PAGE_BYTES, size) == 0;
}

TEST(pieces_are_whole_blocks_or_quarters_and_never_short)
{
    AUTO(layer_index_free) struct layer_index pieces = {0};

    assert_ok(deferred_list_pieces(&sent, &pieces, &err));
    ck_assert_uint_eq(pieces.count, ARRAY_LEN(expected_pieces));
    ck_assert_mem_eq(pieces.runs, expected_pieces, sizeof expected_pieces);
}

TEST(the_number_of_pieces_is_limited)
{
    struct layer_run all = {0, (PIECES_MAX + 1) * BLOCK_PAGES, RUN_DATA};
    AUTO(layer_index_free) struct layer_index pieces = {0};

    assert_ok(deferred_list_pieces(&(struct layer_index){LAYER_SIZE_MAX, &all, 1}, &pieces, &err));
    ck_assert_uint_eq(pieces.count, PIECES_MAX);
}

TEST(pieces_outlast_their_sender_and_are_written_in_any_order)
{
    assert_ok(receive(send_whole));
    ck_assert(is_written(runs[0]) && !is_written(expected_pieces[0]) &&
              !is_written(expected_pieces[3]));

    assert_ok(deferred_write(&deferred, 3, &err));
    ck_assert(is_written(expected_pieces[3]) && !is_written(expected_pieces[0]));
    assert_ok(deferred_write(&deferred, 3, &err));
    assert_ok(deferred_write(&deferred, ARRAY_LEN(expected_pieces), &err));
    while (deferred.left > 0)
        assert_ok(deferred_write_next(&deferred, &err));
    ck_assert(is_written(runs[2]));
}

TEST(without_descriptors_to_spare_the_pieces_are_written_at_once)
{
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    assert_ok(receive(send_whole));
    ck_assert(deferred.left == 0 && is_written(runs[2]));
}

static int send_in_crumbs(int pipe)
{
    TRY(io_write(pipe, &(uint64_t){1}, sizeof(uint64_t)));
    TRY(io_write(pipe, &runs[2], sizeof runs[2]));
    for (;;)
        TRY(vmsplice(pipe, &(struct iovec){image, 1}, 1, 0));
}

TEST(a_stream_of_crumbs_that_fills_a_pipe_is_refused)
{
    assert_fails(receive(send_in_crumbs), EPROTO, "not in whole pages");
}

/* Runs the writer in a child, and returns the keepers' end of its socket. The connections are made
 * first, so the writer cannot finish before it has them. */
static int start_writer(int *readers, size_t count, const uint64_t *first_requests)
{
    int theirs, ours = socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &theirs, &err);

    for (size_t i = 0; i < count; i++) {
        MUST((readers[i] = layer_writer_connect(ours)) >= 0);
        MUST(send(readers[i], &first_requests[i], sizeof *first_requests, 0) > 0);
    }
    if (fork() == 0)
        _exit(layer_writer_run(&deferred, theirs, &err) < 0);
    close(theirs);
    return ours;
}

/* Returns false at the end of the connection. */
static bool read_answer(int reader, uint64_t *piece)
{
    ssize_t size;

    do {
        MUST(io_wait(reader, POLLIN, deadline_in_ms(TIMEOUT_MS)) > 0);
    } while ((size = recv(reader, piece, sizeof *piece, 0)) < 0);
    return size > 0;
}

TEST(a_reader_gets_its_piece_and_then_all_and_one_that_talks_nonsense_gets_nothing)
{
    int readers[2];
    uint64_t piece;

    assert_ok(receive(send_whole));

    int writer = start_writer(readers, 2, (uint64_t[]){5, ARRAY_LEN(expected_pieces)});
    ck_assert(read_answer(readers[0], &piece) && piece == 5 && is_written(expected_pieces[5]));
    ck_assert(read_answer(readers[0], &piece) && piece == DEFERRED_ALL && is_written(runs[2]));
    ck_assert(!read_answer(readers[1], &piece));

    for (int keeper = 0; keeper < 2; keeper++)
        assert_ok(layer_writer_await(writer, &err));
    wait(NULL);
    ck_assert_int_eq(layer_writer_connect(writer), -1);
}

TEST(a_writer_that_fails_tells_nobody_that_the_layer_is_complete)
{
    int reader;

    assert_ok(receive(send_whole));
    deferred.file = open("/dev/null", O_RDONLY);

    int writer = start_writer(&reader, 1, &(uint64_t){0});
    ck_assert(!read_answer(reader, &(uint64_t){0}));
    assert_fails(layer_writer_await(writer, &err), EIO, "could not be written");
}
