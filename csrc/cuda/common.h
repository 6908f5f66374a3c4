// What every CUDA kernel shares. NVRTC compiles these files with no standard headers, and treats every function as a
// device function. Grids and blocks have one dimension, and each kernel parameter is a pointer, an i64 or a double.
#pragma once

#include "../geometry.h"

namespace davnet {

using i64 = long long;
constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;
constexpr int kNoIndex = 0x7fffffff;

inline int lane() { return threadIdx.x % kWarp; }
inline int warp() { return threadIdx.x / kWarp; }
inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

template <typename T>
inline T infinite() {
  return T(__int_as_float(0x7f800000));
}

// Combines a value across the warp. Every lane gets the result.
template <typename T, typename Combine>
inline T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

}  // namespace davnet
