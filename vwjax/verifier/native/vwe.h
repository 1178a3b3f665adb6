// The `vwe` rules. Constants are those of vwe/constants.py, and marks those of sim/world.py.
#pragma once

#include "case.h"

namespace vwjax {

template <typename Real>
class VweChecker {
 public:
  void Check(const Case<Real>& given, const Rules& rules, int32_t phases) {
    c_ = given;
    ListFixed(c_.initial, before_), ListFixed(c_.final, after_);
    if (phases & kCriteria) {
      for (int32_t k = 0; k < c_.criteria.length; ++k) c_.verdict.passed[k] = Passes(k);
    }
    if (phases & kScope) MatchUnmoved(), CancelRequested();
    if (phases & kCollision) FindCollisions(rules);
    if (!(phases & kSupport)) return;
    for (int32_t slot = 0; slot < c_.final.slots; ++slot) {
      if (c_.final.active[slot]) c_.verdict.height[slot] = HeightOf(slot);
    }
  }

 private:
  enum Mark : int32_t {
    kEffect = 1,
    kFlying = 2,
    kAquatic = 4,
    kTerrain = 8,
    kExtraTerrain = 16,
    kHanging = 32,
    kHasRotate = 64,
    kNestedPos = 128,
    kSpelling = 63 << 9,
    kNeverCollides = kEffect | kFlying | kAquatic | kTerrain | kExtraTerrain,
  };
  static constexpr Real kSamePlace = 0.1, kRotationRadius = 1, kHiddenBelow = -5;
  static constexpr Real kSupportMargin = 3, kSupportMinHeight = 3, kAnywhere = INFINITY;

  struct Box {
    Point<Real> low, high;
    int32_t slot;
  };

  // The fixed elements, in map order.
  static void ListFixed(const World<Real>& world, Slots& fixed) {
    Select(world.slots, fixed,
           [&](int32_t s) { return world.active[s] & !(world.marks[s] & kNestedPos); });
    const auto earlier = [&](int32_t a, int32_t b) { return world.order[a] < world.order[b]; };
    if (!std::is_sorted(fixed.begin(), fixed.end(), earlier))
      std::sort(fixed.begin(), fixed.end(), earlier);
  }

  // The nearest namesake within the radius that `open` allows, earliest on ties, or kNone.
  static int32_t Nearest(const World<Real>& world, const Slots& slots, const bool* open,
                         int32_t name, const Point<Real>& place, Real radius) {
    int32_t nearest = kNone;
    for (int32_t slot : slots) {
      if (world.name[slot] != name || (open && !open[slot])) continue;
      const Real gap = Distance(world.position[slot], place);
      if (gap < radius || (gap == radius && nearest == kNone)) nearest = slot, radius = gap;
    }
    return nearest;
  }

  bool Passes(int32_t k) const {
    const auto& [initial, final, criteria, verdict] = c_;
    const int32_t kind = criteria.kind[k], name = criteria.name[k];
    const auto stood_at = [this, name](const Point<Real>& place) {
      return Any(before_, [&](int32_t s) {
        return c_.initial.name[s] == name && c_.initial.position[s] == place;
      });
    };
    if (kind == kAdd || kind == kMove) {
      for (int32_t s : after_) {
        if (final.name[s] != name ||
            Distance(final.position[s], criteria.target[k]) > criteria.tolerance[k])
          continue;
        if (kind == kMove || !stood_at(final.position[s])) return true;
      }
    }
    if (kind != kDelete && kind != kRotate) return false;
    const int32_t s = Nearest(final, after_, nullptr, name, criteria.origin[k], kAnywhere);
    const Real gap = s == kNone ? kAnywhere : Distance(final.position[s], criteria.origin[k]);
    if (kind == kDelete) return gap >= kSamePlace && stood_at(criteria.origin[k]);
    return gap < kRotationRadius && (final.marks[s] & kHasRotate) &&
           AngleBetween(final.rotation[s].z, criteria.yaw[k]) <= criteria.tolerance[k];
  }

  // Step 1 of the scope check. In an unshuffled map, an unmoved element is the first unclaimed.
  void MatchUnmoved() {
    bool* added = c_.verdict.added;
    for (int32_t slot : after_) added[slot] = true;
    skipped_.clear();
    size_t next = 0;  // everything unclaimed before after_[next] is in skipped_
    for (int32_t old : before_) {
      const int32_t name = c_.initial.name[old];
      const Point<Real>& place = c_.initial.position[old];
      const auto exact = [&](int32_t s) {
        return added[s] && c_.final.position[s] == place && c_.final.name[s] == name;
      };
      int32_t twin = kNone;
      if (!Any(skipped_, exact)) {
        const auto found = std::find_if(after_.begin() + next, after_.end(), exact);
        if (found != after_.end()) {
          skipped_.insert(skipped_.end(), after_.begin() + next, found);
          next = found - after_.begin() + 1, twin = *found;
        }
      }
      if (twin == kNone) twin = Nearest(c_.final, after_, added, name, place, kSamePlace);
      if (twin == kNone)
        c_.verdict.removed[old] = true;
      else
        added[twin] = false;
    }
  }

  void CancelRequested() {
    const Criteria<Real>& criteria = c_.criteria;
    bool *removed = c_.verdict.removed, *added = c_.verdict.added;
    for (Kind kind : {kMove, kDelete, kAdd}) {
      for (int32_t k = 0; k < criteria.length; ++k) {
        const int32_t name = criteria.name[k];
        for (int32_t n = 0; criteria.kind[k] == kind && n < criteria.count[k]; ++n) {
          int32_t old = kNone, now = kNone;
          if (kind != kAdd)
            old = Nearest(c_.initial, before_, removed, name, criteria.origin[k], kSamePlace);
          if (kind == kMove) {
            now = Nearest(c_.final, after_, added, name, criteria.target[k],
                          criteria.tolerance[k] + kSamePlace);
          }
          for (size_t i = 0; kind != kDelete && now == kNone && i < after_.size(); ++i) {
            if (added[after_[i]] && c_.final.name[after_[i]] == name) now = after_[i];
          }
          if (old != kNone) removed[old] = false;
          if (now != kNone) added[now] = false;
          if (old == kNone && now == kNone) break;
        }
      }
    }
  }

  static Box BoxOf(const Point<Real>& at, const Point<Real>& extend, int32_t slot) {
    return {{at.x - extend.x, at.y - extend.y, at.z},
            {at.x + extend.x, at.y + extend.y, at.z + extend.z},
            slot};
  }

  // Sweeps along x over the boxes that are large enough to collide at all.
  void FindCollisions(const Rules& rules) {
    const Real slack = rules.collision_slack, least = rules.collision_volume;
    const auto collide = [&](const Box& a, const Box& b) {
      const Real y = std::min(a.high.y, b.high.y) - std::max(a.low.y, b.low.y) - slack;
      if (!(y > 0)) return false;
      const Real x = std::min(a.high.x, b.high.x) - std::max(a.low.x, b.low.x) - slack;
      const Real z = std::min(a.high.z, b.high.z) - std::max(a.low.z, b.low.z) - slack;
      return x > 0 && z > 0 && x * y * z >= least;
    };
    boxes_.clear();
    for (int32_t slot : after_) {
      const Point<Real>& e = c_.final.extend[slot];
      const Box box = BoxOf(c_.final.position[slot], {Whole(e.x), Whole(e.y), Whole(e.z)}, slot);
      if (!(c_.final.marks[slot] & kNeverCollides) && collide(box, box)) boxes_.push_back(box);
    }
    std::sort(boxes_.begin(), boxes_.end(),
              [](const Box& a, const Box& b) { return a.low.x < b.low.x; });
    for (auto a = boxes_.begin(); a != boxes_.end(); ++a) {
      for (auto b = a + 1; b != boxes_.end() && a->high.x - b->low.x - slack > 0; ++b) {
        if (collide(*a, *b)) c_.verdict.colliding[a->slot] = c_.verdict.colliding[b->slot] = true;
      }
    }
  }

  // std::trunc is a library call on the baseline x86-64.
  static Real Whole(Real value) {
    return std::abs(value) < Real{1e15} ? Real(int64_t(value)) : value;
  }

  Height HeightOf(int32_t slot) const {
    const World<Real>&initial = c_.initial, &final = c_.final;
    const Point<Real>& at = final.position[slot];
    const int32_t marks = final.marks[slot], name = final.name[slot];
    const bool weightless = (marks & (kEffect | kFlying)) || ((marks & kAquatic) && at.z <= 0);
    if (marks & kNestedPos) {
      if (weightless) return kExempt;
      return at.z == 0             ? kGround
             : at.z > 0            ? kScatterReview
             : at.z < kHiddenBelow ? kHidden
                                   : kUnlisted;
    }
    if (at.z < kHiddenBelow) return kHidden;
    if (weightless || ((marks & kTerrain) && at.z == 0)) return kExempt;
    if (at.z == 0) return kGround;
    const auto unmoved = [&](int32_t s) {
      return initial.name[s] == name && initial.position[s] == at &&
             !((initial.marks[s] ^ marks) & kSpelling);
    };
    if (Any(before_, unmoved)) return kPreexisting;
    if (marks & (kTerrain | kHanging)) return kExempt;
    if (at.z < 0) return kUnlisted;
    const auto supports = [&](int32_t s) {
      const Box box = BoxOf(final.position[s], final.extend[s], s);
      return (box.low.x - kSupportMargin <= at.x) & (at.x <= box.high.x + kSupportMargin) &
             (box.low.y - kSupportMargin <= at.y) & (at.y <= box.high.y + kSupportMargin) &
             (box.low.z <= at.z) & (at.z <= box.high.z + kSupportMargin) &
             (final.extend[s].z > kSupportMinHeight) & (final.name[s] != name);
    };
    return Any(after_, supports) ? kSupported : kFlagged;
  }

  Case<Real> c_;
  Slots before_, after_, skipped_;
  std::vector<Box> boxes_;
};

}  // namespace vwjax
