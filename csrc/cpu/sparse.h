// Sparse convolution. A table is (taps, outputs): the input row that each output reads at each tap, or -1.
// Sums run in one fixed order, so results depend neither on the thread count nor on the other scenes of a batch.
#pragma once

#include <stdexcept>

#include "product.h"

namespace davnet {

// The keys ascend, so those of their neighbours do too, and one pass serves the three taps of a column along z.
// Being neighbours is mutual, so it also serves the opposite column.
inline void voxel_neighbours(const int64_t* keys, int64_t count, int64_t x_step, int64_t y_step, int32_t* table,
                             int threads) {
  constexpr int kMiddle = 4;
  parallel_for(kMiddle + 1, count < 1024 ? 9 : 1, threads, [&](int64_t begin, int64_t end) {
    for (int64_t column = begin; column < end; ++column) {
      int32_t *own = table + 3 * column * count, *opposite = table + 3 * (8 - column) * count;
      std::fill_n(own, 3 * count, -1), std::fill_n(opposite, 3 * count, -1);
      const int64_t shift = (column / 3 - 1) * x_step + (column % 3 - 1) * y_step - 1;
      for (int64_t voxel = 0, first = 0; voxel < count; ++voxel) {
        const int64_t lowest = keys[voxel] + shift;
        while (first < count && keys[first] < lowest) ++first;
        for (int64_t at = first; at < count && uint64_t(keys[at] - lowest) < 3; ++at) {
          const int64_t z = keys[at] - lowest;
          own[z * count + voxel] = int32_t(at), opposite[(2 - z) * count + at] = int32_t(voxel);
        }
      }
    }
  });
}

template <typename T>
struct SparseConvolution {
  static constexpr int kTile = 256;  // Outputs handled together, so that their rows stay in the cache.

  const T* features;
  const int32_t* table;
  int64_t inputs, outputs, taps, in_channels, out_channels;

  // `weights` is (taps, in_channels, out_channels).
  void forward(const T* weights, T* out, int threads) const {
    check_range();
    const int64_t width = rounded_up(out_channels, kBlockColumns);
    Scratch<T> padded(taps * in_channels * width);
    for (int64_t row = 0; row < taps * in_channels; ++row)
      std::copy_n(weights + row * out_channels, out_channels, padded + row * width);
    parallel_for(outputs, kTile, threads, [&](int64_t begin, int64_t end) {
      Scratch<T> sums((kTile + 1) * width);
      forward_tile(padded, width, begin, end, sums);
      for (int64_t row = begin; row < end; ++row)
        std::copy_n(sums + (row - begin) * width, out_channels, out + row * out_channels);
    });
  }

  void weight_gradient(const T* gradient, T* out, int threads) const {
    check_range();
    const int64_t height = rounded_up(in_channels, kBlockRows), width = rounded_up(out_channels, kBlockColumns);
    parallel_for(taps, 1, threads, [&](int64_t tap, int64_t) {
      Scratch<T> left(kTile * height), right(kTile * width), sums(height * width);
      for (int64_t begin = 0; begin < outputs; begin += kTile)
        gradient_tile(gradient, tap, begin, height, width, left, right, sums);
      for (int64_t row = 0; row < in_channels; ++row)
        std::copy_n(sums + row * width, out_channels, out + (tap * in_channels + row) * out_channels);
    });
  }

  void check_range() const {
    const int32_t limit = int32_t(inputs);
    int32_t beyond = 0;
    for (int64_t link = 0; link < taps * outputs; ++link) beyond |= table[link] >= limit;
    if (beyond) throw std::out_of_range("the table holds an index that is out of range");
  }

  // The outputs that read something at this tap, counted from `begin`, and what they read. Returns how many.
  int linked(int64_t tap, int64_t begin, int64_t end, int32_t* from, int32_t* to) const {
    int count = 0;
    for (int64_t output = begin; output < end; ++output) {
      from[count] = table[tap * outputs + output], to[count] = int32_t(output - begin);
      count += from[count] >= 0;
    }
    return count;
  }

  DAVNET_SIMD void forward_tile(const T* weights, int64_t width, int64_t begin, int64_t end, T* sums) const {
    int32_t from[kTile + kBlockRows], to[kTile + kBlockRows];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int count = linked(tap, begin, end, from, to);
      // The last block is filled up with links into a spare row.
      std::fill_n(from + count, kBlockRows, 0), std::fill_n(to + count, kBlockRows, kTile);
      Product<T> product{{}, {}, weights + tap * in_channels * width, 1, in_channels, width, true};
      for (int link = 0; link < count; link += kBlockRows) {
        for (int r = 0; r < kBlockRows; ++r)
          product.left[r] = features + from[link + r] * in_channels, product.sums[r] = sums + to[link + r] * width;
        product.run();
      }
    }
  }

  DAVNET_SIMD void gradient_tile(const T* gradient, int64_t tap, int64_t begin, int64_t height, int64_t width,
                                 T* __restrict left, T* __restrict right, T* sums) const {
    int32_t from[kTile], to[kTile];
    const int count = linked(tap, begin, std::min(outputs, begin + kTile), from, to);
    for (int link = 0; link < count; ++link) {
      std::copy_n(features + from[link] * in_channels, in_channels, left + link * height);
      std::copy_n(gradient + (begin + to[link]) * out_channels, out_channels, right + link * width);
    }
    multiply<T>(Strided<T>::plain(left, count, height).transposed(), right, width, sums, true);
  }
};

}  // namespace davnet
