// What NVRTC gives a kernel for free, in host C++. driver.cpp runs the threads.
#pragma once

#define __CUDACC_RTC__
#define __CUDA_ARCH__ 900
#define __global__
#define __launch_bounds__(...)
#define DAVNET_EMULATED
#define __shared__ static  // Blocks run one after another.

struct Index {
  unsigned x;
};
extern "C" Index threadIdx, blockIdx, blockDim, gridDim;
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
inline float fmaf(float a, float b, float c) { return float(double(a) * b + c); }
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

// The three instructions of matrices.h, as NVIDIA's PTX manual lays out their operands.
inline unsigned round_pair(float first, float second) {
  const auto rounded = [](float value) {
    const unsigned bits = same_bits<unsigned>(value);
    return value != value ? 0x7fffu : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return rounded(first) | rounded(second) << 16;
}
template <bool Transposed>
void load_quarters(unsigned* to, const void* row) {
  if (same_bits<unsigned long long>(row) % 16) __builtin_trap();
  const auto* rows = exchange_in_warp(0xffffffff, same_bits<unsigned long long>(row));
  const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
  for (int quarter = 0; quarter < 4; ++quarter) {
    const auto at = [&](int r, int c) -> unsigned {
      return same_bits<const unsigned short*>(rows[8 * quarter + (Transposed ? c : r)])[Transposed ? r : c];
    };
    to[quarter] = at(group, pair) | at(group, pair + 1) << 16;
  }
}
inline void multiply_add(float* sums, const unsigned* a, const unsigned* b) {
  unsigned long long words[3][32];  // The left and the right half of `a`, and then `b`.
  for (int i = 0; i < 3; ++i) {
    const unsigned* own = i < 2 ? a + 2 * i : b;
    __builtin_memcpy(words[i], exchange_in_warp(0xffffffff, own[0] | (own[1] + 0ull) << 32), sizeof words[i]);
  }
  const auto number = [](unsigned long long word, int at) { return same_bits<float>(unsigned(word >> 16 * at) << 16); };
  for (int i = 0; i < 4; ++i) {
    const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k)
      sums[i] += number(words[k / 8][4 * row + k % 8 / 2], i / 2 * 2 + k % 2) *
                 number(words[2][4 * column + k % 8 / 2], k / 8 * 2 + k % 2);
  }
}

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
