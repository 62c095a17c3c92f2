#include "service/broker/shared.h"

#include <errno.h>
#include <sys/mman.h>

void *shared_create(size_t size, struct error *err)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;

    if (memory == MAP_FAILED) {
        error_record_errno(err, "cannot allocate shared memory");
        return NULL;
    }
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(memory, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return memory;
}

pthread_mutex_t *shared_lock(pthread_mutex_t *lock)
{
    if (pthread_mutex_lock(lock) == EOWNERDEAD)
        pthread_mutex_consistent(lock);
    return lock;
}
