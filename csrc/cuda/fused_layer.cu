// One layer's batch norm and ReLU, and the next layer's product, in one pass over the rows. With a `Size` above 1 only
// the extreme of each group of rows is stored. The backward pass makes the product again, so it never needs the rest.
// A block has a warp for every 16 inputs, and strides over tiles of rows. Channels come in multiples of 8.
#include "matrices.h"

namespace davnet {

using Four = Pack<float, 4>;
using FourHalves = Pack<unsigned, 2>;

constexpr int threads_for(int inputs) { return blocks_for(inputs) * kWarp; }

// Three numbers for each channel, in shared memory, with zeros for the channels that only fill the last block.
template <int Channels>
struct Table {
  Four numbers[3][4 * blocks_for(Channels)];

  template <typename Compute>
  void fill(Compute compute) {
    for (int c = threadIdx.x; c < 16 * blocks_for(Channels); c += blockDim.x) {
      const Four own = c < Channels ? compute(c) : Four{};
      DAVNET_UNROLLED(i, 3) numbers[i][c / 4].at[c % 4] = own.at[i];
    }
  }
  Four from(int which, int channel) const { return numbers[which][channel / 4]; }
};

enum { kGain, kShift, kMean };

template <int In>
inline void fill_norm(Table<In>& norm, const float* mean, const float* gain, const float* bias) {
  norm.fill([&](int c) { return Four{{gain[c], bias[c] - mean[c] * gain[c], mean[c]}}; });
}

// A thread's share of a tile of inputs: eight channels of every 16th row. It is fetched while the last tile is used.
template <int Rows, int In>
struct Inputs {
  Block held[Rows / 16];

  static int row(int i) { return 16 * i + threadIdx.x / (2 * blocks_for(In)); }
  static int channel() { return threadIdx.x % (2 * blocks_for(In)) * 8; }

  void fetch(const Block* __restrict__ values, i64 first, i64 rows) {
    DAVNET_UNROLLED(i, Rows / 16) {
      const bool real = first + row(i) < rows && channel() < In;
      held[i] = real ? values[(first + row(i)) * (In / 8) + channel() / 8] : Block{};
    }
  }
  // Rows past the last become zeros, which add nothing to any sum.
  void activate(const Table<In>& norm, i64 rows_left, Tile<Rows, In>& tile) const {
    const Four gain[] = {norm.from(kGain, channel()), norm.from(kGain, channel() + 4)};
    const Four shift[] = {norm.from(kShift, channel()), norm.from(kShift, channel() + 4)};
    DAVNET_UNROLLED(i, Rows / 16) {
      Pack<float, 8> active;
      DAVNET_UNROLLED(c, 8) {
        const float value = fmaf(unpaired(held[i], c), gain[c / 4].at[c % 4], shift[c / 4].at[c % 4]);
        active.at[c] = value < 0 ? 0 : value;
      }
      tile.store(row(i), channel(), row(i) < rows_left ? paired(active) : Block{});
    }
  }
};

// Two sums for each of a lane's four channels. They go to `partial` (blocks, 2, channels), as in normalisation.cu.
struct Sums {
  Four plain = {}, weighted = {};

  void add(int c, float value, float weight) {
    plain.at[c] += value, weighted.at[c] = fmaf(value, weight, weighted.at[c]);
  }
  void store(int channel, int channels, Four* partial) {
    const auto sum = [](float a, float b) { return a + b; };
    DAVNET_UNROLLED(c, 4) plain.at[c] = over_rows(plain.at[c], sum), weighted.at[c] = over_rows(weighted.at[c], sum);
    if (lane() >= 4 || channel >= channels) return;
    partial += (2 * blockIdx.x * channels + channel) / 4;
    partial[0] = plain, partial[channels / 4] = weighted;
  }
};

// An integer that orders as the value does, and then puts the first member ahead. It costs the value six bits.
struct Rank {
  static constexpr int kMembers = 63;

  static int of(float value, int member) { return (ordered(__float_as_int(value)) | kMembers) - member; }
  static float value(int rank) { return __int_as_float(ordered(rank) & ~kMembers); }
  static int member(int rank) { return ~rank & kMembers; }
  static int ordered(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
};

// `out` is the product in bfloat16, or for groups its float extremes: the least where `signs` is negative.
template <int In, int Out, int Size, int Resident>
__global__ void __launch_bounds__(threads_for(In), Resident)
    fused_layer(const Block* __restrict__ values, const float* mean, const float* gain, const float* bias,
                const Block* __restrict__ weight, const float* __restrict__ signs, i64 rows, void* __restrict__ out,
                Pack<int, 4>* __restrict__ winners, Four* __restrict__ partial) {
  constexpr int kRows = 64, kWarps = blocks_for(In), kTurns = (blocks_for(Out) + kWarps - 1) / kWarps;
  using Own = Product<kRows>;
  __shared__ Tile<kRows, In> active;
  __shared__ Table<In> norm;
  fill_norm(norm, mean, gain, bias);
  Sums moments[kTurns];
  Inputs<kRows, In> inputs;
  const i64 stride = i64(gridDim.x) * kRows;
  inputs.fetch(values, i64(blockIdx.x) * kRows, rows);
  for (i64 first = i64(blockIdx.x) * kRows; first < rows; first += stride) {
    __syncthreads();
    inputs.activate(norm, rows - first, active);
    inputs.fetch(values, first + stride, rows);
    __syncthreads();
    DAVNET_UNROLLED(turn, kTurns) {
      const int slice = turn * kWarps + warp(), channel = Own::channel(slice);
      if (slice >= blocks_for(Out)) break;
      const Own product(active, weight, slice);
      DAVNET_UNROLLED(i, Own::kOwnRows) DAVNET_UNROLLED(c, 4) moments[turn].add(c, product.at(i, c), product.at(i, c));
      if constexpr (Size == 1) {
        FourHalves* tile = static_cast<FourHalves*>(out) + first * (Out / 4);
        DAVNET_UNROLLED(i, Own::kOwnRows) {
          const Four row{{product.at(i, 0), product.at(i, 1), product.at(i, 2), product.at(i, 3)}};
          if (Own::row(i) < rows - first && channel < Out) tile[(Own::row(i) * Out + channel) / 4] = paired(row);
        }
      } else {
        Four sign;
        DAVNET_UNROLLED(c, 4) sign.at[c] = channel < Out && signs[channel + c] < 0 ? -1 : 1;
        DAVNET_UNROLLED(group, kRows / Size) {
          Four extreme;
          Pack<int, 4> winner;
          DAVNET_UNROLLED(c, 4) {
            const auto rank = [&](int i) {
              return Rank::of(sign.at[c] * product.at(group * Size / 8 + i, c), Own::row(i));
            };
            int best = rank(0);
            DAVNET_UNROLLED(i, Size / 8 - 1) best = greater(best, rank(i + 1));
            best = over_rows(best, [](int a, int b) { return greater(a, b); });
            extreme.at[c] = sign.at[c] * Rank::value(best), winner.at[c] = Rank::member(best);
          }
          const i64 at = ((first / Size + group) * Out + channel) / 4;
          if (lane() < 4 && group * Size < rows - first && channel < Out)
            static_cast<Four*>(out)[at] = extreme, winners[at] = winner;
        }
      }
    }
  }
  DAVNET_UNROLLED(turn, kTurns) moments[turn].store(Own::channel(turn * kWarps + warp()), Out, partial);
}

enum { kScale, kSlope, kOffset };

// `gradient` is that of the next norm's output, in bfloat16, or for groups that of their float extremes. The terms from
// `next_mean` on are that norm's, as in `spread_gradients`. `passed` gets the gradient of this norm's output, `partial`
// its sums, and `of_weight` (blocks, Out, In) each block's share.
template <int In, int Out, int Size, int Resident, int Rows>
__global__ void __launch_bounds__(threads_for(In), Resident)
    fused_layer_backward(const Block* __restrict__ values, const float* mean, const float* gain, const float* bias,
                         const Block* __restrict__ weight, const Block* __restrict__ transposed,
                         const void* __restrict__ gradient, const Pack<int, 4>* __restrict__ winners,
                         const float* next_mean, const float* next_gain, const float* precision, const float* of_gain,
                         const float* of_bias, i64 rows, FourHalves* __restrict__ passed, Four* __restrict__ partial,
                         Pack<float, 2>* __restrict__ of_weight) {
  using Own = Product<Rows>;
  __shared__ Tile<Rows, In> active;
  __shared__ Tile<Rows, Out> of_product;
  __shared__ Table<In> norm;
  __shared__ Table<Out> next;
  fill_norm(norm, mean, gain, bias);
  next.fill([&](int c) {
    const float scale = next_gain[c], slope = -scale * precision[c] * (of_gain[c] / float(rows));
    return Four{{scale, slope, -scale * (of_bias[c] / float(rows)) - slope * next_mean[c]}};
  });
  float weight_sums[blocks_for(Out)][2][4] = {};
  Sums norm_sums;
  Inputs<Rows, In> inputs;
  const i64 stride = i64(gridDim.x) * Rows;
  inputs.fetch(values, i64(blockIdx.x) * Rows, rows);
  for (i64 first = i64(blockIdx.x) * Rows; first < rows; first += stride) {
    const int rows_left = int(lesser(rows - first, i64(Rows)));
    __syncthreads();
    inputs.activate(norm, rows_left, active);
    inputs.fetch(values, first + stride, rows);
    __syncthreads();

    for (int slice = warp(); slice < blocks_for(Out); slice += blocks_for(In)) {
      const int channel = Own::channel(slice);
      constexpr int kLoads = Size == 1 ? Own::kOwnRows : (Rows + Size - 1) / Size;
      FourHalves of_rows[kLoads] = {};
      Four of_groups[kLoads] = {};
      Pack<int, 4> winner[kLoads] = {};
      DAVNET_UNROLLED(i, kLoads) {
        const int row = Size == 1 ? Own::row(i) : i * Size;
        const i64 at = (first + row) / Size * (Out / 4) + channel / 4;
        if (row >= rows_left || channel >= Out) continue;
        if constexpr (Size == 1)
          of_rows[i] = static_cast<const FourHalves*>(gradient)[at];
        else
          of_groups[i] = static_cast<const Four*>(gradient)[at], winner[i] = winners[at];
      }
      const Own product(active, weight, slice);
      const Four scale = next.from(kScale, channel), slope = next.from(kSlope, channel);
      const Four offset = next.from(kOffset, channel);
      DAVNET_UNROLLED(i, Own::kOwnRows) {
        Four row;
        DAVNET_UNROLLED(c, 4) {
          row.at[c] = fmaf(slope.at[c], product.at(i, c), offset.at[c]);
          if constexpr (Size == 1)
            row.at[c] = fmaf(scale.at[c], unpaired(of_rows[i], c), row.at[c]);
          else if (winner[8 * i / Size].at[c] == (int(first % Size) + Own::row(i)) % Size)
            row.at[c] += of_groups[8 * i / Size].at[c];
        }
        of_product.store(Own::row(i), channel, paired(row));
      }
    }
    __syncthreads();

    DAVNET_UNROLLED(down, Rows / 16) {
      const Block theirs = active.template block<true>(down, warp());
      DAVNET_UNROLLED(across, blocks_for(Out)) {
        const Block loaded = of_product.template block<true>(down, across);
        const unsigned ours[] = {loaded.at[0], loaded.at[2], loaded.at[1], loaded.at[3]};
        multiply_add(weight_sums[across][0], ours, theirs.at),
            multiply_add(weight_sums[across][1], ours, theirs.at + 2);
      }
    }

    const int channel = Own::channel(warp());
    const auto is_real = [&](int i) { return Own::row(i) < rows_left && channel < In; };
    const auto place = [&](int i) { return first * (In / 4) + (Own::row(i) * In + channel) / 4; };
    FourHalves stored[Own::kOwnRows] = {};
    DAVNET_UNROLLED(i, Own::kOwnRows) if (is_real(i)) stored[i] = reinterpret_cast<const FourHalves*>(values)[place(i)];
    const Own of_active(of_product, transposed, warp());
    const Four own_gain = norm.from(kGain, channel), shift = norm.from(kShift, channel);
    const Four own_mean = norm.from(kMean, channel);
    DAVNET_UNROLLED(i, Own::kOwnRows) {
      if (!is_real(i)) continue;
      Four row;
      DAVNET_UNROLLED(c, 4) {
        const float value = unpaired(stored[i], c);
        row.at[c] = fmaf(value, own_gain.at[c], shift.at[c]) > 0 ? of_active.at(i, c) : 0;
        norm_sums.add(c, row.at[c], value - own_mean.at[c]);
      }
      passed[place(i)] = paired(row);
    }
  }

  norm_sums.store(Own::channel(warp()), In, partial);
  DAVNET_UNROLLED(across, blocks_for(Out)) DAVNET_UNROLLED(quarter, 4) {
    const int output = 16 * across + quarter % 2 * 8 + lane() / 4,
              input = 16 * warp() + quarter / 2 * 8 + lane() % 4 * 2;
    const float* pair = weight_sums[across][quarter / 2] + quarter % 2 * 2;
    if (output < Out && input < In)
      of_weight[((i64(blockIdx.x) * Out + output) * In + input) / 2] = {{pair[0], pair[1]}};
  }
}

}  // namespace davnet
