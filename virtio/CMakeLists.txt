add_library(virtio STATIC
  backlog.c balloon.c block.c buffers.c device.c device_state.c engine.c flusher.c
  limiter.c memory.c mmio.c net.c queue.c reserve.c rng.c vsock.c vsock_stream.c)
target_link_libraries(virtio PUBLIC snapshot uring)
