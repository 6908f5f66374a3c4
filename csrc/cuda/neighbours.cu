// Ball query and k nearest neighbours.
#include "common.h"

namespace davnet {

// A warp for each ball. It tests 32 points at once, a ballot puts the hits in storage order, and it stops when full.
template <typename T>
__global__ void ball_query(const T* __restrict__ points, const T* __restrict__ centres, i64 scenes, i64 count,
                           i64 balls, double squared_radius, i64 k, i64* __restrict__ neighbours) {
  const i64 ball = thread_number() / kWarp;
  if (ball >= scenes * balls) return;
  points += ball / balls * count * 3, neighbours += ball * k;
  const T x = centres[3 * ball], y = centres[3 * ball + 1], z = centres[3 * ball + 2], limit = T(squared_radius);
  int found = 0;
  for (int first = 0; first < count && found < k; first += kWarp) {
    const int index = first + lane();
    const T* p = points + 3 * i64(index);
    const bool hit = index < count && squared_norm(p[0] - x, p[1] - y, p[2] - z) < limit;
    const unsigned hits = __ballot_sync(kAllLanes, hit);
    const int slot = found + __popc(hits & ((1u << lane()) - 1));
    if (hit && slot < k) neighbours[slot] = index;
    found += __popc(hits);
  }
  for (i64 slot = found + lane(); slot < k; slot += kWarp) neighbours[slot] = -1;
}

// A thread for each query, with its best K in registers. The points pass through shared memory a tile at a time.
template <typename T, int K, int Threads>
__global__ void knn(const T* __restrict__ points, const T* __restrict__ queries, i64 count, i64 wanted, i64 k,
                    T* __restrict__ distances, i64* __restrict__ indices) {
  struct alignas(16) Position {
    T x, y, z;
  };
  __shared__ Position tile[Threads];
  const i64 blocks_per_scene = (wanted + Threads - 1) / Threads, scene = blockIdx.x / blocks_per_scene;
  const i64 own = blockIdx.x % blocks_per_scene * Threads + threadIdx.x;
  const i64 query = scene * wanted + lesser(own, wanted - 1);  // Spare threads still help to load tiles.
  const T x = queries[3 * query], y = queries[3 * query + 1], z = queries[3 * query + 2];

  // An empty slot holds NaN, which every distance displaces, even an infinite one.
  T best[K];
  int nearest[K] = {};
#pragma unroll
  for (int slot = 0; slot < K; ++slot) best[slot] = infinite<T>() - infinite<T>();

  for (int first = 0; first < count; first += Threads) {
    const int size = lesser(Threads, int(count - first));
    const T* p = points + 3 * (scene * count + first + threadIdx.x);
    if (int(threadIdx.x) < size) tile[threadIdx.x] = {p[0], p[1], p[2]};
    __syncthreads();
    for (int i = 0; i < size; ++i) {
      const Position point = tile[i];
      const T distance = lesser(infinite<T>(), squared_norm(point.x - x, point.y - y, point.z - z));
      if (distance >= best[K - 1]) continue;
#pragma unroll
      for (int slot = K - 1; slot >= 0; --slot) {
        if (distance >= best[slot]) continue;
        if (slot + 1 < K) best[slot + 1] = best[slot], nearest[slot + 1] = nearest[slot];
        best[slot] = distance, nearest[slot] = first + i;
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int slot = 0; slot < K; ++slot)
    if (own < wanted && slot < k)
      distances[query * k + slot] = sqrt(best[slot]), indices[query * k + slot] = nearest[slot];
}

}  // namespace davnet
