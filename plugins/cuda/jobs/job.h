/* What all jobs share.
 *
 * A job is a struct NAME_job, passed by value, and a function NAME_item(job, i) that one GPU thread
 * runs for each i below a count. Items are independent, and may run in any order. A job's pointers
 * to device memory all stand in its first member, `arrays`. These headers are both C and CUDA, so
 * that the tests can run the same items on a CPU. */
#ifndef CUDA_JOBS_JOB_H
#define CUDA_JOBS_JOB_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define JOB_INLINE static inline __host__ __device__
/* For what is too large to copy to each use. */
#define JOB_OUT_OF_LINE static __host__ __device__ __noinline__
#else
#define JOB_INLINE static inline
#define JOB_OUT_OF_LINE static inline
#endif

#endif
