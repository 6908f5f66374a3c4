// What NVRTC gives a kernel for free, in host C++. driver.cpp runs the threads.
#pragma once

#define __CUDACC_RTC__
#define __CUDA_ARCH__ 900
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static  // Blocks run one after another.

struct Index {
  unsigned x;
};
extern "C" Index threadIdx, blockIdx, blockDim;
extern "C" void __syncthreads();
// Waits for the whole warp, and returns the 32 values that its lanes passed.
extern "C" const unsigned long long* exchange_in_warp(unsigned mask, unsigned long long value);

template <typename To, typename From>
To same_bits(From value) {
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}
inline int __float_as_int(float value) { return same_bits<int>(value); }
inline float __int_as_float(int value) { return same_bits<float>(value); }
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline float sqrt(float value) { return __builtin_sqrtf(value); }
extern "C" double sqrt(double), sin(double), cos(double);

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return same_bits<T>(exchange_in_warp(mask, same_bits<unsigned long long>(value))[lane % 32]);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
  return __shfl_sync(mask, value, threadIdx.x ^ step);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const auto* votes = exchange_in_warp(mask, vote != 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}
inline int __reduce_max_sync(unsigned mask, int value) {
  const auto* values = exchange_in_warp(mask, value);
  for (int lane = 0; lane < 32; ++lane) value = int(values[lane]) > value ? int(values[lane]) : value;
  return value;
}
inline int __reduce_min_sync(unsigned mask, int value) { return ~__reduce_max_sync(mask, ~value); }

template <typename T>
T atomicAdd(T* address, T value) {
  const T old = *address;
  *address += value;
  return old;
}

// Reads each argument as the kernel declares it, as the driver does.
template <int... At>
struct Places {};

template <typename... Parameters, int... At>
void call(void (*kernel)(Parameters...), void** arguments, Places<At...>) {
  static_assert(((sizeof(Parameters) == 8) && ...), "the launcher packs every argument into eight bytes");
  kernel(*static_cast<Parameters*>(arguments[At])...);
}
template <typename... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  call(kernel, arguments, Places<__integer_pack(int(sizeof...(Parameters)))...>());
}
