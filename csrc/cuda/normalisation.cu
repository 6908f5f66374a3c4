// Batch norm, ReLU and the maximum over each group of rows. Values are (groups, size, channels). Sums use no atomics,
// so they repeat exactly.
#include "packs.h"

namespace davnet {

constexpr int kThreads = 256;

// A thread keeps to one column of packs, whose parameters stay in its registers, and strides over the groups.
// A block spans `width` columns, and the grid has `parts` blocks for each such span.
struct Strip {
  i64 column, part, first, stride;
  int width;

  Strip(i64 columns, i64 block_width, i64 parts) : width(int(block_width)) {
    const int height = kThreads / width;
    part = blockIdx.x % parts, column = blockIdx.x / parts * width + threadIdx.x % width;
    first = part * height + threadIdx.x / width, stride = parts * height;
    if (column >= columns) column = 0, first = kIdle;
  }
  static constexpr i64 kIdle = i64(1) << 62;

  // Adds up the block's two sums for each channel, into `partial` (parts, 2, channels).
  template <typename W, int V>
  void store_sums(Pack<W, V> plain, Pack<W, V> weighted, i64 columns, Pack<W, V>* partial) const {
    __shared__ Pack<W, V> sums[2][kThreads];
    sums[0][threadIdx.x] = plain, sums[1][threadIdx.x] = weighted;
    __syncthreads();
    if (int(threadIdx.x) >= width || first == kIdle) return;
    for (int other = threadIdx.x + width; other < kThreads; other += width)
      DAVNET_EACH_CHANNEL(c) plain.at[c] += sums[0][other].at[c], weighted.at[c] += sums[1][other].at[c];
    partial[2 * part * columns + column] = plain, partial[(2 * part + 1) * columns + column] = weighted;
  }
};

// A warp's total of one of a channel's two partial sums.
template <typename W>
inline double total(const W* partial, i64 parts, i64 channels, int which, i64 channel) {
  double sum = 0;
#pragma unroll 8
  for (i64 part = lane(); part < parts; part += kWarp) sum += partial[(2 * part + which) * channels + channel];
  return warp_reduce(sum, [](double a, double b) { return a + b; });
}

// Deviations are taken from the first row, so that a large mean does not cancel the variance away.
template <typename T, int V, typename W = Wide<T>>
__global__ void sum_deviations(const Pack<T, V>* __restrict__ rows, i64 count, i64 columns, i64 width, i64 parts,
                               Pack<W, V>* __restrict__ partial) {
  const Strip strip(columns, width, parts);
  const auto origin = converted<W>(rows[strip.column]);
  Pack<W, V> sum = {}, squares = {};
#pragma unroll 4
  for (i64 row = strip.first; row < count; row += strip.stride) {
    const auto values = converted<W>(rows[row * columns + strip.column]);
    DAVNET_EACH_CHANNEL(c) {
      const W deviation = values.at[c] - origin.at[c];
      sum.at[c] += deviation, squares.at[c] += deviation * deviation;
    }
  }
  strip.store_sums(sum, squares, columns, partial);
}

template <typename T, typename W = Wide<T>>
__global__ void finish_moments(const W* partial, const T* origin, i64 count, i64 channels, i64 parts, W* mean,
                               W* variance) {
  const i64 c = thread_number() / kWarp;
  if (c >= channels) return;
  const double shift = total(partial, parts, channels, 0, c) / count;
  const double squares = total(partial, parts, channels, 1, c) / count;
  const W from = origin ? W(origin[c]) : 0;
  if (lane() == 0) mean[c] = W(from + shift), variance[c] = W(greater(squares - shift * shift, 0.0));
}

template <typename W>
__global__ void track_statistics(const W* mean, const W* variance, W* running_mean, W* running_variance, i64* batches,
                                 i64 rows, double momentum, double eps, W* root, W* precision, i64 channels) {
  const i64 c = thread_number();
  if (c >= channels) return;
  if (c == 0) ++*batches;
  const W unbiased = variance[c] * W(rows) / W(greater(rows - 1, i64(1)));
  running_mean[c] += W(momentum) * (mean[c] - running_mean[c]);
  running_variance[c] += W(momentum) * (unbiased - running_variance[c]);
  precision[c] = 1 / (variance[c] + W(eps)), root[c] = sqrt(precision[c]);
}

template <typename W, int V>
struct Norm {
  Pack<W, V> mean, gain, bias;

  W centred(W value, int c) const { return value - mean.at[c]; }
  W apply(W value, int c) const { return centred(value, c) * gain.at[c] + bias.at[c]; }
};

// Groups of one row keep no winners.
template <typename T, int V, typename W = Wide<T>>
__global__ void norm_relu_max(const Pack<T, V>* __restrict__ values, const Pack<W, V>* mean, const Pack<W, V>* gain,
                              const Pack<W, V>* bias, i64 groups, i64 size, i64 columns, i64 width, i64 parts,
                              Pack<T, V>* __restrict__ out, Pack<int, V>* __restrict__ winners) {
  const Strip strip(columns, width, parts);
  const Norm<W, V> norm{mean[strip.column], gain[strip.column], bias[strip.column]};
  for (i64 group = strip.first; group < groups; group += strip.stride) {
    Pack<W, V> best = {};
    Pack<int, V> winner;
    DAVNET_EACH_CHANNEL(c) winner.at[c] = -1;
#pragma unroll 4
    for (int member = 0; member < size; ++member) {
      const auto row = converted<W>(values[(group * size + member) * columns + strip.column]);
      DAVNET_EACH_CHANNEL(c) {
        const W value = norm.apply(row.at[c], c);
        if (displaces(value, best.at[c])) best.at[c] = value, winner.at[c] = value > 0 ? member : -1;
      }
    }
    out[group * columns + strip.column] = converted<T>(best);
    if (size > 1) winners[group * columns + strip.column] = winner;
  }
}

// The sums that give the gradients of bias and gain. Only each group's winner passes any.
template <typename T, int V, typename W = Wide<T>>
__global__ void sum_gradients(const Pack<T, V>* __restrict__ gradient, const Pack<int, V>* __restrict__ winners,
                              const Pack<T, V>* __restrict__ values, const Pack<W, V>* mean, const Pack<W, V>* gain,
                              const Pack<W, V>* bias, i64 groups, i64 size, i64 columns, i64 width, i64 parts,
                              Pack<W, V>* __restrict__ partial) {
  const Strip strip(columns, width, parts);
  const Norm<W, V> norm{mean[strip.column], gain[strip.column], bias[strip.column]};
  Pack<W, V> plain = {}, weighted = {};
  for (i64 group = strip.first; group < groups; group += strip.stride) {
    const i64 at = group * columns + strip.column;
    const auto incoming = converted<W>(gradient[at]);
    const auto add = [&](W value, int c) {
      plain.at[c] += incoming.at[c], weighted.at[c] += incoming.at[c] * norm.centred(value, c);
    };
    if (size == 1) {
      const auto row = converted<W>(values[at]);
      DAVNET_EACH_CHANNEL(c) if (norm.apply(row.at[c], c) > 0) add(row.at[c], c);
    } else {
      const Pack<int, V> winner = winners[at];
      DAVNET_EACH_CHANNEL(c) {
        const int member = winner.at[c];
        if (member >= 0 && member < size) add(values[(group * size + member) * columns + strip.column].at[c], c);
      }
    }
  }
  strip.store_sums(plain, weighted, columns, partial);
}

template <typename W>
__global__ void finish_gradients(const W* partial, i64 channels, i64 parts, W* of_gain, W* of_bias) {
  const i64 c = thread_number() / kWarp;
  if (c >= channels) return;
  const double plain = total(partial, parts, channels, 0, c), weighted = total(partial, parts, channels, 1, c);
  if (lane() == 0) of_bias[c] = W(plain), of_gain[c] = W(weighted);
}

// `precision` is 1 / (variance + eps) if the gradient also flows through the mean and the gain, and 0 otherwise.
template <typename T, int V, typename W = Wide<T>>
__global__ void spread_gradients(const Pack<T, V>* __restrict__ gradient, const Pack<int, V>* __restrict__ winners,
                                 const Pack<T, V>* __restrict__ values, const Pack<W, V>* mean, const Pack<W, V>* gain,
                                 const Pack<W, V>* bias, i64 groups, i64 size, i64 columns, i64 width, i64 parts,
                                 const Pack<W, V>* precision, const Pack<W, V>* of_gain, const Pack<W, V>* of_bias,
                                 Pack<T, V>* __restrict__ of_values) {
  const Strip strip(columns, width, parts);
  const Norm<W, V> norm{mean[strip.column], gain[strip.column], bias[strip.column]};
  Pack<W, V> offset = of_bias[strip.column], slope = of_gain[strip.column];
  DAVNET_EACH_CHANNEL(c) {
    const W own = precision[strip.column].at[c], rows = W(groups * size);
    offset.at[c] = own == 0 ? 0 : offset.at[c] / rows, slope.at[c] = slope.at[c] * own / rows;
  }
  for (i64 group = strip.first; group < groups; group += strip.stride) {
    const auto incoming = converted<W>(gradient[group * columns + strip.column]);
    Pack<int, V> winner = {};
    if (size > 1) winner = winners[group * columns + strip.column];
#pragma unroll 4
    for (int member = 0; member < size; ++member) {
      const i64 at = (group * size + member) * columns + strip.column;
      auto row = converted<W>(values[at]);
      DAVNET_EACH_CHANNEL(c) {
        const bool active = size > 1 ? winner.at[c] == member : norm.apply(row.at[c], c) > 0;
        const W passed = active ? incoming.at[c] : 0;
        row.at[c] = norm.gain.at[c] * (passed - offset.at[c] - slope.at[c] * norm.centred(row.at[c], c));
      }
      of_values[at] = converted<T>(row);
    }
  }
}

}  // namespace davnet
