// The matrix product of a few rows, for kernels that make their operands in the cache and use the result there.
// Each sum runs in one fixed order, so a row's result does not depend on which rows come with it.
#pragma once

#include <vector>

#include "parallel.h"

namespace davnet {

constexpr int kBlockRows = 8;
constexpr int kBlockColumns = 16;

inline int64_t rounded_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

// Zeros, aligned so that no vector straddles two cache lines.
template <typename T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : storage_(count + 64 / sizeof(T)) {}
  operator T*() { return storage_.data() + -reinterpret_cast<uintptr_t>(storage_.data()) % 64 / sizeof(T); }

 private:
  std::vector<T> storage_;
};

inline bool has_fast_products() {
#ifdef DAVNET_CHOOSES_SIMD
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

// sums[r][c] (+)= the sum over i < depth of left[r][i * step] * right[i * width + c]. kBlockColumns divides `width`.
template <typename T>
struct Product {
  const T* left[kBlockRows];
  T* sums[kBlockRows];
  const T* right;
  int64_t step, depth, width;
  bool add;

  // Rows by Vectors sums, of Bytes each, stay in registers. With a step of 1, all rows share one counter.
  template <int Bytes, int Rows, int Vectors, bool Adjacent>
  [[gnu::always_inline]] inline void block(int row, int64_t column) const {
#ifdef __GNUC__
    typedef T Vector __attribute__((vector_size(Bytes), aligned(sizeof(T)), may_alias));
#else
    using Vector = T;
#endif
    Vector held[Rows][Vectors];
#pragma GCC unroll 16
    for (int at = 0; at < Rows * Vectors; ++at) {
      const int r = at / Vectors, v = at % Vectors;
      held[r][v] = add ? reinterpret_cast<const Vector*>(sums[row + r] + column)[v] : Vector{};
    }
    for (int64_t i = 0; i < depth; ++i) {
      const Vector* factors = reinterpret_cast<const Vector*>(right + i * width + column);
#pragma GCC unroll 16
      for (int at = 0; at < Rows * Vectors; ++at)
        held[at / Vectors][at % Vectors] += left[row + at / Vectors][Adjacent ? i : i * step] * factors[at % Vectors];
    }
#pragma GCC unroll 16
    for (int at = 0; at < Rows * Vectors; ++at)
      reinterpret_cast<Vector*>(sums[row + at / Vectors] + column)[at % Vectors] = held[at / Vectors][at % Vectors];
  }

  template <int Bytes, int Rows>
  [[gnu::always_inline]] inline void blocks() const {
    constexpr int kLanes = Bytes / sizeof(T);
    for (int row = 0; row < kBlockRows; row += Rows) {
      int64_t column = 0;
      for (; column + 2 * kLanes <= width; column += 2 * kLanes)
        step == 1 ? block<Bytes, Rows, 2, true>(row, column) : block<Bytes, Rows, 2, false>(row, column);
      if (column < width) block<Bytes, Rows, 1, false>(row, column);
    }
  }

#ifdef DAVNET_CHOOSES_SIMD
  // Unlike distances, these sums decide no tie, so they may use fused multiply-adds.
  [[gnu::target("avx512f"), gnu::optimize("fp-contract=fast")]] void with_avx512() const { blocks<64, 8>(); }
  [[gnu::target("avx2,fma"), gnu::optimize("fp-contract=fast")]] void with_avx2() const { blocks<32, 4>(); }
#endif

  void run() const {
#ifdef DAVNET_CHOOSES_SIMD
    if (__builtin_cpu_supports("avx512f")) return with_avx512();
    if (has_fast_products()) return with_avx2();
#endif
#ifdef __GNUC__
    blocks<16, 4>();
#else
    blocks<sizeof(T), 4>();
#endif
  }
};

// A matrix whose entry (r, i) is at data[r * row_step + i * step].
template <typename T>
struct Strided {
  const T* data;
  int64_t rows, depth, row_step, step;

  static Strided plain(const T* data, int64_t rows, int64_t columns) { return {data, rows, columns, columns, 1}; }
  Strided transposed() const { return {data, depth, rows, step, row_step}; }
};

// out (+)= left times `right`, which is (left.depth, width). `out` has room for whole blocks of rows.
template <typename T>
void multiply(const Strided<T>& left, const T* right, int64_t width, T* out, bool add) {
  Product<T> product{{}, {}, right, left.step, left.depth, width, add};
  for (int64_t first = 0; first < left.rows; first += kBlockRows) {
    for (int r = 0; r < kBlockRows; ++r) {
      product.left[r] = left.data + std::min(first + r, left.rows - 1) * left.row_step;
      product.sums[r] = out + (first + r) * width;
    }
    product.run();
  }
}

}  // namespace davnet
