// Pairs each untouched object with itself, as strict/pairing.py does.
#pragma once

#include "case.h"

namespace vwjax {

inline bool SameAsset(int32_t a, int32_t b) { return a == b || a == kNoAsset || b == kNoAsset; }

template <typename Real>
class Pairing {
 public:
  // For each final slot, the initial slot that it came from, or kNone.
  Slots untouched, standing;  // standing: untouched, or only turned where it stands
  Slots changed;              // the final slots that are not untouched

  void Pair(const Case<Real>& given, const Rules& rules) {
    initial_ = given.initial, final_ = given.final;
    length_ = rules.still_length + rules.allowance, angle_ = rules.still_angle + rules.allowance;
    untouched.assign(final_.slots, kNone), gone_.clear(), changed.clear();
    for (int32_t slot = 0; slot < final_.slots; ++slot) {
      const bool was = initial_.active[slot], is = final_.active[slot];
      if (was && is && InPlace(slot, slot) && Unturned(slot, slot) && SameBody(slot, slot)) {
        untouched[slot] = slot;
        continue;
      }
      if (was) gone_.push_back(slot);
      if (is) changed.push_back(slot);
    }
    Search(untouched, false);
    const auto paired = [&](int32_t slot) { return untouched[slot] != kNone; };
    changed.erase(std::remove_if(changed.begin(), changed.end(), paired), changed.end());
    standing = untouched;
    Search(standing, true);
  }

  bool InPlace(int32_t old, int32_t now) const {
    return Still(initial_.position[old], final_.position[now]);
  }
  bool Unturned(int32_t old, int32_t now) const {
    return Level(initial_.rotation[old].z, final_.rotation[now].z);
  }
  bool SameBody(int32_t old, int32_t now) const {
    return initial_.name[old] == final_.name[now] && initial_.scatter[old] == final_.scatter[now] &&
           SameAsset(initial_.asset[old], final_.asset[now]) &&
           Still(initial_.size[old], final_.size[now]) &&
           Level(initial_.rotation[old].x, final_.rotation[now].x) &&
           Level(initial_.rotation[old].y, final_.rotation[now].y);
  }

 private:
  bool Still(const Point<Real>& a, const Point<Real>& b) const {
    return a == b || Distance(a, b) <= length_;
  }
  bool Level(Real a, Real b) const { return a == b || AngleBetween(a, b) <= angle_; }

  // Gives each gone object its first unpaired twin, if it has one.
  void Search(Slots& source, bool turned) {
    const auto finds_twin = [&](int32_t old) {
      for (int32_t now : changed) {
        if (source[now] == kNone && SameBody(old, now) && InPlace(old, now) &&
            (turned || Unturned(old, now))) {
          source[now] = old;
          return true;
        }
      }
      return false;
    };
    gone_.erase(std::remove_if(gone_.begin(), gone_.end(), finds_twin), gone_.end());
  }

  World<Real> initial_, final_;
  Real length_, angle_;
  Slots gone_;
};

}  // namespace vwjax
