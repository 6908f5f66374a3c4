// A whole PointNet on balls in one pass, for when its norms' statistics are fixed and no gradient is wanted.
#pragma once

#include "pooling.h"

namespace davnet {

template <typename T>
struct FrozenPooling {
  struct Layer {
    const T *weights, *norm;  // The norm is (3, width): mean, gain and bias.
    int64_t width;
  };
  Values<T> first;
  std::vector<Layer> layers;
  int64_t group;

  void forward(T* out, int threads) const {
    const Tiling tiling(first.rows, group, 0);
    const int64_t depth = first.input_channels, width = layers.back().width;
    int64_t widest = 0;
    for (const Layer& layer : layers) widest = std::max(widest, layer.width);
    parallel_for(first.rows, tiling.part, threads, [&](int64_t begin, int64_t end) {
      Scratch<T> inputs(tiling.room(depth)), one(tiling.room(widest)), other(tiling.room(widest));
      std::vector<int64_t> indices(tiling.tile), sizes;
      std::vector<int32_t> winners(width);
      const Values<T> tile{first.stored, inputs,         first.weights, first.indices ? indices.data() : nullptr,
                           tiling.tile,  first.channels, depth};
      for (T* pooled = out + begin / group * width; begin < end; sizes.clear()) {
        int64_t count = 0;
        for (; begin < end && count + group <= tiling.tile; begin += group) {
          sizes.push_back(distinct(begin));
          std::copy_n(first.inputs + begin * depth, sizes.back() * depth, inputs + count * depth);
          if (first.indices) std::copy_n(first.indices + begin, sizes.back(), &indices[count]);
          count += sizes.back();
        }
        const T* rows = last_values(tile, count, one, other);
        for (const int64_t size : sizes) {
          NormReluMax<T>::pool(normed(rows, layers.back(), size), 0, 1, pooled, winners.data());
          rows += size * width, pooled += width;
        }
      }
    });
  }

  // How many rows of the group at `begin` come before its spare slots, which repeat the first and so never win.
  int64_t distinct(int64_t begin) const {
    const int64_t depth = first.input_channels;
    const T* head = first.inputs + begin * depth;
    int64_t last = group - 1;
    while (last > 0 && (!first.indices || first.indices[begin + last] == first.indices[begin]) &&
           std::equal(head, head + depth, head + last * depth))
      --last;
    return last + 1;
  }

  const T* last_values(const Values<T>& tile, int64_t count, T* values, T* spare) const {
    tile.tile(0, count, values);
    for (size_t i = 1; i < layers.size(); ++i, std::swap(values, spare)) {
      const Layer &before = layers[i - 1], &next = layers[i];
      NormReluMax<T>::activate(normed(values, before, 1), 0, count, values);
      multiply(Strided<T>::plain(values, count, before.width), next.weights, next.width, spare, false);
    }
    return values;
  }

  static NormReluMax<T> normed(const T* values, const Layer& layer, int64_t size) {
    return {values, layer.norm, layer.norm + layer.width, layer.norm + 2 * layer.width, 1, size, layer.width};
  }
};

}  // namespace davnet
