// Yaw-oriented boxes, as in strict/boxes.py, which explains the formulas.
#pragma once

#include "case.h"

namespace vwjax {

template <typename Real>
struct Box {
  Real x, y, half_x, half_y, cos, sin, bottom, top;

  static Box Of(const World<Real>& world, int32_t slot) {
    const auto [x, y, z] = world.position[slot];
    const Point<Real> size = world.size[slot];
    Point<Real> half{std::abs(size.x) / 2, std::abs(size.y) / 2, std::abs(size.z) / 2};
    if (world.scatter[slot]) {
      return {x + size.x / 2,
              y + size.y / 2,
              half.x,
              half.y,
              1,
              0,
              z + std::min<Real>(size.z, 0),
              z + std::max<Real>(size.z, 0)};
    }
    constexpr Real kRadians = 3.14159265358979323846 / 180;
    const Point<Real> turn = world.rotation[slot];
    Point<Real> centre{0, 0, size.z / 2};
    if (turn.x != 0 || turn.y != 0) {
      const Real sx = std::sin(turn.x * kRadians), cx = std::cos(turn.x * kRadians);
      const Real sy = std::sin(turn.y * kRadians), cy = std::cos(turn.y * kRadians);
      centre = {sy * cx * centre.z, -sx * centre.z, cy * cx * centre.z};
      half = {std::abs(cy) * half.x + std::abs(sy * sx) * half.y + std::abs(sy * cx) * half.z,
              std::abs(cx) * half.y + std::abs(sx) * half.z,
              std::abs(sy) * half.x + std::abs(cy * sx) * half.y + std::abs(cy * cx) * half.z};
    }
    const Real cos = std::cos(turn.z * kRadians), sin = std::sin(turn.z * kRadians);
    return {x + cos * centre.x - sin * centre.y,
            y + sin * centre.x + cos * centre.y,
            half.x,
            half.y,
            cos,
            sin,
            z + (centre.z - half.z),
            z + (centre.z + half.z)};
  }

  Real Volume() const { return 4 * half_x * half_y * (top - bottom); }
  Real ReachX() const { return std::abs(cos) * half_x + std::abs(sin) * half_y; }
  Real ReachY() const { return std::abs(sin) * half_x + std::abs(cos) * half_y; }

  Box Shrunk(Real margin) const {
    return {x,
            y,
            std::max<Real>(half_x - margin, 0),
            std::max<Real>(half_y - margin, 0),
            cos,
            sin,
            bottom + margin,
            top - margin};
  }

  Box SeenFrom(const Box& frame) const {
    const Real dx = x - frame.x, dy = y - frame.y;
    return {frame.cos * dx + frame.sin * dy,   frame.cos * dy - frame.sin * dx,   half_x, half_y,
            frame.cos * cos + frame.sin * sin, frame.cos * sin - frame.sin * cos, bottom, top};
  }

  bool AabbMeets(const Box& b) const {
    return std::abs(x - b.x) < ReachX() + b.ReachX() && std::abs(y - b.y) < ReachY() + b.ReachY() &&
           bottom < b.top && b.bottom < top;
  }

  bool Unseparated(const Box& other, Real allowance) const {
    const Box b = other.SeenFrom(*this);
    return std::abs(b.x) <= half_x + b.ReachX() + allowance &&
           std::abs(b.y) <= half_y + b.ReachY() + allowance;
  }

  Real SharedVolume(const Box& other) const {
    const Box b = other.SeenFrom(*this);
    constexpr Real kCorners[5][2] = {{1, 1}, {-1, 1}, {-1, -1}, {1, -1}, {1, 1}};
    Real xs[5], ys[5], area = 0;
    for (int k = 0; k < 5; ++k) {
      const Real u = kCorners[k][0] * b.half_x, v = kCorners[k][1] * b.half_y;
      xs[k] = b.x + u * b.cos - v * b.sin, ys[k] = b.y + u * b.sin + v * b.cos;
    }
    for (int k = 0; k < 4; ++k) {
      const Real start = std::clamp(ys[k], -half_y, half_y),
                 end = std::clamp(ys[k + 1], -half_y, half_y);
      if (start == end) continue;
      const Real slope = (xs[k + 1] - xs[k]) / (ys[k + 1] - ys[k]);
      const Real from = xs[k] + slope * (start - ys[k]), to = xs[k] + slope * (end - ys[k]);
      area += (end - start) * MeanClamped(std::min(from, to), std::max(from, to));
    }
    return area * std::max<Real>(std::min(top, b.top) - std::max(bottom, b.bottom), 0);
  }

  // The mean of clamp(x, -half_x, half_x) over low <= x <= high.
  Real MeanClamped(Real low, Real high) const {
    const Real least = std::clamp(low, -half_x, half_x), most = std::clamp(high, -half_x, half_x);
    if (!(least < most)) return least;
    const Real total =
        half_x * ((high - most) - (least - low)) + (most - least) * (least + most) / 2;
    return std::clamp(total / (high - low), least, most);
  }
};

// Whether more than half of the object's height is under the ground. Terrain never counts.
template <typename Real>
bool Buried(const World<Real>& world, int32_t slot, Real allowance) {
  constexpr int32_t kTerrain = 1;  // exempt from collisions, and from nothing else
  const Box<Real> box = Box<Real>::Of(world, slot);
  return world.exempt[slot] != kTerrain && (box.bottom + box.top) / 2 < -allowance;
}

}  // namespace vwjax
