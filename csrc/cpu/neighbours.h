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

// The best k so far, in order of (squared distance, index), of a few queries that lie close together: one to a lane.
template <typename T>
class NearestSearch {
 public:
  static constexpr int kLanes = 32;

  NearestSearch(const KdTree<T>& points, int64_t k) : points_(points), best_(k) {}

  void run(const KdTree<T>& queries, const typename KdTree<T>::Node& leaf, T* distances, int64_t* indices) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int32_t own = leaf.begin + lane, slot = own < leaf.end && queries.index[own] >= 0 ? own : leaf.begin;
      x_[lane] = queries.x[slot], y_[lane] = queries.y[slot], z_[lane] = queries.z[slot];
    }
    for (int axis = 0; axis < 3; ++axis) middle_[axis] = leaf.low[axis] / 2 + leaf.high[axis] / 2;
    for (Rung& rung : best_) std::fill_n(rung.distance, kLanes, infinity<T>), std::fill_n(rung.index, kLanes, -1);
    search();
    const int64_t k = best_.size();
    for (int lane = 0; lane < leaf.end - leaf.begin && queries.index[leaf.begin + lane] >= 0; ++lane) {
      for (int64_t rank = 0, at = queries.index[leaf.begin + lane] * k; rank < k; ++rank, ++at)
        distances[at] = std::sqrt(best_[rank].distance[lane]), indices[at] = best_[rank].index[lane];
    }
  }

 private:
  struct Rung {
    T distance[kLanes];
    Rank<T> index[kLanes];
  };
  const KdTree<T>& points_;
  std::vector<Rung> best_;
  std::vector<int32_t> pending_;
  T x_[kLanes], y_[kLanes], z_[kLanes], middle_[3];

  DAVNET_SIMD void search() {
    for (pending_.push_back(0); !pending_.empty();) {
      const int32_t at = pending_.back();
      pending_.pop_back();
      const auto& node = points_.nodes[at];
      const T* worst = best_.back().distance;
      Rank<T> wanted = 0;
#pragma omp simd reduction(| : wanted)
      for (int lane = 0; lane < kLanes; ++lane) wanted |= node.squared_gap(x_[lane], y_[lane], z_[lane]) <= worst[lane];
      if (!wanted) continue;
      if (node.right) {
        const bool left_first =
            points_.nodes[at + 1].squared_gap(middle_) <= points_.nodes[node.right].squared_gap(middle_);
        pending_.push_back(left_first ? node.right : at + 1), pending_.push_back(left_first ? at + 1 : node.right);
        continue;
      }
      for (int32_t slot = node.begin; slot < node.end && points_.index[slot] >= 0; ++slot) offer(slot);
    }
  }

  // The point sinks down the rungs, and from where it belongs it pushes the others on.
  [[gnu::always_inline]] inline void offer(int32_t slot) {
    Rung moving;
    const T px = points_.x[slot], py = points_.y[slot], pz = points_.z[slot];
    const Rank<T> index = points_.index[slot];
    const T* worst = best_.back().distance;
    Rank<T> wanted = 0;
#pragma omp simd reduction(| : wanted)
    for (int lane = 0; lane < kLanes; ++lane) {
      moving.distance[lane] = squared_norm(px - x_[lane], py - y_[lane], pz - z_[lane]), moving.index[lane] = index;
      wanted |= moving.distance[lane] <= worst[lane];
    }
    if (best_.size() > 4 && !wanted) return;  // A short ladder costs less than a mispredicted branch.
    for (Rung& rung : best_) {
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) {
        const T ours = moving.distance[lane], theirs = rung.distance[lane];
        const Rank<T> our_index = moving.index[lane], their_index = rung.index[lane];
        const Rank<T> wins = -Rank<T>((ours < theirs) | ((ours == theirs) & (our_index < their_index)));
        const Rank<T> exchange = (our_index ^ their_index) & wins;
        rung.distance[lane] = lesser(theirs, ours), moving.distance[lane] = greater(theirs, ours);
        rung.index[lane] = their_index ^ exchange, moving.index[lane] = our_index ^ exchange;
      }
    }
  }
};

// Slots that no finite distance filled take the lowest unused indices.
inline void fill_up(int64_t* indices, int64_t k) {
  const int64_t filled = std::find(indices, indices + k, -1) - indices;
  for (int64_t slot = filled, index = 0; slot < k; ++index)
    if (std::find(indices, indices + filled, index) == indices + filled) indices[slot++] = index;
}

template <typename T>
void knn(const T* points, const T* queries, int64_t scenes, int64_t count, int64_t wanted, int64_t k, T* distances,
         int64_t* indices, int threads) {
  constexpr int kLanes = NearestSearch<T>::kLanes;
  const auto trees = index_scenes(points, scenes, count, wanted < count ? 64 : 16, threads);
  // A tree only serves to find queries that lie together, so each thread can take a share and build its own.
  const int64_t share = std::clamp<int64_t>((scenes * wanted + threads - 1) / threads, 1024, 1 << 16);
  const int64_t shares = (wanted + share - 1) / share;
  parallel_for(scenes * shares, 1, threads, [&](int64_t task, int64_t) {
    const int64_t scene = task / shares, offset = task % shares * share, first = scene * wanted + offset;
    const int64_t own = std::min(share, wanted - offset);
    std::fill_n(distances + first * k, own * k, infinity<T>), std::fill_n(indices + first * k, own * k, -1);
    const KdTree<T> nearby(queries + 3 * first, own, 3, kLanes);
    NearestSearch<T> search(trees[scene], k);
    for (const auto& node : nearby.nodes)
      if (!node.right && node.begin < node.end) search.run(nearby, node, distances + first * k, indices + first * k);
    for (int64_t at = first * k; at < (first + own) * k; at += k)
      if (indices[at + k - 1] < 0) fill_up(indices + at, k);
  });
}

}  // namespace davnet
