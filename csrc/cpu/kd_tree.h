// The spatial index behind sampling, neighbour search and NMS.
#pragma once

#include <array>
#include <limits>
#include <type_traits>
#include <vector>

#include "../geometry.h"
#include "parallel.h"

namespace davnet {

// An integer as wide as T, so that both fill the same SIMD lanes.
template <typename T>
using Rank = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
template <typename T>
constexpr T infinity = std::numeric_limits<T>::infinity();
template <typename T>
bool is_finite_point(const T* p) {
  return is_finite(p[0]) && is_finite(p[1]) && is_finite(p[2]);
}

// Holds the finite points, one array an axis. Each leaf is padded to whole SIMD vectors with points at infinity.
template <typename T>
class KdTree {
 public:
  static constexpr int kLanes = 8, kMaxLeaf = 256;

  struct Node {
    T low[3], high[3];
    int32_t begin, end;  // A leaf's slots.
    int32_t right;       // 0 in a leaf. The left child follows its parent.

    // Rounds as point distances do, so that it never exceeds one of them.
    T squared_gap(T px, T py, T pz) const {
      const auto gap = [&](T p, int axis) { return p - lesser(greater(p, low[axis]), high[axis]); };
      return squared_norm(gap(px, 0), gap(py, 1), gap(pz, 2));
    }
    T squared_gap(const T* p) const { return squared_gap(p[0], p[1], p[2]); }
  };

  std::vector<Node> nodes;
  std::vector<T> x, y, z;
  std::vector<int32_t> index;  // Each slot's place in the input; -1 in padding.

  KdTree() = default;

  KdTree(const T* points, int64_t count, int64_t stride, int leaf_size) : leaf_size_(leaf_size) {
    std::vector<Entry> entries;
    entries.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      const T* p = points + i * stride;
      if (is_finite_point(p)) entries.push_back({{p[0], p[1], p[2]}, int32_t(i)});
    }
    const int64_t expected_slots = count + 2 * kLanes * (count / leaf_size + 1);
    for (auto* axis : {&x, &y, &z}) axis->reserve(expected_slots);
    index.reserve(expected_slots);
    add_node(entries.data(), entries.data() + entries.size());
  }

  DAVNET_SIMD void squared_distances(const Node& leaf, const T* p, T* __restrict out) const {
    const T *xs = x.data() + leaf.begin, *ys = y.data() + leaf.begin, *zs = z.data() + leaf.begin;
    const T px = p[0], py = p[1], pz = p[2];
    const int count = leaf.end - leaf.begin;
    for (int i = 0; i < count; ++i) out[i] = squared_norm(xs[i] - px, ys[i] - py, zs[i] - pz);
  }

  // Calls visit(index) for every point closer to `centre` than the radius, in no particular order.
  template <typename Visit>
  void visit_ball(const T* centre, T squared_radius, const Visit& visit, int32_t at = 0) const {
    const Node& node = nodes[at];
    if (!(node.squared_gap(centre) < squared_radius)) return;
    if (node.right) {
      visit_ball(centre, squared_radius, visit, at + 1);
      visit_ball(centre, squared_radius, visit, node.right);
      return;
    }
    T distances[kMaxLeaf];
    int32_t hits[kMaxLeaf];
    int found = 0;
    squared_distances(node, centre, distances);
    for (int i = 0; i < node.end - node.begin; ++i) {
      hits[found] = index[node.begin + i];
      found += distances[i] < squared_radius;
    }
    for (int i = 0; i < found; ++i) visit(hits[i]);
  }

 private:
  struct Entry {
    T p[3];
    int32_t index;
  };
  int leaf_size_ = kMaxLeaf;

  void add_node(Entry* first, Entry* last) {
    const size_t at = nodes.size();
    if (last - first <= leaf_size_) return add_leaf(first, last);
    nodes.emplace_back();
    Entry* middle = split(first, last);
    add_node(first, middle);
    nodes[at].right = int32_t(nodes.size());
    add_node(middle, last);
    const Node &left = nodes[at + 1], &right = nodes[nodes[at].right];
    for (int axis = 0; axis < 3; ++axis) {
      nodes[at].low[axis] = lesser(left.low[axis], right.low[axis]);
      nodes[at].high[axis] = greater(left.high[axis], right.high[axis]);
    }
  }

  void add_leaf(const Entry* first, const Entry* last) {
    const int32_t begin = int32_t(index.size()), end = begin + int32_t(last - first + kLanes - 1) / kLanes * kLanes;
    for (auto* axis : {&x, &y, &z}) axis->resize(end, infinity<T>);
    index.resize(end, -1);
    Node leaf{{infinity<T>, infinity<T>, infinity<T>}, {-infinity<T>, -infinity<T>, -infinity<T>}, begin, end, 0};
    for (int32_t slot = begin; first != last; ++first, ++slot) {
      x[slot] = first->p[0], y[slot] = first->p[1], z[slot] = first->p[2], index[slot] = first->index;
      for (int axis = 0; axis < 3; ++axis) {
        leaf.low[axis] = lesser(leaf.low[axis], first->p[axis]);
        leaf.high[axis] = greater(leaf.high[axis], first->p[axis]);
      }
    }
    nodes.push_back(leaf);
  }

  // Splits at the median of a small sample, along that sample's widest axis: far cheaper than a true median.
  static Entry* split(Entry* first, Entry* last) {
    constexpr int kSamples = 15;
    const int64_t count = last - first;
    std::array<T, kSamples> samples[3];
    int axis = 0;
    T widest = 0;
    for (int candidate = 0; candidate < 3; ++candidate) {
      T low = infinity<T>, high = -infinity<T>;
      for (int i = 0; i < kSamples; ++i) {
        const T value = samples[candidate][i] = first[i * count / kSamples].p[candidate];
        low = lesser(low, value), high = greater(high, value);
      }
      if (high - low > widest) widest = high - low, axis = candidate;
    }
    std::nth_element(samples[axis].begin(), samples[axis].begin() + kSamples / 2, samples[axis].end());
    const T pivot = samples[axis][kSamples / 2];

    Entry* middle = first;
    for (Entry* entry = first; entry != last; ++entry) {  // No branch to mispredict.
      const bool below = entry->p[axis] < pivot;
      std::swap(*entry, *middle);
      middle += below;
    }
    if (std::min(middle - first, last - middle) > count / 8) return middle;
    middle = first + count / 2;  // Repeated values defeated the sample.
    std::nth_element(first, middle, last, [axis](const Entry& a, const Entry& b) { return a.p[axis] < b.p[axis]; });
    return middle;
  }
};

}  // namespace davnet
