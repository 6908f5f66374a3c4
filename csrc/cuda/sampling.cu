// Farthest point sampling. Picks follow one another, so a scene gets one block, and each pick costs one barrier.
#include "common.h"

namespace davnet {

constexpr int kMaxThreads = 1024;

// A point, with its squared distance to the nearest pick. That is -1 if it must never be picked.
template <typename T>
struct Candidate {
  T distance = -1;
  int index = kNoIndex;

  void consider(T its_distance, int its_index) {
    if (its_distance > distance || (its_distance == distance && its_index < index))
      distance = its_distance, index = its_index;
  }
};

template <typename T>
inline Candidate<T> warp_farthest(Candidate<T> own) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4) {  // These distances order as their bit patterns do.
    const int bits = __float_as_int(own.distance), largest = __reduce_max_sync(kAllLanes, bits);
    return {__int_as_float(largest), __reduce_min_sync(kAllLanes, bits == largest ? own.index : kNoIndex)};
  } else
#endif
  {
    const T largest = warp_reduce(own.distance, [](T a, T b) { return greater(a, b); });
    const int index = own.distance == largest ? own.index : kNoIndex;
    return {largest, warp_reduce(index, [](int a, int b) { return lesser(a, b); })};
  }
}

// Picks alternate between two buffers, so that a quick warp cannot overwrite what a slow one has yet to read.
template <typename T>
inline int block_farthest(Candidate<T> own, i64 pick) {
  __shared__ T distances[2][kWarp];
  __shared__ int indices[2][kWarp];
  own = warp_farthest(own);
  if (lane() == 0) distances[pick % 2][warp()] = own.distance, indices[pick % 2][warp()] = own.index;
  __syncthreads();
  Candidate<T> theirs;
  if (lane() < int(blockDim.x / kWarp)) theirs = {distances[pick % 2][lane()], indices[pick % 2][lane()]};
  return warp_farthest(theirs).index;
}

// relax(latest) lowers the thread's distances to allow for that pick, and returns its farthest point.
template <typename Relax>
inline void pick_in_turn(i64 k, i64* picks, Relax relax) {
  int latest = 0;
  for (i64 pick = 0; pick < k; ++pick) {
    if (threadIdx.x == 0) picks[blockIdx.x * k + pick] = latest;
    if (pick + 1 < k) latest = block_farthest(relax(latest), pick);
  }
}

template <typename T>
struct alignas(16) Point {
  T x, y, z, nearest;

  static Point absent() { return {0, 0, 0, -1}; }
  static Point from_row(const T* p) {
    return {p[0], p[1], p[2], is_finite(p[0]) && is_finite(p[1]) && is_finite(p[2]) ? infinite<T>() : T(-1)};
  }
  void relax(const Point& pick) { nearest = lesser(nearest, squared_norm(x - pick.x, y - pick.y, z - pick.z)); }
};

// For small scenes: each thread keeps its points and their distances in registers.
template <typename T, int PointsPerThread>
__global__ void __launch_bounds__(kMaxThreads) sample_in_registers(const T* points, i64 count, i64 k, i64* picks) {
  points += blockIdx.x * count * 3;
  Point<T> own[PointsPerThread];
#pragma unroll
  for (int i = 0; i < PointsPerThread; ++i) {
    const int index = i * blockDim.x + threadIdx.x;
    own[i] = index < count ? Point<T>::from_row(points + 3 * index) : Point<T>::absent();
  }
  pick_in_turn(k, picks, [&](int latest) {
    const auto pick = Point<T>::from_row(points + 3 * latest);
    Candidate<T> farthest;
#pragma unroll
    for (int i = 0; i < PointsPerThread; ++i) {
      own[i].relax(pick);
      farthest.consider(own[i].nearest, i * blockDim.x + threadIdx.x);
    }
    return farthest;
  });
}

// Each point's place on a Z-order curve through the cube at `low` (scenes, 3) with sides `side` (scenes).
template <typename T>
__global__ void curve_positions(const T* points, const T* low, const T* side, i64 scenes, i64 count, int* positions) {
  const i64 point = thread_number(), scene = point / count;
  if (scene >= scenes) return;
  int position = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const T share = (points[3 * point + axis] - low[3 * scene + axis]) / side[scene];
    const int cell = int(1023 * lesser(T(1), greater(T(0), share)));  // In this order, NaN gives 0.
    for (int bit = 0; bit < 10; ++bit) position |= (cell >> bit & 1) << (3 * bit + axis);
  }
  positions[point] = position;
}

template <typename T>
struct Interval {
  T low = infinite<T>(), high = -infinite<T>();

  void include(T value) { low = lesser(low, value), high = greater(high, value); }
  T gap(T value) const { return value - lesser(greater(value, low), high); }
  Interval across_warp() const {
    return {warp_reduce(low, [](T a, T b) { return lesser(a, b); }),
            warp_reduce(high, [](T a, T b) { return greater(a, b); })};
  }
};

// For large scenes. `order` puts near points together, and is cut into one bucket for each thread, which keeps the
// bucket's bounds and farthest point in registers. A pick only changes the few buckets that it is nearer to than
// their farthest point; the owner's whole warp sweeps each of those. `sorted` (scenes, count) is scratch space.
template <typename T>
__global__ void __launch_bounds__(kMaxThreads)
    sample_in_buckets(const T* points, const i64* order, Point<T>* sorted, i64 count, i64 k, i64* picks) {
  points += blockIdx.x * count * 3, order += blockIdx.x * count, sorted += blockIdx.x * count;
  const int warps = blockDim.x / kWarp, bucket_size = int((count - 1) / (blockDim.x * kWarp) + 1) * kWarp;

  // Neighbouring buckets go to different warps, which then share the work of a pick.
  const auto sweep = [&](int owner, auto update) {
    const int first = (owner * warps + warp()) * bucket_size, end = lesser(first + bucket_size, int(count));
    Candidate<T> best;
    for (int slot = first + lane(); slot < end; slot += kWarp) best.consider(update(slot), int(order[slot]));
    return warp_farthest(best);
  };

  Interval<T> x, y, z;
  Candidate<T> farthest;
  for (int owner = 0; owner < kWarp; ++owner) {
    Interval<T> xs, ys, zs;
    const auto best = sweep(owner, [&](int slot) {
      const auto point = Point<T>::from_row(points + 3 * order[slot]);
      sorted[slot] = point;
      if (point.nearest > 0) xs.include(point.x), ys.include(point.y), zs.include(point.z);
      return point.nearest;
    });
    xs = xs.across_warp(), ys = ys.across_warp(), zs = zs.across_warp();
    if (lane() == owner) x = xs, y = ys, z = zs, farthest = best;
  }

  pick_in_turn(k, picks, [&](int latest) {
    const auto pick = Point<T>::from_row(points + 3 * i64(latest));
    const bool reached = squared_norm(x.gap(pick.x), y.gap(pick.y), z.gap(pick.z)) < farthest.distance;
    for (unsigned owners = __ballot_sync(kAllLanes, reached); owners; owners &= owners - 1) {
      const int owner = __ffs(owners) - 1;
      const auto best = sweep(owner, [&](int slot) {
        Point<T> point = sorted[slot];
        point.relax(pick);
        return sorted[slot].nearest = point.nearest;
      });
      if (lane() == owner) farthest = best;
    }
    return farthest;
  });
}

// In any number of channels. `columns` is (scenes, channels, count), and `nearest` (scenes, count) is scratch space.
template <typename T>
__global__ void __launch_bounds__(kMaxThreads)
    sample_in_features(const T* columns, T* nearest, i64 count, i64 channels, i64 k, i64* picks) {
  constexpr int kChannelsAtOnce = 16;
  columns += blockIdx.x * channels * count, nearest += blockIdx.x * count;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    bool finite = true;
    for (i64 c = 0; c < channels; ++c) finite &= is_finite(columns[c * count + i]);
    nearest[i] = finite ? infinite<T>() : T(-1);
  }
  pick_in_turn(k, picks, [&](int latest) {
    Candidate<T> farthest;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const T held = nearest[i];
      T sum = 0;
      const T* column = columns;
      // The sum only grows, so the channels that are left once it passes `held` need not be read.
      for (int left = int(channels); left > 0 && sum < held; left -= kChannelsAtOnce) {
#pragma unroll
        for (int c = 0; c < kChannelsAtOnce; ++c, column += count) {
          const T difference = c < left ? column[i] - column[latest] : T(0);
          sum += difference * difference;
        }
      }
      if (sum < held) nearest[i] = sum;
      farthest.consider(lesser(held, sum), i);
    }
    return farthest;
  });
}

}  // namespace davnet
