// Batch norm, ReLU and the maximum over each group of rows, in one pass each way.
#pragma once

#include <vector>

#include "../geometry.h"
#include "parallel.h"

namespace davnet {

// Two sums for each channel. add(begin, end, first, second) adds a range's terms; the ranges are fixed and
// short, so the totals are accurate and do not depend on the thread count.
template <typename T, typename Add>
std::vector<double> channel_sums(int64_t count, int64_t channels, int threads, const Add& add) {
  constexpr int64_t kRange = 512;
  const int64_t width = 2 * channels;
  std::vector<T> partial((count + kRange - 1) / kRange * width);
  parallel_for(count, kRange, threads, [&](int64_t begin, int64_t end) {
    std::vector<T> own(width);  // Not in `partial`, where neighbouring threads would share cache lines.
    add(begin, end, own.data(), own.data() + channels);
    std::copy(own.begin(), own.end(), partial.begin() + begin / kRange * width);
  });
  std::vector<double> totals(width);
  for (size_t first = 0; first < partial.size(); first += width)
    for (int64_t c = 0; c < width; ++c) totals[c] += partial[first + c];
  return totals;
}

template <typename T>
DAVNET_SIMD void add_deviations(const T* rows, int64_t count, int64_t channels, const T* from, T* sum, T* squares) {
  for (const T* row = rows; row != rows + count * channels; row += channels) {
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) {
      const T deviation = row[c] - from[c];
      sum[c] += deviation, squares[c] += deviation * deviation;
    }
  }
}

// Deviations are taken from the first row, so that a large mean does not cancel the variance away.
template <typename T>
void moments(const T* rows, int64_t count, int64_t channels, T* mean, T* variance, int threads) {
  const auto sums = channel_sums<T>(count, channels, threads, [&](int64_t begin, int64_t end, T* sum, T* squares) {
    add_deviations(rows + begin * channels, end - begin, channels, rows, sum, squares);
  });
  for (int64_t c = 0; c < channels; ++c) {
    const double shift = sums[c] / count;
    mean[c] = T(rows[c] + shift);
    variance[c] = T(std::max(sums[channels + c] / count - shift * shift, 0.0));
  }
}

// Values (groups, size, channels), to be mapped to (value - mean) * gain + bias. Groups of one keep no winners.
template <typename T>
struct NormReluMax {
  const T *values, *mean, *gain, *bias;
  int64_t groups, size, channels;

  void forward(T* out, int32_t* winners, int threads) const {
    parallel_for(groups, grain_for(size * channels), threads, [&](int64_t begin, int64_t end) {
      size == 1 ? activate(*this, begin, end, out) : pool(*this, begin, end, out, winners);
    });
  }

  // Also gives the gradients of gain and bias. `precision` is 1 / (variance + eps) if the mean and the gain came
  // from these very values, whose gradient then flows through both, and 0 otherwise.
  void backward(const T* gradient, const int32_t* winners, const T* precision, T* of_values, T* of_gain, T* of_bias,
                int threads) const {
    const auto sums =
        channel_sums<T>(groups, channels, threads, [&](int64_t begin, int64_t end, T* plain, T* weighted) {
          add_gradients(*this, begin, end, gradient, winners, plain, weighted);
        });
    std::vector<T> offset(channels), slope(channels);
    for (int64_t c = 0; c < channels; ++c) {
      of_bias[c] = T(sums[c]), of_gain[c] = T(sums[channels + c]);
      offset[c] = precision[c] == 0 ? 0 : T(sums[c] / (groups * size));
      slope[c] = T(sums[channels + c] * precision[c] / (groups * size));
    }
    parallel_for(groups, grain_for(size * channels), threads, [&](int64_t begin, int64_t end) {
      spread(*this, begin, end, gradient, winners, offset.data(), slope.data(), of_values);
    });
  }

  T normalised(T value, int64_t c) const { return (value - mean[c]) * gain[c] + bias[c]; }

  // These take a copy of the struct, which the compiler can keep in registers.
  static DAVNET_SIMD void activate(const NormReluMax self, int64_t begin, int64_t end, T* out) {
    for (int64_t at = begin * self.channels; at < end * self.channels; at += self.channels) {
#pragma omp simd
      for (int64_t c = 0; c < self.channels; ++c) {
        const T value = self.normalised(self.values[at + c], c);
        out[at + c] = value < 0 ? 0 : value;
      }
    }
  }

  static DAVNET_SIMD void pool(const NormReluMax self, int64_t begin, int64_t end, T* out, int32_t* winners) {
    for (int64_t group = begin; group < end; ++group) {
      T* best = out + group * self.channels;
      int32_t* winner = winners + group * self.channels;
      std::fill_n(best, self.channels, T(0));
      std::fill_n(winner, self.channels, -1);
      for (int32_t member = 0; member < self.size; ++member) {
        const T* row = self.values + (group * self.size + member) * self.channels;
#pragma omp simd
        for (int64_t c = 0; c < self.channels; ++c) {
          // Without branches, which would compile to masked stores: those are very slow on some processors.
          const T value = self.normalised(row[c], c), held = best[c];
          winner[c] = greater(winner[c], member | -int32_t(!(value > held)));
          best[c] = greater(held, value) + (value == value ? 0 : value);  // A NaN stays.
        }
      }
    }
  }

  static DAVNET_SIMD void add_gradients(const NormReluMax self, int64_t begin, int64_t end, const T* gradient,
                                        const int32_t* winners, T* plain, T* weighted) {
    for (int64_t at = begin * self.channels; at < end * self.channels; at += self.channels) {
      const T* rows = self.values + at * self.size;
      const auto add = [&](int64_t c, T value, bool active) {
        const T incoming = gradient[at + c], passed = active ? incoming : 0;
        plain[c] += passed, weighted[c] += passed * (value - self.mean[c]);
      };
      if (self.size == 1) {
#pragma omp simd
        for (int64_t c = 0; c < self.channels; ++c) add(c, rows[c], self.normalised(rows[c], c) > 0);
      } else {
        for (int64_t c = 0; c < self.channels; ++c) {
          const int64_t member = std::clamp<int64_t>(winners[at + c], 0, self.size - 1);
          add(c, rows[member * self.channels + c], member == winners[at + c]);
        }
      }
    }
  }

  static DAVNET_SIMD void spread(const NormReluMax self, int64_t begin, int64_t end, const T* gradient,
                                 const int32_t* winners, const T* offset, const T* slope, T* of_values) {
    for (int64_t at = begin * self.channels; at < end * self.channels; at += self.channels) {
      for (int32_t member = 0; member < self.size; ++member) {
        const int64_t first = at * self.size + member * self.channels;
        const T* row = self.values + first;
        const auto write = [&](int64_t c, bool active) {
          const T incoming = gradient[at + c], passed = active ? incoming : 0;
          of_values[first + c] = self.gain[c] * (passed - offset[c] - slope[c] * (row[c] - self.mean[c]));
        };
        if (self.size == 1) {
#pragma omp simd
          for (int64_t c = 0; c < self.channels; ++c) write(c, self.normalised(row[c], c) > 0);
        } else {
#pragma omp simd
          for (int64_t c = 0; c < self.channels; ++c) write(c, winners[at + c] == member);
        }
      }
    }
  }
};

}  // namespace davnet
