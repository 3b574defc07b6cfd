/* The kind of device "mock", a test fixture: three devices whose memory faults when host code
 * touches it, and whose streams run later, on threads of their own.
 *
 * Tensors get the address of a mapping with no access, and the streams look up the real memory when
 * their work runs, so work on a block that has been freed meanwhile fails. */
#ifndef TESTS_MOCK_DEVICE_H
#define TESTS_MOCK_DEVICE_H

#include <ophost/plugin.h>

#ifdef MOCK_AS_CUDA
#define MOCK_KIND "cuda"
#define MOCK_TYPE OPH_DEVICE_CUDA
#else
#define MOCK_KIND "mock"
#define MOCK_TYPE OPH_DEVICE_OTHER
#endif

enum { MOCK_DEVICE_COUNT = 3, MOCK_MOST_TENSORS = 16, MOCK_DEVICE_BYTES = 256 << 20 };

extern const oph_device mock_device;

/* Work for a stream. Its tensors are copies, with their shapes, in which `data` can be used. */
struct mock_work {
    void (*run)(const struct mock_work *work);
    oph_tensor tensors[MOCK_MOST_TENSORS]; /* an absent one has no dtype */
    int64_t shapes[MOCK_MOST_TENSORS][OPH_MAX_RANK];
    int64_t numbers[4];
};

/* Queues `run` with the call's inputs and then its outputs, all of which must be on the call's
 * device but for those in `host_inputs`, which are left out. `extra` may be NULL, or is one more
 * tensor on the device. */
oph_code mock_launch(oph_call *call, void (*run)(const struct mock_work *work),
                     uint32_t host_inputs, const oph_tensor *extra, const int64_t numbers[4]);

/* Queues `run` with a copy of `job`, which begins with `array_count` pointers. Each is NULL or
 * points into the memory of the call's device, and can be used in the copy. */
oph_code mock_launch_job(oph_call *call, void (*run)(const void *job, int64_t count),
                         const void *job, size_t bytes, size_t array_count, int64_t count);

/* What the devices have done so far. */
struct mock_counts {
    int64_t uploads;
    int64_t downloads;
    int64_t device_copies;
    int64_t waits; /* calls of `synchronize` */
    int64_t allocations;
    int64_t live_blocks;
    int64_t live_streams;
    int64_t uploaded_bytes;
    int64_t downloaded_bytes;
};
struct mock_counts mock_counts(void);

/* The devices are out of memory once `allocations` has reached `count`; never, if it is negative.
 */
void mock_limit_allocations(int64_t count);

#endif
