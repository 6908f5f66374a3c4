// The layers of a PointNet on balls, a cache-sized tile at a time. davnet/ops/tiled_pooling.py strings them together.
// All widths are multiples of kBlockColumns.
#pragma once

#include <cstring>
#include <functional>
#include <limits>
#include <vector>

#include "tiling.h"

namespace davnet {

// A layer's values before its norm. Those of the first layer are never stored: they are made from `inputs`, and from
// the rows of `stored` that `indices` name, if there are any.
template <typename T>
struct Values {
  const T *stored, *inputs, *weights;
  const int64_t* indices;
  int64_t rows, channels, input_channels;

  const T* tile(int64_t begin, int64_t count, T* spare) const {
    if (!inputs) return stored + begin * channels;
    if (indices) gather(begin, count, spare);
    multiply(Strided<T>::plain(inputs + begin * input_channels, count, input_channels), weights, channels, spare,
             indices);
    return spare;
  }

  DAVNET_SIMD void gather(int64_t begin, int64_t count, T* out) const {
    for (int64_t row = 0; row < count; ++row, out += channels) {
      const int64_t index = indices[begin + row];
      for (int64_t c = 0; c < channels; c += kBlockColumns) {
        index < 0 ? std::memset(out + c, 0, kBlockColumns * sizeof(T))
                  : std::memcpy(out + c, stored + index * channels + c, kBlockColumns * sizeof(T));
      }
    }
  }
};

// `moments` is (2, channels): the mean and the variance.
template <typename T>
void first_moments(const Values<T>& values, T* moments, int threads) {
  const Tiling tiling(values.rows, 1, 2 * values.channels);
  Totals totals(tiling, 2 * values.channels);
  parallel_for(values.rows, tiling.part, threads, [&](int64_t begin, int64_t end) {
    Scratch<T> made(tiling.room(values.channels)), spare(2 * values.channels);
    tiling.each_tile(begin, end, [&](int64_t first, int64_t count) {
      totals.add_moments<T>(begin, values.tile(first, count, made), count, spare);
    });
  });
  totals.write_moments(values.rows, moments);
}

// The gradient of a norm's input, from the one that its ReLU `passed`, which `out` may be. `terms` is (4, channels):
// the mean, then the factors of what was passed and of the distance from the mean, then a constant.
template <typename T>
DAVNET_SIMD void norm_gradient(const T* terms, const T* passed, const T* values, int64_t rows, int64_t channels,
                               T* out) {
  const T *mean = terms, *gain = mean + channels, *slope = gain + channels, *constant = slope + channels;
  for (int64_t at = 0; at < rows * channels; at += channels) {
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c)
      out[at + c] = gain[c] * passed[at + c] + slope[c] * (values[at + c] - mean[c]) + constant[c];
  }
}

template <typename T>
void first_backward(const Values<T>& values, const T* terms, T* passed, int threads) {
  const Tiling tiling(values.rows, 1, 0);
  parallel_for(values.rows, tiling.part, threads, [&](int64_t begin, int64_t end) {
    Scratch<T> made(tiling.room(values.channels));
    tiling.each_tile(begin, end, [&](int64_t first, int64_t count) {
      T* own = passed + first * values.channels;
      norm_gradient(terms, own, values.tile(first, count, made), count, values.channels, own);
    });
  });
}

// The norm and ReLU of one layer, then the product of the next.
template <typename T>
struct Link {
  Values<T> values;
  const T* norm;  // (3, values.channels): mean, gain and bias.
  int64_t width, group;

  // Without `winners`, `out` gets every row. With them it gets each group's largest values, or smallest where `signs`
  // is negative: those will be the largest after the next norm, whatever its statistics turn out to be.
  void forward(const T* weights, const T* signs, T* out, int32_t* winners, T* moments, int threads) const {
    const Tiling tiling(values.rows, group, 2 * width);
    Totals totals(tiling, 2 * width);
    parallel_for(values.rows, tiling.part, threads, [&](int64_t begin, int64_t end) {
      Scratch<T> active(tiling.room(values.channels)), next(tiling.room(width)), spare(2 * width);
      tiling.each_tile(begin, end, [&](int64_t first, int64_t count) {
        multiply<T>(activate(values.tile(first, count, active), count, active), weights, width, next, false);
        if (moments) totals.add_moments<T>(begin, next, count, spare);
        if (winners)
          extremes(*this, next, count, signs, out + first / group * width, winners + first / group * width);
        else
          std::copy_n<T*>(next, count * width, out + first * width);
      });
    });
    if (moments) totals.write_moments(values.rows, moments);
  }

  // Where a backward pass writes.
  struct Gradients {
    T* passed;   // (rows, channels): behind this ReLU.
    T* of_norm;  // (2, channels): of the bias and of the gain.
    T* sums;     // For the weights.
  };

  // After a `forward` that gave every row, as `next`. `sums` is the weights' gradient. `passed` may be `out.passed`.
  void backward(const T* transposed, const T* next, const T* terms, const T* passed, const Gradients& out,
                int threads) const {
    each_tile_back(
        values.channels * width, out, threads, [&](int64_t first, Strided<T> active, T* spare, T* sums, T* back) {
          norm_gradient(terms, passed + first * width, next + first * width, active.rows, width, spare);
          multiply<T>(active.transposed(), spare, width, sums, true);
          multiply<T>(Strided<T>::plain(spare, active.rows, width), transposed, values.channels, back, false);
        });
  }

  // After a `forward` that pooled. Only the winners have a gradient of their own, `direct` (groups, width). What
  // reaches every row through the next norm's statistics is affine in the row: `through` is its matrix, its constant,
  // and a row that is first taken off all of them. So `sums` is (width + channels + 1, channels): the winners' share of
  // the transposed weights' gradient, then the rows' Gram matrix, then their sum.
  void pooled_backward(const T* transposed, const T* through, const T* direct, const int32_t* winners,
                       const Gradients& out, int threads) const {
    const int64_t channels = values.channels, size = (width + channels + 1) * channels;
    each_tile_back(size, out, threads, [&](int64_t first, Strided<T> active, T* spare, T* sums, T* back) {
      const auto centred = Strided<T>::plain(spare, active.rows, channels);
      centre(active, through + channels * channels, spare, back, sums + size - channels);
      multiply<T>(centred, through, channels, back, true);
      multiply<T>(centred.transposed(), spare, channels, sums + width * channels, true);
      const int64_t at = first / group * width;
      add_winners(*this, centred, transposed, direct + at, winners + at, back, sums);
    });
  }

  // work(first, active, spare, sums, back) gives the gradient of the tile's `active` rows in `back`, and adds to
  // `sums`.
  template <typename Work>
  void each_tile_back(int64_t size, const Gradients& out, int threads, const Work& work) const {
    const int64_t channels = values.channels;
    const Tiling tiling(values.rows, group, size);
    Totals totals(tiling, 2 * channels);
    std::vector<Scratch<T>> parts(tiling.parts(), Scratch<T>(0));
    parallel_for(values.rows, tiling.part, threads, [&](int64_t begin, int64_t end) {
      Scratch<T> made(tiling.room(channels)), active(tiling.room(channels)), back(tiling.room(channels));
      Scratch<T> spare(tiling.room(std::max(width, channels))), of_norm(2 * channels);
      T* sums = parts[begin / tiling.part] = Scratch<T>(size);
      tiling.each_tile(begin, end, [&](int64_t first, int64_t count) {
        const T* before = values.tile(first, count, made);
        work(first, activate(before, count, active), spare, sums, back);
        pass(*this, before, active, back, count, out.passed + first * channels, of_norm);
        std::transform(totals.of_part(begin), totals.of_part(begin) + 2 * channels, static_cast<T*>(of_norm),
                       totals.of_part(begin), std::plus());
      });
    });
    for (int64_t c = 0; c < 2 * channels; ++c) out.of_norm[c] = T(totals[c]);
    std::fill_n(out.sums, size, T(0));
    for (T* sums : parts) std::transform(sums, sums + size, out.sums, out.sums, std::plus());
  }

  // Also starts `back` at the constant.
  static DAVNET_SIMD void centre(const Strided<T> active, const T* constant, T* centred, T* back, T* total) {
    const T* usual = constant + active.depth;
    for (int64_t at = 0; at < active.rows * active.depth; at += active.depth) {
#pragma omp simd
      for (int64_t c = 0; c < active.depth; ++c) {
        const T value = active.data[at + c] - usual[c];
        centred[at + c] = value, total[c] += value, back[at + c] = constant[c];
      }
    }
  }

  static DAVNET_SIMD void add_winners(const Link self, const Strided<T> active, const T* transposed, const T* direct,
                                      const int32_t* winners, T* back, T* sums) {
    const int64_t channels = active.depth;
    for (int64_t first = 0; first < active.rows; first += self.group, direct += self.width, winners += self.width) {
      for (int64_t output = 0; output < self.width; ++output) {
        const int64_t row = (first + winners[output]) * channels, column = output * channels;
        const T gradient = direct[output];
        for (int64_t block = 0; block < channels; block += kBlockColumns) {
#pragma omp simd
          for (int64_t c = block; c < block + kBlockColumns; ++c)
            back[row + c] += gradient * transposed[column + c], sums[column + c] += gradient * active.data[row + c];
        }
      }
    }
  }

  Strided<T> activate(const T* before, int64_t count, T* out) const {
    const int64_t channels = values.channels;
    NormReluMax<T>::activate({before, norm, norm + channels, norm + 2 * channels, count, 1, channels}, 0, count, out);
    return Strided<T>::plain(out, count, channels);
  }

  static DAVNET_SIMD void extremes(const Link self, const T* rows, int64_t count, const T* signs, T* out,
                                   int32_t* winners) {
    for (int64_t first = 0; first < count; first += self.group, out += self.width, winners += self.width) {
      for (int64_t column = 0; column < self.width; column += kBlockColumns) {
        T best[kBlockColumns], nan[kBlockColumns] = {};
        int32_t winner[kBlockColumns] = {};
        std::fill_n(best, kBlockColumns, -std::numeric_limits<T>::infinity());
        for (int32_t member = 0; member < self.group; ++member) {
          const T* row = rows + (first + member) * self.width + column;
#pragma omp simd
          for (int c = 0; c < kBlockColumns; ++c) {
            const T value = row[c] * signs[column + c], held = best[c], seen = nan[c];
            winner[c] = greater(winner[c], member & -int32_t(value > held));
            best[c] = greater(held, value), nan[c] = seen + (value == value ? 0 : value);
          }
        }
        for (int c = 0; c < kBlockColumns; ++c) {
          out[column + c] = rows[(first + winner[c]) * self.width + column + c] + nan[c];
          winners[column + c] = winner[c];
        }
      }
    }
  }

  static DAVNET_SIMD void pass(const Link self, const T* before, const T* active, const T* incoming, int64_t count,
                               T* passed, T* sums) {
    const int64_t channels = self.values.channels;
    std::fill_n(sums, 2 * channels, T(0));
    for (int64_t at = 0; at < count * channels; at += channels) {
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        const T arrived = incoming[at + c], value = active[at + c] > 0 ? arrived : 0;
        passed[at + c] = value, sums[c] += value, sums[channels + c] += value * (before[at + c] - self.norm[c]);
      }
    }
  }
};

}  // namespace davnet
