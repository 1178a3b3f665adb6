// The `strict` collision, support and bounds checks, as in strict/collision.py and support.py. A
// box needs a sine and a cosine, so one is made only for objects that pass a cheaper test of
// distance. It is compiled once for each instruction set, so it has no include guard.

constexpr int kLanes = LANES;

#include "vectors.h"
// After vectors.h, which it uses.
#include "shapes.h"

template <typename Real>
class StrictPhysics {
 public:
  void Check(const Case<Real>& given, const Pairing<Real>& pairing, const Rules& rules,
             int32_t phases) {
    rules_ = rules, uses_shapes_ = phases & kShapes;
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

  // An object's box and shape. They are made when a pair first needs them.
  struct Body {
    Box<Real> box;
    int32_t row, exempt;
    bool is_solid;
    Solid solid;
  };

  Body BodyOf(const World<Real>& world, int32_t s) const {
    const Box<Real> box = Box<Real>::Of(world, s);
    const int32_t asset = world.asset[s] == kNoAsset ? world.name[s] : world.asset[s];
    const bool known = !world.scatter[s] && asset >= 0 && asset < rules_.shapes.assets;
    const int32_t row = known ? rules_.shapes.row_of_asset[asset] : kBox, exempt = world.exempt[s];
    const bool is_landform = exempt == kNeverCollides && row != kBox &&
                             box.top - box.bottom > Real(rules_.flat_height + rules_.allowance);
    return {box, row, exempt, !world.scatter[s] && (is_landform || !(exempt & kNeverCollides)),
            Solid::Of(rules_.shapes, row, world.position[s], world.rotation[s], world.size[s],
                      box.cos, box.sin)};
  }

  const Body& Surveyed(const World<Real>& world, int32_t s) {
    if (!has_body_[s]) bodies_[s] = BodyOf(world, s), has_body_[s] = true;
    return bodies_[s];
  }

  // Each object's place, and a radius about it that holds its footprint, in arrays that vectorise.
  void Survey(const World<Real>& world) {
    const size_t padded = (world.slots + kLanes - 1) / kLanes * kLanes;
    x_.resize(padded), y_.resize(padded), radius_.resize(padded);
    std::fill(radius_.begin() + world.slots, radius_.end(), NAN);
    // With a threshold of 0, it is enough that the axis-aligned boxes round two footprints meet.
    const float scale = rules_.collision_volume ? 1.001f : 1.416f;
    bodies_.resize(world.slots), has_body_.assign(world.slots, false);
    for (int32_t s = 0; s < world.slots; ++s) {
      const Point<Real> size = world.size[s];
      const float x = world.position[s].x, y = world.position[s].y;
      const float across = std::sqrt(float(size.x * size.x + size.y * size.y));
      const float radius = Upright(world, s) ? across / 2 : 3 * (across + std::abs(size.z));
      // The margins cover rounding to float. A free slot has no radius, and so is near nothing.
      const float margin = rules_.allowance + 1e-6f * (std::abs(x) + std::abs(y));
      x_[s] = x, y_[s] = y, radius_[s] = world.active[s] ? radius * scale + margin : NAN;
    }
  }

  const Slots& Neighbours(const World<Real>& world, int32_t slot) {
    neighbours_.clear();
    for (int32_t first = 0; first < world.slots; first += kLanes) {
      const Floats dx = Load<Floats>(&x_[first]) - x_[slot],
                   dy = Load<Floats>(&y_[first]) - y_[slot];
      const Floats reach = Load<Floats>(&radius_[first]) + radius_[slot];
      for (uint32_t near = Bits(dx * dx + dy * dy <= reach * reach); near; near &= near - 1) {
        const int32_t s = first + __builtin_ctz(near);
        if (s != slot) neighbours_.push_back(s);
      }
    }
    return neighbours_;
  }

  bool Collide(const Body& first, const Body& second) const {
    const Box<Real>&a = first.box, &b = second.box;
    if (!a.AabbMeets(b)) return false;
    if (first.row != kBox && second.row != kBox) {
      return a.Unseparated(b, 0) && b.Unseparated(a, 0) && uses_shapes_ &&
             ShapesCollide(first.solid, second.solid, rules_.collision_depth);
    }
    if ((first.exempt | second.exempt) & kNeverCollides) return false;
    const Real margin = rules_.collision_slack / 2, larger = std::max(a.Volume(), b.Volume());
    return a.Shrunk(margin).SharedVolume(b.Shrunk(margin)) >=
               Real(rules_.collision_volume * (1 - rules_.allowance)) ||
           a.SharedVolume(b) > Real(rules_.collision_share + rules_.allowance) * larger;
  }

  void FindCollisions(const Case<Real>& c, const Pairing<Real>& pairing, int32_t slot) {
    bool* colliding = c.verdict.colliding;
    for (int32_t other : Neighbours(c.final, slot)) {
      const bool was_compared = other < slot && pairing.untouched[other] == kNone;
      if (was_compared || (colliding[slot] && colliding[other])) continue;
      const Body &first = Surveyed(c.final, slot), &second = Surveyed(c.final, other);
      if (!first.is_solid || !second.is_solid || !Collide(first, second)) continue;
      const int32_t a = pairing.standing[slot], b = pairing.standing[other];
      if (a != kNone && b != kNone && Collide(BodyOf(c.initial, a), BodyOf(c.initial, b))) continue;
      colliding[slot] = colliding[other] = true;
    }
  }

  // The sides of the upper object's centre on which the lower one is just beneath it.
  uint32_t Contacts(const Body& upper, const Body& lower) const {
    const Real allowance = rules_.allowance, gap = rules_.support_gap + rules_.allowance;
    const Box<Real>&above = upper.box, &below = lower.box;
    if (above.bottom > below.top + gap || above.top < below.bottom ||
        !above.Unseparated(below, allowance) || !below.Unseparated(above, allowance))
      return 0;
    if (upper.row == kBox || lower.row == kBox)
      return below.bottom < above.bottom - allowance ? kBalanced : 0;
    return uses_shapes_ ? ContactSides(upper.solid, lower.solid, gap) : 0;
  }

  // Sets each active slot to kGround, kSupported or kFlagged.
  void FindSupport(const World<Real>& world, int32_t* heights) {
    const Real gap = rules_.support_gap + rules_.allowance;
    airborne_.clear();
    for (int32_t s = 0; s < world.slots; ++s) {
      if (!world.active[s]) continue;
      heights[s] = kGround;
      if (Upright(world, s) && std::abs(world.position[s].z) <= gap) continue;
      const Body& body = Surveyed(world, s);
      const bool is_tilted = body.row != kBox && !Upright(world, s);
      const Real lowest = is_tilted ? Real(body.solid.Lowest()) : body.box.bottom;
      if (lowest > gap) airborne_.emplace_back(lowest, s);
      if (!(lowest <= gap && body.box.top >= -gap)) heights[s] = kFlagged;
    }
    const auto settles = [&](const std::pair<Real, int32_t>& entry) {
      uint32_t sides = 0;
      for (int32_t s : Neighbours(world, entry.second)) {
        if (heights[s] == kFlagged || world.scatter[s] || (world.exempt[s] & kNeedsNoSupport))
          continue;
        sides |= Contacts(Surveyed(world, entry.second), Surveyed(world, s));
        if (sides == kBalanced) return heights[entry.second] = kSupported, true;
      }
      return false;
    };
    // From the lowest up, one pass follows nearly every chain, and the next finds nothing more.
    std::sort(airborne_.begin(), airborne_.end());
    for (size_t before = 0; before != airborne_.size();) {
      before = airborne_.size();
      airborne_.erase(std::remove_if(airborne_.begin(), airborne_.end(), settles), airborne_.end());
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
  bool uses_shapes_;
  std::vector<Body> bodies_;
  std::vector<char> has_body_;
  std::vector<float> x_, y_, radius_;
  std::vector<std::pair<Real, int32_t>> airborne_;
  Slots neighbours_, inherited_, earlier_;
};

template <typename Real>
void CheckPhysics(const Case<Real>& given, const Pairing<Real>& pairing, const Rules& rules,
                  int32_t phases) {
  thread_local StrictPhysics<Real> physics;
  physics.Check(given, pairing, rules, phases);
}
