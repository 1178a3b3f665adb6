// One case's inputs and outputs: the arrays of World, Criteria and Verdict, for one world.
// The rules are those of the JAX kernels beside this folder, and the same tests hold both to the
// plain-Python reference. Real is the inputs' type, float or double.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace vwjax {

enum Kind : int32_t { kPadding, kAdd, kDelete, kMove, kRotate };
enum Height : int32_t {
  kUnlisted,
  kFlagged,
  kSupported,
  kScatterReview,
  kGround,
  kPreexisting,
  kExempt,
  kHidden
};
constexpr int32_t kNoAsset = -1, kNone = -1;

using Slots = std::vector<int32_t>;

template <typename Real>
struct Point {
  Real x, y, z;
  bool operator==(const Point& other) const { return x == other.x && y == other.y && z == other.z; }
};

template <typename Real>
struct World {
  int32_t slots;
  const bool* active;
  const int32_t *name, *asset, *scatter, *exempt, *marks, *order;
  const Point<Real>*position, *rotation, *size, *extend, *bounds;
};

template <typename Real>
struct Criteria {
  int32_t length;
  const int32_t *kind, *name, *asset, *count;
  const Point<Real>*origin, *target;
  const Real *yaw, *tolerance, *longest;
};

// Cleared before a case is checked.
struct Verdict {
  bool *passed, *removed, *added, *colliding, *out_of_bounds;
  int32_t* height;
};

// The arrays of ShapeTable, which all cases share.
struct ShapeTable {
  int32_t assets;
  const int32_t *row_of_asset, *columns, *probes;
  const Point<float>* centres;
};

template <typename Real>
struct Case {
  World<Real> initial, final;
  Criteria<Real> criteria;
  Verdict verdict;
};

// The profiler runs only some of them. Every other `strict` phase needs the pairing.
// Without kShapes, the physical phases stop once they have compared boxes.
enum Phase : int32_t {
  kPairing = 1,
  kCriteria = 2,
  kScope = 4,
  kCollision = 8,
  kSupport = 16,
  kShapes = 32
};

// StrictRules, of which the `vwe` rules use the first two, and the shapes.
struct Rules {
  double collision_slack, collision_volume, collision_share, support_gap, subject_radius;
  double still_length, still_angle, reach, allowance, collision_depth, flat_height;
  ShapeTable shapes;
  int32_t lanes;  // the most floats in a vector
};

template <typename Real>
Real Distance(const Point<Real>& a, const Point<Real>& b) {
  const Real x = a.x - b.x, y = a.y - b.y, z = a.z - b.z;
  return std::sqrt(x * x + y * y + z * z);
}

template <typename Real>
Real AngleBetween(Real a, Real b) {
  Real turn = std::abs(a - b);
  if (turn >= 360) turn = std::fmod(turn, Real{360});
  return std::min(turn, 360 - turn);
}

template <typename Predicate>
bool Any(const Slots& slots, Predicate predicate) {
  return std::any_of(slots.begin(), slots.end(), predicate);
}

inline bool Contains(const Slots& slots, int32_t slot) {
  return std::find(slots.begin(), slots.end(), slot) != slots.end();
}

// Replaces `chosen` with the numbers below `count` that satisfy the predicate.
template <typename Predicate>
void Select(int32_t count, Slots& chosen, Predicate predicate) {
  chosen.resize(count);
  int32_t used = 0;
  for (int32_t slot = 0; slot < count; ++slot) chosen[used] = slot, used += bool(predicate(slot));
  chosen.resize(used);
}

}  // namespace vwjax
