#include "virtio/flusher.h"

#include <errno.h>

void flusher_begin(struct flusher *flusher, struct stack *stack)
{
    top_map_stage(&stack->map, &stack->top);
    flusher->operation = (struct operation){OPERATION_FLUSH, stack->file_count - 1};
}

int flusher_advance(struct flusher *flusher, struct stack *stack)
{
    struct operation *operation = &flusher->operation;
    bool wrote = operation->kind == OPERATION_WRITE;
    bool synced_map = !wrote && operation->file == FLUSHER_MAP_FILE;

    stack->map.sync_failed |= !wrote && operation->result < 0;
    if (stack->map.sync_failed)
        return -EIO;
    if (operation->result < 0)
        return (int)operation->result;
    if (wrote && operation->result == 0)
        return -EIO;

    uint64_t offset = operation->offset + (uint64_t)operation->result;
    if (!synced_map && top_map_next_piece(&stack->map, &offset, &flusher->piece)) {
        struct buffers piece = {&flusher->piece, 1, flusher->piece.iov_len};

        *operation = (struct operation){OPERATION_WRITE, FLUSHER_MAP_FILE, offset, piece};
        return 1;
    }
    if (wrote) {
        *operation = (struct operation){OPERATION_FLUSH, FLUSHER_MAP_FILE};
        return 1;
    }
    top_map_settle(&stack->map);
    return 0;
}
