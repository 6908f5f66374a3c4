// Points in boxes, pairwise IoU and NMS, on the geometry that the CPU uses.
#include "common.h"

namespace davnet {

// Does each box's trigonometry once, for the kernels below.
template <typename T>
__global__ void read_boxes(const T* __restrict__ rows, i64 count, Box<T>* __restrict__ boxes) {
  const i64 i = thread_number();
  if (i < count) boxes[i] = Box<T>::from_row(rows + 7 * i);
}

template <typename T>
__global__ void points_in_boxes(const T* __restrict__ points, const Box<T>* __restrict__ boxes, i64 scenes, i64 count,
                                i64 box_count, bool* __restrict__ inside) {
  const i64 pair = thread_number(), point = pair / box_count, scene = point / count;
  if (scene >= scenes) return;
  const T* p = points + 3 * point;
  inside[pair] = boxes[scene * box_count + pair % box_count].contains(p[0], p[1], p[2]);
}

template <typename T>
__global__ void pairwise_iou(const Box<T>* __restrict__ a, const Box<T>* __restrict__ b, i64 scenes, i64 a_count,
                             i64 b_count, T* __restrict__ iou) {
  const i64 pair = thread_number(), row = pair / b_count, scene = row / a_count;
  if (scene < scenes) iou[pair] = box_iou(a[row], b[scene * b_count + pair % b_count]);
}

// NMS, first half. For each of `rows` boxes from `first` on, a bitmap of the later boxes that it would suppress.
// A warp makes each word.
template <typename T>
__global__ void find_clashes(const Box<T>* __restrict__ boxes, const i64* __restrict__ groups, i64 count, i64 first,
                             i64 rows, double threshold, unsigned* __restrict__ clashes) {
  const i64 words = (count + kWarp - 1) / kWarp, word = thread_number() / kWarp;
  if (word >= rows * words) return;
  const i64 i = first + word / words, j = word % words * kWarp + lane();
  const bool clash =
      i < j && j < count && groups[i] == groups[j] && box_iou(boxes[i], boxes[j], T(threshold)) > T(threshold);
  const unsigned bits = __ballot_sync(kAllLanes, clash);
  if (lane() == 0) clashes[word] = bits;
}

// NMS, second half: one block settles those rows 32 at a time. `removed` is a bitmap that starts empty, and carries
// over to the next rows.
__global__ void settle_clashes(const unsigned* __restrict__ clashes, i64 count, i64 first, i64 rows, unsigned* removed,
                               bool* keep) {
  const i64 words = (count + kWarp - 1) / kWarp;
  for (i64 row = 0; row < rows; row += kWarp) {
    const i64 word = (first + row) / kWarp;
    const bool real = row + lane() < rows;
    // Every warp works out the same survivors, which is cheaper than another barrier.
    const unsigned own = real ? clashes[(row + lane()) * words + word] : 0;
    unsigned kept = ~removed[word] & __ballot_sync(kAllLanes, real);
    for (int box = 0; box < kWarp; ++box) {
      const unsigned victims = __shfl_sync(kAllLanes, own, box);
      if (kept >> box & 1) kept &= ~victims;
    }
    if (warp() == 0 && real) keep[first + row + lane()] = kept >> lane() & 1;
    for (i64 later = word + 1 + threadIdx.x; later < words; later += blockDim.x) {
      unsigned victims = 0;
      for (unsigned left = kept; left; left &= left - 1) victims |= clashes[(row + __ffs(left) - 1) * words + later];
      removed[later] |= victims;
    }
    __syncthreads();
  }
}

}  // namespace davnet
