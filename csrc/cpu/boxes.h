// Points in boxes, pairwise IoU and NMS.
#pragma once

#include "kd_tree.h"

namespace davnet {

template <typename T>
std::vector<Box<T>> read_boxes(const T* rows, int64_t count) {
  std::vector<Box<T>> boxes(count);
  for (int64_t i = 0; i < count; ++i) boxes[i] = Box<T>::from_row(rows + 7 * i);
  return boxes;
}

// Tests a block of points against one box at a time: the point loop vectorises however few boxes there are.
constexpr int kPointBlock = 64;

template <typename T>
DAVNET_SIMD void mark_inside(const T* points, int count, const Box<T>* boxes, int64_t box_count, bool* inside) {
  T x[kPointBlock] = {}, y[kPointBlock] = {}, z[kPointBlock] = {};
  for (int i = 0; i < count; ++i) x[i] = points[3 * i], y[i] = points[3 * i + 1], z[i] = points[3 * i + 2];
  std::fill_n(inside, count * box_count, false);
  for (int64_t j = 0; j < box_count; ++j) {
    const Box<T> box = boxes[j];
    if (!box.is_solid()) continue;
    int32_t hit[kPointBlock], any = 0;
    for (int i = 0; i < kPointBlock; ++i) any |= hit[i] = box.contains(x[i], y[i], z[i]);
    if (any)
      for (int i = 0; i < count; ++i) inside[i * box_count + j] = hit[i];
  }
}

template <typename T>
void points_in_boxes(const T* points, const T* rows, int64_t scenes, int64_t count, int64_t box_count, bool* inside,
                     int threads) {
  const auto boxes = read_boxes(rows, scenes * box_count);
  const int64_t blocks = (count + kPointBlock - 1) / kPointBlock;
  parallel_for(scenes * blocks, grain_for(kPointBlock * box_count), threads, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t scene = block / blocks, offset = block % blocks * kPointBlock, first = scene * count + offset;
      mark_inside(points + 3 * first, int(std::min<int64_t>(kPointBlock, count - offset)),
                  boxes.data() + scene * box_count, box_count, inside + first * box_count);
    }
  });
}

template <typename T>
void pairwise_iou(const T* a_rows, const T* b_rows, int64_t scenes, int64_t a_count, int64_t b_count, T* iou,
                  int threads) {
  const auto b = read_boxes(b_rows, scenes * b_count);
  parallel_for(scenes * a_count, grain_for(8 * b_count), threads, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Box<T> a = Box<T>::from_row(a_rows + 7 * i), *others = b.data() + i / a_count * b_count;
      for (int64_t j = 0; j < b_count; ++j) iou[i * b_count + j] = box_iou(a, others[j]);
    }
  });
}

// Greedy NMS over boxes that are sorted best first. Only boxes of one group suppress each other.
template <typename T>
void suppress(const T* rows, const int64_t* groups, int64_t count, T threshold, bool* keep) {
  const auto boxes = read_boxes(rows, count);
  const KdTree<T> centres(rows, count, 7, 64);
  const auto radius = [](const Box<T>& box) { return std::sqrt(squared_norm(box.half_x, box.half_y, box.half_z)); };
  T largest = 0;
  for (const auto& box : boxes) largest = greater(largest, radius(box));
  std::fill_n(keep, count, true);
  for (int64_t i = 0; i < count; ++i) {
    if (!keep[i]) continue;
    const T reach = radius(boxes[i]) + largest;
    centres.visit_ball(rows + 7 * i, reach * reach, [&](int32_t j) {
      if (j > i && keep[j] && groups[j] == groups[i] && box_iou(boxes[i], boxes[j], threshold) > threshold)
        keep[j] = false;
    });
  }
}

}  // namespace davnet
