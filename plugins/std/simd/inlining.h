/* How kernels are specialized: each is inlined where its counts are constant, and its loops are
 * unrolled. A sanitizer would take minutes to instrument all those copies, so it gets one. */
#ifndef STD_SIMD_INLINING_H
#define STD_SIMD_INLINING_H

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SIMD_IS_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SIMD_IS_SANITIZED
#endif
#endif

/* These follow a level's KERNEL. Given a count, clang unrolls a loop before it is inlined. */
#if defined(SIMD_IS_SANITIZED)
#define INLINE KERNEL inline __attribute__((unused))
#define UNROLLED
#elif defined(__clang__)
#define INLINE KERNEL inline __attribute__((always_inline, unused))
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define INLINE KERNEL inline __attribute__((always_inline, unused))
#define UNROLLED _Pragma("GCC unroll 24")
#endif

#endif
