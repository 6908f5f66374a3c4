// Work on rows in cache-sized tiles. The parts that threads take are fixed, so no sum depends on their number.
#pragma once

#include <vector>

#include "normalisation.h"
#include "product.h"

namespace davnet {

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

}  // namespace davnet
