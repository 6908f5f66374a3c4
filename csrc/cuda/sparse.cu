// Sparse convolution. A table is (taps, outputs): the input row that each output reads at each tap, or -1.
// There are no atomics, so results repeat. As in grouping.cu, an index past the last row gives NaN.
#include "packs.h"

namespace davnet {

// One thread for each voxel and column of three taps along z, whose keys follow one another.
__global__ void voxel_neighbours(const i64* __restrict__ keys, i64 count, i64 x_step, i64 y_step,
                                 int* __restrict__ table) {
  const i64 column = thread_number() / count, voxel = thread_number() % count;
  if (column >= 9) return;
  const i64 lowest = keys[voxel] + (column / 3 - 1) * x_step + (column % 3 - 1) * y_step - 1;
  i64 at = 0;
  for (i64 end = count; at < end;) {
    const i64 middle = (at + end) / 2;
    if (keys[middle] < lowest)
      at = middle + 1;
    else
      end = middle;
  }
  for (int z = 0; z < 3; ++z)
    table[(3 * column + z) * count + voxel] = at < count && keys[at] == lowest + z ? int(at++) : -1;
}

template <typename T, int V>
inline void add_product(Pack<T, V>& sum, const T* features, i64 row, i64 inputs, i64 channels, i64 channel,
                        const Pack<T, V> other) {
  const T value = row < inputs ? features[row * channels + channel] : infinite<T>() - infinite<T>();
  DAVNET_EACH_CHANNEL(c) sum.at[c] += value * other.at[c];
}

// `weights` is (taps, channels, columns) packs. One thread for each pack of the result.
template <typename T, int V>
__global__ void convolve_rows(const T* __restrict__ features, const Pack<T, V>* __restrict__ weights,
                              const int* __restrict__ table, i64 inputs, i64 channels, i64 taps, i64 outputs,
                              i64 columns, Pack<T, V>* __restrict__ out) {
  const i64 at = thread_number(), output = at / columns, column = at % columns;
  if (output >= outputs) return;
  Pack<T, V> sum = {};
  for (i64 tap = 0; tap < taps; ++tap) {
    const i64 row = table[tap * outputs + output];
    if (row < 0) continue;
    for (i64 channel = 0; channel < channels; ++channel)
      add_product(sum, features, row, inputs, channels, channel,
                  weights[(tap * channels + channel) * columns + column]);
  }
  out[at] = sum;
}

// One thread for each pack of `sums`, which is (parts, taps, channels, columns). The parts share out the outputs.
template <typename T, int V>
__global__ void correlate_rows(const T* __restrict__ features, const Pack<T, V>* __restrict__ gradient,
                               const int* __restrict__ table, i64 inputs, i64 channels, i64 taps, i64 outputs,
                               i64 columns, i64 parts, Pack<T, V>* __restrict__ sums) {
  const i64 at = thread_number(), column = at % columns, channel = at / columns % channels;
  const i64 matrix = at / (columns * channels), tap = matrix % taps, part = matrix / taps;
  if (part >= parts) return;
  Pack<T, V> sum = {};
  for (i64 output = outputs * part / parts, end = outputs * (part + 1) / parts; output < end; ++output) {
    const i64 row = table[tap * outputs + output];
    if (row >= 0) add_product(sum, features, row, inputs, channels, channel, gradient[output * columns + column]);
  }
  sums[at] = sum;
}

}  // namespace davnet
