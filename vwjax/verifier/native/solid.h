// An object's shape at its place in the world, as in strict/solids.py. The numbers are explained in
// strict/shape_constants.py. Only positions need more than float.
#pragma once

#include <array>
#include <optional>

#include "case.h"

namespace vwjax {

constexpr int kColumns = 64, kSpans = 4, kTop = 255, kProbes = 128, kBox = 0;
constexpr int kTiltedSamples = 16, kBearings = 16;
constexpr uint32_t kBalanced = (1 << kBearings) - 1;
constexpr float kThinnest = 0.001f, kNudge = 0.00137f, kResolution = 0.01f, kHiddenShare = 0.9f;
constexpr float kUpright = 0.99999f, kSampleRun = 0.03f, kStagger = 0.375f, kBalanceMargin = 0.05f;
constexpr double kRadiansADegree = 3.14159265358979323846 / 180;

constexpr int kWayCount = 16;
constexpr float kD = 0.57735027f;  // each part of a unit diagonal
constexpr float kWays[3][kWayCount] = {
    {0, 0, 0, 1, -1, 0, 0, kD, kD, kD, kD, -kD, -kD, -kD, -kD, 0},
    {0, 0, 1, 0, 0, -1, 0, kD, kD, -kD, -kD, kD, kD, -kD, -kD, 0},
    {0, 1, 0, 0, 0, 0, -1, kD, -kD, kD, -kD, kD, -kD, kD, -kD, 0.2f}};

using Vector = std::array<float, 3>;
constexpr Vector kFirstColumn{0.5f - kColumns / 2, 0.5f - kColumns / 2, 0};

inline float Dot(const Vector& a, const Vector& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

struct Solid {
  Point<double> position;
  Vector axes[3];  // its own x, y and z, in the world
  Vector size, cell;
  float per_step;
  const int32_t *columns, *probes;  // with a byte for each number
  Point<float> centre;

  // `cos` and `sin` are those of its yaw.
  template <typename Real>
  static Solid Of(const ShapeTable& table, int32_t row, Point<Real> at, Point<Real> turn,
                  Point<Real> size, float cos, float sin) {
    Solid solid{{at.x, at.y, at.z}, {{cos, sin, 0}, {-sin, cos, 0}, {0, 0, 1}}};
    if (turn.x != 0 || turn.y != 0) {
      const float sx = std::sin(turn.x * kRadiansADegree), cx = std::cos(turn.x * kRadiansADegree);
      const float sy = std::sin(turn.y * kRadiansADegree), cy = std::cos(turn.y * kRadiansADegree);
      solid.axes[0] = {cos * cy, sin * cy, -sy};
      solid.axes[1] = {cos * sy * sx - sin * cx, sin * sy * sx + cos * cx, cy * sx};
      solid.axes[2] = {cos * sy * cx + sin * sx, sin * sy * cx - cos * sx, cy * cx};
    }
    const auto side = [](Real length) { return std::max(float(std::abs(length)), kThinnest); };
    solid.size = {side(size.x), side(size.y), side(size.z)};
    solid.cell = {solid.size[0] / kColumns, solid.size[1] / kColumns, solid.size[2] / kTop};
    solid.per_step = 1 / solid.cell[2];
    solid.columns = table.columns + size_t(row) * kColumns * kColumns * kSpans / 2;
    solid.probes = table.probes + size_t(row) * kProbes;
    for (int p = 0; p < kProbes; p += 16) __builtin_prefetch(solid.probes + p);
    solid.centre = table.centres[row];
    return solid;
  }

  bool IsTilted() const { return axes[2][2] < kUpright; }

  Vector From(const Solid& other) const {
    return {float(position.x - other.position.x), float(position.y - other.position.y),
            float(position.z - other.position.z)};
  }

  // Turns metres along its own axes into the world's.
  Vector Turned(const Vector& v) const {
    const auto along = [&](int k) { return Dot({axes[0][k], axes[1][k], axes[2][k]}, v); };
    return {along(0), along(1), along(2)};
  }

  // A point of a probe, in metres from the solid's position.
  Vector PointOf(float x, float y, float z) const {
    return Turned({(x + kFirstColumn[0]) * cell[0], (y + kFirstColumn[1]) * cell[1], z * cell[2]});
  }

  double Lowest() const {
    float lowest = INFINITY;
    for (const int32_t* word = probes; word < probes + kProbes; ++word) {
      for (int end : {16, 24}) {
        lowest = std::min(lowest, PointOf(*word & 255, *word >> 8 & 255, *word >> end & 255)[2]);
      }
    }
    return position.z + lowest;
  }
};

}  // namespace vwjax
