/* A 16550A serial port. Any thread may use it. */
#pragma once

#include <pthread.h>

#include "snapshot/state.h"
#include "virtio/limiter.h"

#define SERIAL_PORT_COUNT 8
#define SERIAL_INPUT_MAX 64

/* Stored in snapshots. */
struct serial_registers {
    uint8_t interrupt_enable, line_control, modem_control, scratch;
    uint8_t divisor[2];
    uint8_t transmit_interrupt; /* pending until the guest reads it from the IIR */
    uint8_t input_count;
    uint8_t input[SERIAL_INPUT_MAX];
};

enum serial_counter {
    SERIAL_READ,
    SERIAL_WRITTEN,
    SERIAL_LOST,
    SERIAL_OVER_LIMIT,
    SERIAL_COUNTERS
};

struct serial {
    pthread_mutex_t lock;
    struct serial_registers registers;
    int output_fd;    /* borrowed */
    int interrupt_fd; /* an eventfd */
    int room_fd;      /* a borrowed eventfd, signalled when the input becomes empty; may be -1 */
    struct limiter limiter; /* output beyond this rate is dropped */
    _Atomic uint64_t counts[SERIAL_COUNTERS];
};

int serial_open(struct serial *serial, int output_fd, struct error *err);
void serial_close(struct serial *serial);

uint8_t serial_read(struct serial *serial, unsigned offset);
/* Writes a register. If the output is full, it blocks unless `output_fd` is non-blocking. A signal
 * during that wait drops the byte. */
void serial_write(struct serial *serial, unsigned offset, uint8_t value);

size_t serial_input_room(struct serial *serial);
/* Queues input for the guest. Bytes beyond serial_input_room are dropped. */
void serial_input(struct serial *serial, const uint8_t *data, size_t size);

void serial_save(const struct serial *serial, struct state_writer *writer);
int serial_restore(struct serial *serial, struct state_reader *reader, struct error *err);
