// Box geometry. A box is (x, y, z, dx, dy, dz, yaw); davnet/ops/reference/boxes.py explains the method.
// Both do the same arithmetic in the same order, so that NMS agrees where an overlap is at its threshold.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace davnet {

template <typename T>
inline T lesser(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
inline T greater(T a, T b) {
  return b > a ? b : a;
}
template <typename T>
inline T magnitude(T value) {
  return greater(value, -value);
}
template <typename T>
inline T clamped(T value, T limit) {
  return lesser(greater(value, -limit), limit);
}
template <typename T>
inline T squared_norm(T x, T y, T z) {
  return x * x + y * y + z * z;
}
template <typename T>
inline bool is_finite(T value) {
  return value - value == 0;
}
// Whether a running maximum takes the value. As in torch, the first NaN wins and stays.
template <typename T>
inline bool displaces(T value, T best) {
  return !(value <= best) && best == best;
}
template <typename T>
constexpr T epsilon = sizeof(T) == 4 ? T(0x1p-23) : T(0x1p-52);

template <typename T>
struct Box {
  T x, y, z, half_x, half_y, half_z, cos_yaw, sin_yaw;

  // Trigonometry in double rounds to the same float whichever maths library computes it.
  static inline Box from_row(const T* row) {
    const double yaw = row[6];
    return {row[0], row[1], row[2], row[3] / 2, row[4] / 2, row[5] / 2, T(cos(yaw)), T(sin(yaw))};
  }

  inline bool contains(T px, T py, T pz) const {
    const T dx = px - x, dy = py - y;
    return (magnitude(dx * cos_yaw + dy * sin_yaw) <= half_x) & (magnitude(dy * cos_yaw - dx * sin_yaw) <= half_y) &
           (magnitude(pz - z) <= half_z) & is_solid();
  }

  inline bool is_solid() const { return half_x > 0 && half_y > 0 && half_z > 0; }
  inline T footprint() const { return 4 * half_x * half_y; }
  inline T volume() const { return footprint() * (2 * half_z); }
};

template <typename T>
inline T ratio(T part, T whole, T negligible, T otherwise) {
  return magnitude(whole) > negligible ? part / whole : otherwise;
}

// The integral of x dy along the edge (x0, y0) -> (x1, y1), once it is clamped to the rectangle.
template <typename T>
inline T clamped_edge_area(T x0, T y0, T x1, T y1, T half_x, T half_y) {
  const T enter_y = clamped(y0, half_y), leave_y = clamped(y1, half_y);
  if (enter_y == leave_y) return 0;
  const T negligible = epsilon<T> * (half_x + half_y);
  const T enter_x = x0 + (x1 - x0) * ratio(enter_y - y0, y1 - y0, negligible, T(0));
  const T leave_x = x0 + (x1 - x0) * ratio(leave_y - y0, y1 - y0, negligible, T(1));
  const T first = clamped(enter_x, half_x), last = clamped(leave_x, half_x);
  const T share_inside = ratio(last - first, leave_x - enter_x, negligible, T(0));
  const T mean_x = (first + last + share_inside * ((enter_x - first) + (leave_x - last))) / 2;
  return mean_x * (leave_y - enter_y);
}

// An IoU that is clearly below `least` may be given as 0.
template <typename T>
inline T box_iou(const Box<T>& a, const Box<T>& b, T least = 0) {
  const T dx = b.x - a.x, dy = b.y - a.y, dz = b.z - a.z;
  const T height = lesser(a.half_z, dz + b.half_z) - greater(-a.half_z, dz - b.half_z);
  const T reach = a.half_x + a.half_y + b.half_x + b.half_y;
  if (!(height > 0 && dx * dx + dy * dy < reach * reach && is_finite(dz) && a.is_solid() && b.is_solid())) return 0;

  // b's centre and half axes in a's frame.
  const T x = dx * a.cos_yaw + dy * a.sin_yaw, y = dy * a.cos_yaw - dx * a.sin_yaw;
  const T sin_turn = b.sin_yaw * a.cos_yaw - b.cos_yaw * a.sin_yaw;
  T cos_turn = b.cos_yaw * a.cos_yaw + b.sin_yaw * a.sin_yaw;
  if (sin_turn == 0) cos_turn = cos_turn > 0 ? 1 : -1;  // So that equal boxes give exactly 1.
  const T ux = b.half_x * cos_turn, uy = b.half_x * sin_turn, vx = -b.half_y * sin_turn, vy = b.half_y * cos_turn;

  // b's hull bounds what the two share. The slack is far more than rounding can make up.
  const T slack = reach / 1024;
  const T hull_x = magnitude(ux) + magnitude(vx) + slack, hull_y = magnitude(uy) + magnitude(vy) + slack;
  const T across_x = lesser(a.half_x, x + hull_x) - greater(-a.half_x, x - hull_x);
  const T across_y = lesser(a.half_y, y + hull_y) - greater(-a.half_y, y - hull_y);
  const T most = across_x * across_y * height * T(1.01);
  if (across_x < 0 || across_y < 0 || most * (1 + least) < least * (a.volume() + b.volume())) return 0;

  const T corner_x[4] = {x + ux + vx, x - ux + vx, x - ux - vx, x + ux - vx};
  const T corner_y[4] = {y + uy + vy, y - uy + vy, y - uy - vy, y + uy - vy};

  T area = 0;
  for (int from = 0; from < 4; ++from) {
    const int to = (from + 1) % 4;
    area += clamped_edge_area(corner_x[from], corner_y[from], corner_x[to], corner_y[to], a.half_x, a.half_y);
  }
  if (!(area > 4 * epsilon<T> * a.footprint())) return 0;  // What rounding leaves of disjoint boxes.
  const T shared = area * height, combined = a.volume() + b.volume() - shared;
  return is_finite(combined) ? shared / combined : 0;
}

}  // namespace davnet
