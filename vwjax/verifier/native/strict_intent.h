// The `strict` criteria and scope check, as strict/intent.py decides them.
#pragma once

#include "boxes.h"
#include "strict_pairing.h"

namespace vwjax {

template <typename Real>
class StrictIntent {
 public:
  void Check(const Case<Real>& given, const Pairing<Real>& pairing, const Rules& rules) {
    c_ = given, pairing_ = &pairing, rules_ = rules;
    source_ = pairing.untouched;
    twin_.assign(c_.initial.slots, kNone), owner_.assign(c_.final.slots, kNone);
    for (int32_t now = 0; now < c_.final.slots; ++now) {
      if (source_[now] != kNone) twin_[source_[now]] = now;
    }
    states_.resize(c_.criteria.length);
    for (int32_t k = 0; k < c_.criteria.length; ++k) FindNamesakes(k);
    for (int32_t k = 0; k < c_.criteria.length; ++k) FindCarriers(k);
    for (int32_t k = 0; k < c_.criteria.length; ++k) FindSubjects(k);
    for (int32_t k = 0; k < c_.criteria.length; ++k) FindOptions(k);
    while (UnpairSuccessors()) {
    }
    Assign();
    Report();
  }

 private:
  struct State {
    Slots namesakes, at_origin, subjects;  // initial slots
    Slots carriers;                        // the criteria whose object this rotation concerns
    Slots options[2];                      // final slots: licensed, and right
    int32_t claims[2];                     // how many of each it holds
    bool ridden, served;
  };

  int32_t KindOf(int32_t k) const { return c_.criteria.kind[k]; }
  bool Close(const Point<Real>& a, const Point<Real>& b) const {
    return Distance(a, b) <= Real(rules_.subject_radius + rules_.allowance);
  }
  bool Left(int32_t k) const {
    return Any(states_[k].subjects, [&](int32_t s) { return twin_[s] == kNone; });
  }

  void ListNamesakes(const World<Real>& world, int32_t k, Slots& slots) const {
    const int32_t name = c_.criteria.name[k];
    Select(KindOf(k) == kPadding ? 0 : world.slots, slots,
           [&](int32_t s) { return world.name[s] == name; });
    const auto unusable = [&](int32_t s) { return !world.active[s] || world.scatter[s]; };
    slots.erase(std::remove_if(slots.begin(), slots.end(), unusable), slots.end());
  }

  void FindNamesakes(int32_t k) {
    State& state = states_[k];
    state.at_origin.clear(), state.subjects.clear(), state.carriers.clear();
    state.ridden = false, state.claims[0] = state.claims[1] = 0;
    ListNamesakes(c_.initial, k, state.namesakes);
    for (int32_t s : state.namesakes) {
      if (Close(c_.initial.position[s], c_.criteria.origin[k])) state.at_origin.push_back(s);
    }
  }

  void FindCarriers(int32_t k) {
    const Criteria<Real>& criteria = c_.criteria;
    for (int32_t other = 0; KindOf(k) == kRotate && other < criteria.length; ++other) {
      const bool moves = KindOf(other) == kMove, arrives = moves || KindOf(other) == kAdd;
      if (criteria.name[other] == criteria.name[k] &&
          ((moves && Close(criteria.origin[k], criteria.origin[other])) ||
           (arrives && Close(criteria.origin[k], criteria.target[other]) &&
            states_[k].at_origin.empty()))) {
        states_[k].carriers.push_back(other), states_[other].ridden = true;
      }
    }
  }

  bool IsSubject(int32_t old, bool only_served_moves = false) const {
    for (int32_t k = 0; k < c_.criteria.length; ++k) {
      if (only_served_moves && !(KindOf(k) == kMove && states_[k].served)) continue;
      if (Contains(states_[k].subjects, old)) return true;
    }
    return false;
  }

  void FindSubjects(int32_t k) {
    State& state = states_[k];
    if (KindOf(k) < kDelete || KindOf(k) > kRotate || !state.carriers.empty()) return;
    const auto gap = [&](int32_t s) {
      return Distance(c_.initial.position[s], c_.criteria.origin[k]);
    };
    // Of twins in one place, the request means the one that the agent changed.
    const auto rank = [&](int32_t s) { return std::pair(twin_[s] != kNone, c_.initial.order[s]); };
    while (int32_t(state.subjects.size()) < c_.criteria.count[k]) {
      Real least = INFINITY;
      for (int32_t s : state.at_origin) least = IsSubject(s) ? least : std::min(least, gap(s));
      int32_t chosen = kNone;
      for (int32_t s : state.at_origin) {
        if (IsSubject(s) || gap(s) > least + Real(rules_.still_length)) continue;
        if (chosen == kNone || rank(s) < rank(chosen)) chosen = s;
      }
      if (chosen == kNone) return;
      state.subjects.push_back(chosen);
    }
  }

  bool Licenses(int32_t k, int32_t now) const {
    const State& state = states_[k];
    if (KindOf(k) == kAdd) {
      const int32_t asset = c_.final.asset[now], stated = c_.criteria.asset[k];
      const auto known = [&](int32_t s) { return c_.initial.asset[s] != kNoAsset; };
      const auto fits = [&](int32_t s) {
        return known(s) && SameAsset(asset, c_.initial.asset[s]);
      };
      return (stated == kNoAsset ? !Any(state.namesakes, known) : SameAsset(asset, stated)) ||
             Any(state.namesakes, fits);
    }
    const int32_t old = state.subjects[0];
    if (KindOf(k) == kRotate) return pairing_->InPlace(old, now) && pairing_->SameBody(old, now);
    return (state.ridden || pairing_->Unturned(old, now)) && pairing_->SameBody(old, now);
  }

  bool Satisfies(int32_t k, int32_t now) const {
    const Real limit = c_.criteria.tolerance[k] + Real(rules_.allowance);
    if (KindOf(k) == kRotate)
      return AngleBetween(c_.final.rotation[now].z, c_.criteria.yaw[k]) <= limit;
    const Point<Real>&place = c_.final.position[now], &target = c_.criteria.target[k];
    if (!(Distance(place, target) <= limit)) return false;
    const Real allowance = rules_.allowance;
    if ((KindOf(k) == kAdd || place.z < target.z - allowance) && Buried(c_.final, now, allowance))
      return false;
    if (KindOf(k) != kAdd) return !pairing_->InPlace(states_[k].subjects[0], now);
    const Point<Real>& size = c_.final.size[now];
    const Real longest = std::max({std::abs(size.x), std::abs(size.y), std::abs(size.z)});
    const Real asked = c_.criteria.longest[k];
    return !(asked > 0 && (2 * longest < asked - allowance || longest > 2 * asked + allowance));
  }

  void FindOptions(int32_t k) {
    auto& [licensed, right] = states_[k].options;
    licensed.clear(), right.clear();
    if (KindOf(k) == kDelete || (KindOf(k) != kAdd && states_[k].subjects.empty())) return;
    ListNamesakes(c_.final, k, found_);
    for (int32_t now : found_) {
      if (!Licenses(k, now)) continue;
      licensed.push_back(now);
      if (Satisfies(k, now)) right.push_back(now);
    }
  }

  // Unpairs objects that only look untouched, because a twin was asked into their place.
  bool UnpairSuccessors() {
    for (State& state : states_) {
      state.served = Any(state.options[1], [&](int32_t now) { return source_[now] == kNone; });
    }
    found_.clear();
    for (int32_t k = 0; k < c_.criteria.length; ++k) {
      if (states_[k].served || !(KindOf(k) == kAdd || (KindOf(k) == kMove && Left(k)))) continue;
      for (int32_t now : states_[k].options[1]) {
        if (IsSubject(source_[now], KindOf(k) == kAdd) && !Contains(found_, now))
          found_.push_back(now);
      }
    }
    for (int32_t now : found_) twin_[source_[now]] = kNone, source_[now] = kNone;
    return !found_.empty();
  }

  // A claimant is 2 k + 1 for criterion k's right results, and 2 k for its failed attempts. It
  // takes the nearest free object, or one whose owner can find another.
  bool Claim(int32_t claimant) {
    const int32_t k = claimant / 2, rightly = claimant % 2;
    const Point<Real>& place = rightly ? c_.criteria.target[k] : c_.criteria.origin[k];
    const Slots& options = states_[k].options[rightly];
    asked_.push_back(claimant);
    int32_t chosen = kNone;
    for (int32_t now : options) {
      if (source_[now] != kNone || owner_[now] != kNone) continue;
      if (chosen == kNone ||
          Distance(c_.final.position[now], place) < Distance(c_.final.position[chosen], place)) {
        chosen = now;
      }
    }
    for (size_t i = 0; chosen == kNone && i < options.size(); ++i) {
      const int32_t owner = owner_[options[i]];
      if (owner != kNone && !Contains(asked_, owner) && Claim(owner)) chosen = options[i];
    }
    if (chosen != kNone) owner_[chosen] = claimant;
    return chosen != kNone;
  }

  // Changed objects are accounted for before any add, so that a move cannot count as one.
  void Assign() {
    for (bool adds : {false, true}) {
      for (int32_t rightly : {1, 0}) {
        for (int32_t k = 0; k < c_.criteria.length; ++k) {
          if (adds ? KindOf(k) != kAdd : KindOf(k) == kDelete || !Left(k)) continue;
          int32_t* claims = states_[k].claims;
          while (claims[0] + claims[1] < c_.criteria.count[k]) {
            asked_.clear();
            if (!Claim(2 * k + rightly)) break;
            ++claims[rightly];
          }
        }
      }
    }
  }

  // Whether the object that `carrier` claims, or left alone, faces as rotation `k` asks.
  bool Faces(int32_t k, int32_t carrier) const {
    const State& state = states_[carrier];
    return Any(state.options[0],
               [&](int32_t now) { return owner_[now] >> 1 == carrier && Satisfies(k, now); }) ||
           Any(state.subjects,
               [&](int32_t old) { return twin_[old] != kNone && Satisfies(k, twin_[old]); });
  }

  void Report() {
    const Verdict& verdict = c_.verdict;
    for (int32_t s = 0; s < c_.final.slots; ++s) {
      verdict.removed[s] = c_.initial.active[s] & (twin_[s] == kNone);
      verdict.added[s] = c_.final.active[s] & (source_[s] == kNone) & (owner_[s] == kNone);
    }
    for (int32_t k = 0; k < c_.criteria.length; ++k) {
      const State& state = states_[k];
      int32_t done = state.claims[1];
      for (int32_t old : state.subjects) {
        done += KindOf(k) == kDelete && twin_[old] == kNone;
        if (KindOf(k) == kDelete || state.claims[0] + state.claims[1] > 0)
          verdict.removed[old] = false;
      }
      verdict.passed[k] = KindOf(k) != kRotate ? done > 0 && done == c_.criteria.count[k]
                          : state.carriers.empty()
                              ? Faces(k, k)
                              : Any(state.carriers, [&](int32_t c) { return Faces(k, c); });
    }
  }

  Case<Real> c_;
  const Pairing<Real>* pairing_;
  Rules rules_;
  Slots source_, twin_, owner_;  // final to initial, initial to final, and final to claimant
  Slots found_, asked_;
  std::vector<State> states_;
};

}  // namespace vwjax
