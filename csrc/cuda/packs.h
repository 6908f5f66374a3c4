// Features are read and written V channels at a time, and computed on in at least single precision.
#pragma once

#include "common.h"

namespace davnet {

struct bfloat16 {
  unsigned short bits;

  bfloat16() = default;
  explicit bfloat16(float value) {
    const unsigned wide = __float_as_int(value);
    bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;  // To the nearest, ties to even.
  }
  operator float() const { return __int_as_float(unsigned(bits) << 16); }
};

template <typename T>
using Wide = decltype(T() + 0.0f);

template <typename T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Pack {
  T at[V];
};

#define DAVNET_EACH_CHANNEL(c) _Pragma("unroll") for (int c = 0; c < V; ++c)

template <typename To, typename From, int V>
inline Pack<To, V> converted(const Pack<From, V> pack) {
  Pack<To, V> result;
  DAVNET_EACH_CHANNEL(c) result.at[c] = To(pack.at[c]);
  return result;
}

}  // namespace davnet
