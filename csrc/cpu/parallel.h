// Threads and SIMD for the CPU kernels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>

// Compiles a function once for each instruction set; the loader picks the best that the machine has.
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define DAVNET_CHOOSES_SIMD
#define DAVNET_SIMD __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define DAVNET_SIMD
#endif

namespace davnet {

// Calls work(begin, end) on consecutive ranges of at most `grain` items.
// `threads` comes from torch on every call: a forked loader worker must not start an OpenMP team.
template <typename Work>
void parallel_for(int64_t count, int64_t grain, int threads, const Work& work) {
  const int64_t ranges = (count + grain - 1) / grain;
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1 && ranges > 1)
  for (int64_t range = 0; range < ranges; ++range) {
    try {
      work(range * grain, std::min(count, (range + 1) * grain));
    } catch (...) {
#pragma omp critical(davnet_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// The number of items, each costing about `cost` operations, that is worth handing to a thread.
inline int64_t grain_for(int64_t cost) { return std::max<int64_t>(1, 32768 / std::max<int64_t>(1, cost)); }

}  // namespace davnet
