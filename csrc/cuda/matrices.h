// Products of bfloat16 matrices on the tensor cores, which need sm_80. A warp holds a 16 x 16 block as four 8 x 8
// quarters, and of each a lane holds row `lane / 4`, columns `2 * (lane % 4)` and the next, in one word.
#pragma once

#include "packs.h"

namespace davnet {

using Block = Pack<unsigned, 4>;

#ifndef DAVNET_EMULATED  // The emulator has its own of these.

// The lower half of the word holds `first`.
inline unsigned round_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// Lanes 8i to 8i + 7 each give the address, in shared memory, of one row of quarter i.
template <bool Transposed>
inline void load_quarters(unsigned* to, const void* row) {
  const unsigned address = unsigned(__cvta_generic_to_shared(row));
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

// sums (16 x 8) += a (16 x 16) times the transpose of b (8 x 16). The quarters of `a` go down first, and then across.
inline void multiply_add(float* sums, const unsigned* a, const unsigned* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

#endif

#define DAVNET_UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

constexpr int blocks_for(int channels) { return (channels + 15) / 16; }

// Pairs of bfloat16 stay in words, where the compiler would give each half a register.
template <int Words>
inline float unpaired(const Pack<unsigned, Words>& pairs, int c) {
  return __int_as_float(c % 2 ? pairs.at[c / 2] & 0xffff0000u : pairs.at[c / 2] << 16);
}

template <int V>
inline Pack<unsigned, V / 2> paired(const Pack<float, V>& values) {
  Pack<unsigned, V / 2> pairs;
  DAVNET_UNROLLED(i, V / 2) pairs.at[i] = round_pair(values.at[2 * i], values.at[2 * i + 1]);
  return pairs;
}

// Rows in shared memory. The spare columns spread a quarter's rows over all the banks.
template <int Rows, int Channels>
struct alignas(16) Tile {
  unsigned pairs[Rows][8 * blocks_for(Channels) + 4];

  template <int Words>
  void store(int row, int channel, Pack<unsigned, Words> values) {
    *reinterpret_cast<Pack<unsigned, Words>*>(&pairs[row][channel / 2]) = values;
  }
  template <bool Transposed>
  Block block(int down, int across) const {
    Block loaded;
    load_quarters<Transposed>(loaded.at, &pairs[16 * down + lane() % 16][8 * across + lane() / 16 * 4]);
    return loaded;
  }
};

// Rounds a weight (outputs, inputs), with these steps between its elements, and stores its blocks as lanes hold them.
// The outputs of a block are reordered, so that a lane of `Product` gets four that follow one another.
__global__ void arrange_weight(const float* __restrict__ weight, i64 outputs, i64 inputs, i64 output_step,
                               i64 input_step, Block* __restrict__ blocks) {
  const int number = int(thread_number() / kWarp), across = blocks_for(int(inputs));
  if (number >= blocks_for(int(outputs)) * across) return;
  Block block;
  DAVNET_UNROLLED(quarter, 4) {
    const int output = number / across * 16 + lane() / 8 * 4 + quarter / 2 * 2 + lane() / 4 % 2;
    const int input = number % across * 16 + quarter % 2 * 8 + lane() % 4 * 2;
    const float* first = weight + output * output_step + input * input_step;
    block.at[quarter] = output < outputs && input < inputs ? round_pair(first[0], first[input_step]) : 0;
  }
  blocks[thread_number()] = block;
}

// A warp's product of a tile with 16 outputs of an arranged weight. A lane holds four channels of every eighth row.
template <int Rows>
struct Product {
  static constexpr int kOwnRows = Rows / 8;
  float sums[Rows / 16][2][4] = {};

  template <int Channels>
  Product(const Tile<Rows, Channels>& tile, const Block* __restrict__ weight, int slice) {
    DAVNET_UNROLLED(across, blocks_for(Channels)) {
      const Block theirs = weight[(slice * blocks_for(Channels) + across) * kWarp + lane()];
      DAVNET_UNROLLED(down, Rows / 16) {
        const Block ours = tile.template block<false>(down, across);
        multiply_add(sums[down][0], ours.at, theirs.at), multiply_add(sums[down][1], ours.at, theirs.at + 2);
      }
    }
  }
  static int row(int i) { return 8 * i + lane() / 4; }
  static int channel(int slice) { return 16 * slice + lane() % 4 * 4; }
  float at(int i, int c) const { return sums[i / 2][c / 2][i % 2 * 2 + c % 2]; }
};

// Combines the values of the eight lanes that hold the same channels of a `Product`.
template <typename T, typename Combine>
inline T over_rows(T value, Combine combine) {
  DAVNET_UNROLLED(i, 3) value = combine(value, __shfl_xor_sync(kAllLanes, value, 4 << i));
  return value;
}

}  // namespace davnet
