// The layers of a PointNet on balls, a cache-sized tile at a time. davnet/ops/tiled_pooling.py strings them together.
// All widths are multiples of kBlockColumns. The parts of the work are fixed, so no sum depends on the thread count.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "normalisation.h"
#include "product.h"

namespace davnet {

// Zeros, aligned so that no vector straddles two cache lines.
template <typename T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : storage_(count + 64 / sizeof(T)) {}
  operator T*() { return storage_.data() + -reinterpret_cast<uintptr_t>(storage_.data()) % 64 / sizeof(T); }

 private:
  std::vector<T> storage_;
};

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

// Cuts rows into tiles of whole groups, and deals those into parts, each of which one thread sums.
struct Tiling {
  int64_t rows, tile, part;

  // `sums` is how many numbers each part adds up.
  Tiling(int64_t rows, int64_t group, int64_t sums) : rows(rows), tile(rounded_up(96, group)) {
    const int64_t most_parts = std::clamp<int64_t>((1 << 20) / std::max<int64_t>(1, sums), 8, 128);
    part = rounded_up(std::max<int64_t>(512, rows / most_parts), tile);
  }

  int64_t parts() const { return (rows + part - 1) / part; }
  int64_t room(int64_t channels) const { return rounded_up(tile, kBlockRows) * channels; }

  template <typename Work>
  void each_tile(int64_t begin, int64_t end, const Work& work) const {
    for (; begin < end; begin += tile) work(begin, std::min(tile, end - begin));
  }
};

// Sums that each part makes on its own, and that are then added in order.
class Totals {
 public:
  Totals(const Tiling& tiling, int64_t count) : part_(tiling.part), count_(count), sums_(tiling.parts() * count) {}

  double* of_part(int64_t begin) { return sums_.data() + begin / part_ * count_; }

  double operator[](int64_t at) const {
    double total = 0;
    for (; at < int64_t(sums_.size()); at += count_) total += sums_[at];
    return total;
  }

  // Adds a tile to the sums of values and of their squares. Deviations from its first row keep them accurate.
  template <typename T>
  void add_moments(int64_t begin, const T* tile, int64_t rows, T* spare) {
    const int64_t channels = count_ / 2;
    std::fill_n(spare, count_, T(0));
    add_deviations(tile, rows, channels, tile, spare, spare + channels);
    double* sums = of_part(begin);
    for (int64_t c = 0; c < channels; ++c) {
      const double shift = tile[c];
      sums[c] += rows * shift + spare[c];
      sums[channels + c] += shift * (rows * shift + 2.0 * spare[c]) + spare[channels + c];
    }
  }

  template <typename T>
  void write_moments(int64_t rows, T* moments) const {
    for (int64_t c = 0, channels = count_ / 2; c < channels; ++c) {
      const double mean = (*this)[c] / rows;
      moments[c] = T(mean), moments[channels + c] = T(std::max((*this)[channels + c] / rows - mean * mean, 0.0));
    }
  }

 private:
  int64_t part_, count_;
  std::vector<double> sums_;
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

// The gradient of a norm's input. `terms` is (4, channels): the mean, then the factors of the gradient that the ReLU
// passed and of the distance from the mean, then a constant.
template <typename T>
struct NormGradient {
  const T *terms, *passed;
  const int32_t* winners;  // If there are any, `passed` has one row for each group, which goes to its winner.
  int64_t group, channels;

  static DAVNET_SIMD void apply(const NormGradient self, int64_t first, int64_t count, const T* values, T* out) {
    const int64_t channels = self.channels;
    const T *mean = self.terms, *gain = mean + channels, *slope = gain + channels, *constant = slope + channels;
    for (int64_t row = first; row < first + count; ++row, values += channels, out += channels) {
      const auto write = [&](int64_t c, T passed) {
        out[c] = gain[c] * passed + slope[c] * (values[c] - mean[c]) + constant[c];
      };
      if (self.winners) {
        const int64_t at = row / self.group * channels;
        const int32_t member = int32_t(row % self.group);
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) {
          const T incoming = self.passed[at + c];
          write(c, self.winners[at + c] == member ? incoming : 0);
        }
      } else {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) write(c, self.passed[row * channels + c]);
      }
    }
  }
};

// `out` may be `gradient.passed`.
template <typename T>
void first_backward(const Values<T>& values, const NormGradient<T>& gradient, T* out, int threads) {
  const Tiling tiling(values.rows, 1, 0);
  parallel_for(values.rows, tiling.part, threads, [&](int64_t begin, int64_t end) {
    Scratch<T> made(tiling.room(values.channels));
    tiling.each_tile(begin, end, [&](int64_t first, int64_t count) {
      gradient.apply(gradient, first, count, values.tile(first, count, made), out + first * values.channels);
    });
  });
}

// The norm and ReLU of one layer, then the product of the next.
template <typename T>
struct Link {
  Values<T> values;
  const T* norm;     // (3, values.channels): mean, gain and bias.
  const T* weights;  // (values.channels, width)
  int64_t width, group;

  // Without `winners`, `out` gets every row. With them it gets each group's largest values, or smallest where `signs`
  // is negative: those will be the largest after the next norm, whatever its statistics turn out to be.
  void forward(const T* signs, T* out, int32_t* winners, T* moments, int threads) const {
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

  // `stored` is what `forward` gave, if it gave every row. `passed` gets the gradient behind this ReLU, and may be
  // `gradient.passed`. `of_norm` (2, channels) gets the gradients of the bias and of the gain.
  void backward(const T* transposed, const T* stored, const NormGradient<T>& gradient, T* passed, T* of_norm,
                T* of_weights, int threads) const {
    const int64_t channels = values.channels;
    const Tiling tiling(values.rows, group, channels * width);
    Totals totals(tiling, 2 * channels);
    std::vector<Scratch<T>> matrices(tiling.parts(), Scratch<T>(0));
    parallel_for(values.rows, tiling.part, threads, [&](int64_t begin, int64_t end) {
      Scratch<T> made(tiling.room(channels)), active(tiling.room(channels)), back(tiling.room(channels));
      Scratch<T> next(tiling.room(width)), sums(2 * channels);
      T* matrix = matrices[begin / tiling.part] = Scratch<T>(channels * width);
      tiling.each_tile(begin, end, [&](int64_t first, int64_t count) {
        const T* before = values.tile(first, count, made);
        const Strided<T> left = activate(before, count, active);
        if (!stored) multiply<T>(left, weights, width, next, false);
        gradient.apply(gradient, first, count, stored ? stored + first * width : next, next);
        multiply<T>(left.transposed(), next, width, matrix, true);
        multiply<T>(Strided<T>::plain(next, count, width), transposed, channels, back, false);
        pass(*this, before, active, back, count, passed + first * channels, sums);
        for (int64_t c = 0; c < 2 * channels; ++c) totals.of_part(begin)[c] += static_cast<T*>(sums)[c];
      });
    });
    for (int64_t c = 0; c < 2 * channels; ++c) of_norm[c] = T(totals[c]);
    std::fill_n(of_weights, channels * width, T(0));
    for (T* matrix : matrices) std::transform(matrix, matrix + channels * width, of_weights, of_weights, std::plus());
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
        for (int c = 0; c < kBlockColumns; ++c)
          out[column + c] = best[c] * signs[column + c] + nan[c], winners[column + c] = winner[c];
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
