// Weighted sums of feature rows, and their adjoint. Grouping and interpolation are both made of these.
#pragma once

#include <stdexcept>
#include <string>

#include "../geometry.h"
#include "parallel.h"

namespace davnet {

// Which rows each output sums: indices and optional weights, both (scenes, outputs, k). Negative is padding.
template <typename T>
struct Links {
  const int64_t* indices;
  const T* weights;
  int64_t scenes, outputs, k, rows, channels;

  T weight(int64_t link) const { return weights ? weights[link] : T(1); }

  void check_range() const {
    int64_t largest = -1;
    for (int64_t link = 0; link < scenes * outputs * k; ++link) largest = std::max(largest, indices[link]);
    if (largest >= rows)
      throw std::out_of_range("index " + std::to_string(largest) + " is out of range for " + std::to_string(rows) +
                              " points");
  }
};

template <typename T>
inline void add_scaled(T* __restrict sum, const T* __restrict row, T weight, int64_t channels) {
  for (int64_t c = 0; c < channels; ++c) sum[c] += weight * row[c];
}

template <typename T>
DAVNET_SIMD void gather_range(const Links<T> links, const T* features, T* out, int64_t begin, int64_t end) {
  const int64_t channels = links.channels;
  std::fill(out + begin * channels, out + end * channels, T(0));
  for (int64_t output = begin; output < end; ++output) {
    const T* scene = features + output / links.outputs * links.rows * channels;
    for (int64_t link = output * links.k; link < (output + 1) * links.k; ++link)
      if (links.indices[link] >= 0)
        add_scaled(out + output * channels, scene + links.indices[link] * channels, links.weight(link), channels);
  }
}

template <typename T>
void gather_rows(const Links<T>& links, const T* features, T* out, int threads) {
  links.check_range();
  parallel_for(links.scenes * links.outputs, grain_for(links.k * links.channels), threads,
               [&](int64_t begin, int64_t end) { gather_range(links, features, out, begin, end); });
}

template <typename T>
DAVNET_SIMD void max_range(const Links<T> links, const T* features, T* out, int64_t* winners, int64_t begin,
                           int64_t end) {
  const int64_t channels = links.channels;
  std::fill(out + begin * channels, out + end * channels, T(0));
  std::fill(winners + begin * channels, winners + end * channels, -1);
  for (int64_t output = begin; output < end; ++output) {
    T* best = out + output * channels;
    int64_t* winner = winners + output * channels;
    for (int64_t link = output * links.k; link < (output + 1) * links.k; ++link) {
      const int64_t index = links.indices[link];
      if (index < 0) continue;
      const T* row = features + (output / links.outputs * links.rows + index) * channels;
      for (int64_t c = 0; c < channels; ++c)
        if (winner[c] < 0 || displaces(row[c], best[c])) best[c] = row[c], winner[c] = index;
    }
  }
}

// The maximum of each output's rows, and which row gave it.
template <typename T>
void gather_max(const Links<T>& links, const T* features, T* out, int64_t* winners, int threads) {
  links.check_range();
  parallel_for(links.scenes * links.outputs, grain_for(links.k * links.channels), threads,
               [&](int64_t begin, int64_t end) { max_range(links, features, out, winners, begin, end); });
}

template <typename T>
DAVNET_SIMD void scatter_range(const Links<T> links, const T* values, T* out, int64_t scene, int64_t begin,
                               int64_t end) {
  const int64_t channels = links.channels;
  out += scene * links.rows * channels;
  std::fill(out + begin * channels, out + end * channels, T(0));
  for (int64_t output = scene * links.outputs; output < (scene + 1) * links.outputs; ++output) {
    for (int64_t link = output * links.k; link < (output + 1) * links.k; ++link) {
      const int64_t row = links.indices[link];
      if (row >= begin && row < end)
        add_scaled(out + row * channels, values + output * channels, links.weight(link), channels);
    }
  }
}

// Each thread owns whole rows of the result and adds in link order, so sums do not depend on the thread count.
template <typename T>
void scatter_rows(const Links<T>& links, const T* values, T* out, int threads) {
  links.check_range();
  const int64_t parts = std::max<int64_t>(1, threads / std::max<int64_t>(1, links.scenes));
  parallel_for(links.scenes * parts, 1, threads, [&](int64_t task, int64_t) {
    const int64_t part = task % parts;
    scatter_range(links, values, out, task / parts, links.rows * part / parts, links.rows * (part + 1) / parts);
  });
}

}  // namespace davnet
