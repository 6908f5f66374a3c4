// Ball query and k nearest neighbours.
#pragma once

#include <bit>

#include "kd_tree.h"

namespace davnet {

template <typename T>
std::vector<KdTree<T>> index_scenes(const T* points, int64_t scenes, int64_t count, int leaf_size, int threads) {
  std::vector<KdTree<T>> trees(scenes);
  parallel_for(scenes, 1, threads, [&](int64_t scene, int64_t) {
    trees[scene] = KdTree<T>(points + scene * count * 3, count, 3, leaf_size);
  });
  return trees;
}

// A bitmap with a summary level: it puts a ball's hits in storage order without sorting them.
class IndexSet {
 public:
  explicit IndexSet(int64_t limit) : words_(limit / 64 + 1), occupied_(limit / 4096 + 1) {}

  void insert(uint32_t index) {
    words_[index / 64] |= uint64_t(1) << index % 64;
    occupied_[index / 4096] |= uint64_t(1) << index / 64 % 64;
  }

  // Writes the k lowest indices, padded with -1, and empties the set.
  void drain(int64_t k, int64_t* out) {
    int64_t found = 0;
    for (size_t group = 0; group < occupied_.size(); ++group) {
      for (uint64_t& summary = occupied_[group]; summary; summary &= summary - 1) {
        const size_t word = group * 64 + std::countr_zero(summary);
        for (uint64_t bits = words_[word]; found < k && bits; bits &= bits - 1)
          out[found++] = word * 64 + std::countr_zero(bits);
        words_[word] = 0;
      }
    }
    std::fill(out + found, out + k, -1);
  }

 private:
  std::vector<uint64_t> words_, occupied_;
};

template <typename T>
void ball_query(const T* points, const T* centres, int64_t scenes, int64_t count, int64_t balls, T squared_radius,
                int64_t k, int64_t* neighbours, int threads) {
  const auto trees = index_scenes(points, scenes, count, 128, threads);
  parallel_for(scenes * balls, 128, threads, [&](int64_t begin, int64_t end) {
    IndexSet hits(count);
    for (int64_t ball = begin; ball < end; ++ball) {
      trees[ball / balls].visit_ball(centres + 3 * ball, squared_radius, [&](int32_t index) { hits.insert(index); });
      hits.drain(k, neighbours + ball * k);
    }
  });
}

// One query's best k so far, kept sorted by (squared distance, index) in the output arrays.
template <typename T>
struct NearestSearch {
  const KdTree<T>& tree;
  const T* query;
  int64_t k;
  T* distances;
  int64_t* indices;

  void run() {
    std::fill_n(distances, k, infinity<T>);
    std::fill_n(indices, k, -1);
    if (is_finite_point(query)) visit(0);
    // Slots that no finite distance filled take the lowest unused indices.
    const int64_t filled = std::find(indices, indices + k, -1) - indices;
    for (int64_t slot = filled, index = 0; slot < k; ++index)
      if (std::find(indices, indices + filled, index) == indices + filled) indices[slot++] = index;
    for (int64_t slot = 0; slot < k; ++slot) distances[slot] = std::sqrt(distances[slot]);
  }

  void visit(int32_t at) {
    const auto& node = tree.nodes[at];
    if (node.right) {
      const T left_gap = tree.nodes[at + 1].squared_gap(query), right_gap = tree.nodes[node.right].squared_gap(query);
      const bool left_first = left_gap <= right_gap;
      if (lesser(left_gap, right_gap) <= distances[k - 1]) visit(left_first ? at + 1 : node.right);
      if (greater(left_gap, right_gap) <= distances[k - 1]) visit(left_first ? node.right : at + 1);
      return;
    }
    T candidates[KdTree<T>::kMaxLeaf];
    tree.squared_distances(node, query, candidates);
    for (int i = 0; i < node.end - node.begin; ++i)
      if (candidates[i] <= distances[k - 1]) offer(candidates[i], tree.index[node.begin + i]);
  }

  void offer(T distance, int64_t index) {
    const auto beats = [&](int64_t slot) {
      return distance < distances[slot] || (distance == distances[slot] && index < indices[slot]);
    };
    int64_t slot = k - 1;
    if (!beats(slot)) return;
    for (; slot > 0 && beats(slot - 1); --slot)
      distances[slot] = distances[slot - 1], indices[slot] = indices[slot - 1];
    distances[slot] = distance, indices[slot] = index;
  }
};

template <typename T>
void knn(const T* points, const T* queries, int64_t scenes, int64_t count, int64_t wanted, int64_t k, T* distances,
         int64_t* indices, int threads) {
  const auto trees = index_scenes(points, scenes, count, 32, threads);
  parallel_for(scenes * wanted, 256, threads, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      NearestSearch<T>{trees[i / wanted], queries + 3 * i, k, distances + i * k, indices + i * k}.run();
  });
}

}  // namespace davnet
