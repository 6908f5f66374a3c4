// Gathering feature rows by index. A row is `columns` packs, and neighbouring threads take neighbouring packs.
// Raising an error would mean waiting for the device, so an index past the last row gives NaN instead.
#include "packs.h"

namespace davnet {

// `indices` and the optional `weights` are (scenes, outputs, k).
template <typename T, int V>
__global__ void gather_rows(const Pack<T, V>* __restrict__ features, const i64* __restrict__ indices,
                            const T* __restrict__ weights, i64 scenes, i64 outputs, i64 k, i64 rows, i64 columns,
                            Pack<T, V>* __restrict__ out) {
  const i64 at = thread_number(), output = at / columns, scene = output / outputs;
  if (scene >= scenes) return;
  features += scene * rows * columns + (at - output * columns);
  Pack<Wide<T>, V> sum = {};
  for (i64 link = output * k; link < (output + 1) * k; ++link) {
    const i64 row = indices[link];
    if (row >= rows) {
      DAVNET_EACH_CHANNEL(c) sum.at[c] = infinite<float>() - infinite<float>();
    } else if (row >= 0) {
      const auto values = converted<Wide<T>>(features[row * columns]);
      const Wide<T> weight = weights ? Wide<T>(weights[link]) : 1;
      DAVNET_EACH_CHANNEL(c) sum.at[c] += weight * values.at[c];
    }
  }
  out[at] = converted<T>(sum);
}

// The adjoint, into `sums` that start at zero. One channel a thread keeps a warp's atomics on one cache line.
template <typename T>
__global__ void scatter_rows(const T* __restrict__ values, const i64* __restrict__ indices,
                             const T* __restrict__ weights, i64 scenes, i64 outputs, i64 k, i64 rows, i64 channels,
                             Wide<T>* sums) {
  const i64 at = thread_number(), output = at / channels, scene = output / outputs;
  if (scene >= scenes) return;
  sums += scene * rows * channels + (at - output * channels);
  const Wide<T> value = values[at];
  if (value == 0) return;  // Common after a ReLU or a maximum.
  for (i64 link = output * k; link < (output + 1) * k; ++link) {
    const i64 row = indices[link];
    if (row >= 0 && row < rows) atomicAdd(sums + row * channels, weights ? Wide<T>(weights[link]) * value : value);
  }
}

// The maximum of each output's rows, and which row gave it, without ever storing the group.
template <typename T, int V>
__global__ void gather_max(const Pack<T, V>* __restrict__ features, const i64* __restrict__ indices, i64 scenes,
                           i64 outputs, i64 k, i64 rows, i64 columns, Pack<T, V>* __restrict__ out,
                           Pack<i64, V>* __restrict__ winners) {
  const i64 at = thread_number(), output = at / columns, scene = output / outputs;
  if (scene >= scenes) return;
  features += scene * rows * columns + (at - output * columns);
  Pack<Wide<T>, V> best = {};
  Pack<i64, V> winner;
  DAVNET_EACH_CHANNEL(c) winner.at[c] = -1;
  bool in_range = true;
  for (i64 link = output * k; link < (output + 1) * k; ++link) {
    const i64 row = indices[link];
    in_range &= row < rows;
    if (row < 0 || row >= rows) continue;
    const auto values = converted<Wide<T>>(features[row * columns]);
    DAVNET_EACH_CHANNEL(c) {
      if (winner.at[c] < 0 || displaces(values.at[c], best.at[c])) best.at[c] = values.at[c], winner.at[c] = row;
    }
  }
  if (!in_range) DAVNET_EACH_CHANNEL(c) best.at[c] = infinite<float>() - infinite<float>();
  out[at] = converted<T>(best), winners[at] = winner;
}

}  // namespace davnet
