// Farthest point sampling.
#pragma once

#include <bit>

#include "kd_tree.h"

namespace davnet {

// Non-negative floats order as their bit patterns do, and integer reductions vectorise without fast-math.
template <typename T>
constexpr Rank<T> kUnreached = std::bit_cast<Rank<T>>(infinity<T>);
constexpr int kNeverPicked = -1;

// Exact sampling in space. A new pick only changes the subtrees that it is nearer to than their farthest point.
template <typename T>
class SpatialSampler {
 public:
  SpatialSampler(const T* points, int64_t count)
      : points_(points),
        tree_(points, count, 3, KdTree<T>::kMaxLeaf),
        farthest_(tree_.nodes.size(), {kUnreached<T>, 0}) {
    nearest_.reserve(tree_.index.size());
    for (int32_t index : tree_.index) nearest_.push_back(index < 0 ? kNeverPicked : kUnreached<T>);
  }

  int64_t next_after(int64_t pick) {
    const T* point = points_ + 3 * pick;
    if (is_finite_point(point)) {
      relax(0, point);
      return farthest_[0].index;
    }
    // Only point 0 can be picked without being finite. It is near nothing, so the first finite point follows.
    const uint32_t first = tree_.index.empty() ? 0 : std::ranges::min(tree_.index, std::less<uint32_t>());
    return first;
  }

 private:
  struct Candidate {
    Rank<T> distance;
    int32_t index;
  };
  const T* points_;
  KdTree<T> tree_;
  std::vector<Rank<T>> nearest_;     // For each slot, the squared distance to the nearest pick.
  std::vector<Candidate> farthest_;  // For each node.

  void relax(int32_t at, const T* point) {
    const auto& node = tree_.nodes[at];
    const Rank<T> bound = farthest_[at].distance;
    if (std::bit_cast<Rank<T>>(node.squared_gap(point)) >= bound && bound != kUnreached<T>) return;
    if (!node.right) {
      farthest_[at] = relax_leaf(node.begin, node.end, point);
      return;
    }
    relax(at + 1, point);
    relax(node.right, point);
    const Candidate left = farthest_[at + 1], right = farthest_[node.right];
    const bool left_wins =
        (left.distance > right.distance) | ((left.distance == right.distance) & (left.index < right.index));
    farthest_[at] = farthest_[left_wins ? at + 1 : node.right];
  }

  DAVNET_SIMD Candidate relax_leaf(int32_t begin, int32_t end, const T* point) {
    const T *x = tree_.x.data(), *y = tree_.y.data(), *z = tree_.z.data();
    const int32_t* index = tree_.index.data();
    Rank<T>* __restrict nearest = nearest_.data();
    const T px = point[0], py = point[1], pz = point[2];
    Rank<T> largest = kNeverPicked;
    for (int32_t i = begin; i < end; ++i) {
      nearest[i] = lesser(nearest[i], std::bit_cast<Rank<T>>(squared_norm(x[i] - px, y[i] - py, z[i] - pz)));
      largest = greater(largest, nearest[i]);
    }
    uint32_t lowest = UINT32_MAX;
    for (int32_t i = begin; i < end; ++i)
      lowest = lesser(lowest, uint32_t(index[i]) | -uint32_t(nearest[i] != largest));
    return {largest, int32_t(lowest)};
  }
};

// Sampling in any number of channels, where a tree prunes nothing: a sweep over blocks of transposed points.
template <typename T>
class FeatureSampler {
 public:
  FeatureSampler(const T* points, int64_t count, int64_t channels)
      : points_(points),
        channels_(channels),
        nearest_((count + kBlock - 1) / kBlock * kBlock, kNeverPicked),
        blocks_(nearest_.size() * channels) {
    for (int64_t i = 0; i < count; ++i) {
      const T* row = points + i * channels;
      if (!std::all_of(row, row + channels, is_finite<T>)) continue;
      nearest_[i] = kUnreached<T>;
      for (int64_t c = 0; c < channels; ++c) blocks_[(i / kBlock * channels + c) * kBlock + i % kBlock] = row[c];
    }
  }

  DAVNET_SIMD int64_t next_after(int64_t pick) {
    const T* point = points_ + pick * channels_;
    if (nearest_[pick] != kNeverPicked) {
      for (size_t first = 0; first < nearest_.size(); first += kBlock) {
        const T* block = blocks_.data() + first * channels_;
        T sums[kBlock] = {};
        for (int64_t c = 0; c < channels_; ++c, block += kBlock) {
#pragma omp simd
          for (int i = 0; i < kBlock; ++i) sums[i] += (block[i] - point[c]) * (block[i] - point[c]);
        }
        Rank<T>* nearest = nearest_.data() + first;
        for (int i = 0; i < kBlock; ++i) nearest[i] = lesser(nearest[i], std::bit_cast<Rank<T>>(sums[i]));
      }
    }
    Rank<T> largest = kNeverPicked;
    for (Rank<T> distance : nearest_) largest = greater(largest, distance);
    return std::find(nearest_.begin(), nearest_.end(), largest) - nearest_.begin();
  }

 private:
  static constexpr int kBlock = 64;
  const T* points_;
  int64_t channels_;
  std::vector<Rank<T>> nearest_;
  std::vector<T> blocks_;
};

template <typename T>
void farthest_point_sample(const T* points, int64_t scenes, int64_t count, int64_t channels, int64_t k, int64_t* picks,
                           int threads) {
  if (k == 0) return;
  parallel_for(scenes, 1, threads, [&](int64_t scene, int64_t) {
    const auto sample = [k, out = picks + scene * k](auto sampler) {
      out[0] = 0;
      for (int64_t i = 1; i < k; ++i) out[i] = sampler.next_after(out[i - 1]);
    };
    const T* own = points + scene * count * channels;
    channels == 3 ? sample(SpatialSampler<T>(own, count)) : sample(FeatureSampler<T>(own, count, channels));
  });
}

}  // namespace davnet
