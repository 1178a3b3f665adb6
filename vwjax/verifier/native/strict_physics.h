// The `strict` collision, support and bounds checks, as in strict/physics.py. A box needs a sine
// and a cosine, so one is made only for objects that pass a cheaper test of distance.
#pragma once

#include "boxes.h"
#include "strict_pairing.h"

namespace vwjax {

template <typename Real>
class StrictPhysics {
 public:
  void Check(const Case<Real>& given, const Pairing<Real>& pairing, const Rules& rules,
             int32_t phases) {
    rules_ = rules;
    const auto& [initial, final, criteria, verdict] = given;
    Survey(final);
    if (phases & kCollision) {
      for (int32_t slot : pairing.changed) FindCollisions(given, pairing, slot);
    }
    if (!(phases & kSupport)) return;
    FindSupport(final, verdict.height);

    const auto maybe_inherited = [&, heights = verdict.height](int32_t s) {
      return heights[s] == kFlagged && pairing.standing[s] != kNone;
    };
    Select(final.slots, inherited_, maybe_inherited);
    if (!inherited_.empty()) {
      earlier_.assign(initial.slots, kUnlisted);
      Survey(initial), FindSupport(initial, earlier_.data());
    }
    for (int32_t s : inherited_) {
      if (earlier_[pairing.standing[s]] == kFlagged) verdict.height[s] = kPreexisting;
    }
    for (int32_t s = 0; s < final.slots; ++s) {
      if (final.active[s] && (final.exempt[s] & kNeedsNoSupport)) verdict.height[s] = kExempt;
    }
    for (int32_t s : pairing.changed) {
      if (pairing.standing[s] != kNone) continue;
      verdict.out_of_bounds[s] = !Inside(final, s, initial.bounds);
      if (verdict.out_of_bounds[s] || Buried(final, s, Real(rules.allowance)))
        verdict.height[s] = kFlagged;
    }
  }

 private:
  static constexpr int32_t kNeverCollides = 1, kNeedsNoSupport = 2;

  static bool Upright(const World<Real>& world, int32_t s) {
    return (world.rotation[s].x == 0) & (world.rotation[s].y == 0) & (world.scatter[s] == 0);
  }
  static bool Solid(const World<Real>& world, int32_t s) {
    return world.active[s] && !world.scatter[s] && !(world.exempt[s] & kNeverCollides);
  }

  // Each object's place, and a radius about it that holds its footprint, in arrays that vectorise.
  void Survey(const World<Real>& world) {
    x_.resize(world.slots), y_.resize(world.slots), radius_.resize(world.slots);
    for (int32_t s = 0; s < world.slots; ++s) {
      const Point<Real> size = world.size[s];
      const Real across = std::abs(size.x) + std::abs(size.y);
      x_[s] = world.position[s].x, y_[s] = world.position[s].y;
      radius_[s] = Upright(world, s) ? across / 2 : 2 * (across + std::abs(size.z));
    }
  }

  const Slots& Neighbours(const World<Real>& world, int32_t slot) {
    const Real x = x_[slot], y = y_[slot], radius = radius_[slot] + Real(rules_.allowance);
    near_.resize(world.slots), neighbours_.clear();
    int32_t* near = near_.data();
    for (int32_t s = 0, count = world.slots; s < count; ++s) {
      near[s] = std::max(std::abs(x_[s] - x), std::abs(y_[s] - y)) <= radius_[s] + radius;
    }
    for (int32_t s = 0; s < world.slots; ++s) {
      if (near[s] && world.active[s] && s != slot) neighbours_.push_back(s);
    }
    return neighbours_;
  }

  bool Collide(const Box<Real>& a, const Box<Real>& b) const {
    const Real margin = rules_.collision_slack / 2, larger = std::max(a.Volume(), b.Volume());
    return a.AabbMeets(b) &&
           (a.Shrunk(margin).SharedVolume(b.Shrunk(margin)) >=
                Real(rules_.collision_volume * (1 - rules_.allowance)) ||
            a.SharedVolume(b) > Real(rules_.collision_share + rules_.allowance) * larger);
  }

  void FindCollisions(const Case<Real>& c, const Pairing<Real>& pairing, int32_t slot) {
    if (!Solid(c.final, slot)) return;
    for (int32_t other : Neighbours(c.final, slot)) {
      if (!Solid(c.final, other) ||
          !Collide(Box<Real>::Of(c.final, slot), Box<Real>::Of(c.final, other)))
        continue;
      const int32_t a = pairing.standing[slot], b = pairing.standing[other];
      if (a != kNone && b != kNone &&
          Collide(Box<Real>::Of(c.initial, a), Box<Real>::Of(c.initial, b)))
        continue;
      c.verdict.colliding[slot] = c.verdict.colliding[other] = true;
    }
  }

  // Sets each active slot to kGround, kSupported or kFlagged, from the lowest up.
  void FindSupport(const World<Real>& world, int32_t* heights) {
    const Real allowance = rules_.allowance, gap = rules_.support_gap + rules_.allowance;
    airborne_.clear();
    for (int32_t s = 0; s < world.slots; ++s) {
      if (!world.active[s]) continue;
      heights[s] = kGround;
      if (Upright(world, s) && std::abs(world.position[s].z) <= gap) continue;
      const Box<Real> box = Box<Real>::Of(world, s);
      if (box.bottom > gap) airborne_.emplace_back(box.bottom, s);
      if (!(box.bottom <= gap && box.top >= -gap)) heights[s] = kFlagged;
    }
    std::sort(airborne_.begin(), airborne_.end());
    for (const auto& entry : airborne_) {
      const Box<Real> box = Box<Real>::Of(world, entry.second);
      const auto supports = [&](int32_t s) {
        if (heights[s] == kFlagged || world.scatter[s] || (world.exempt[s] & kNeedsNoSupport))
          return false;
        const Box<Real> below = Box<Real>::Of(world, s);
        return below.bottom < box.bottom - allowance && box.bottom <= below.top + gap &&
               box.Unseparated(below, allowance) && below.Unseparated(box, allowance);
      };
      if (Any(Neighbours(world, entry.second), supports)) heights[entry.second] = kSupported;
    }
  }

  bool Inside(const World<Real>& world, int32_t s, const Point<Real>* bounds) const {
    for (auto axis : {&Point<Real>::x, &Point<Real>::y, &Point<Real>::z}) {
      const Real low = std::isinf(bounds[0].*axis) ? -rules_.reach : bounds[0].*axis;
      const Real high = std::isinf(bounds[1].*axis) ? rules_.reach : bounds[1].*axis;
      const Real start = world.position[s].*axis,
                 end = start + (world.scatter[s] ? world.size[s].*axis : 0);
      if (std::min(start, end) < low - Real(rules_.allowance)) return false;
      if (std::max(start, end) > high + Real(rules_.allowance)) return false;
    }
    return true;
  }

  Rules rules_;
  std::vector<Real> x_, y_, radius_;
  std::vector<std::pair<Real, int32_t>> airborne_;
  Slots near_, neighbours_, inherited_, earlier_;
};

}  // namespace vwjax
