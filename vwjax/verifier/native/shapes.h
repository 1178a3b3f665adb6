// Compares two objects' shapes, as strict/solids.py does, with a probe in each lane of a vector.
// It is compiled once for each instruction set, so it has no include guard.

inline Floats Abs(Floats a) { return Max(a, -a); }
inline Floats Byte(Ints words, int number) { return ToFloats(words >> 8 * number & 255); }

using Shifts = float[3][kWayCount];

// A shift in the other's cells, and in steps along its own probes.
struct Move {
  Floats cells[3], rise;
};

// Bits for the lanes whose probes meet the other shape, and for those that lie wholly in it.
struct Overlap {
  uint32_t meets, covered;
};

// How the probes of one solid lie in the cells of another, when it moves by up to `range` metres.
// A `sign` of -1 means that shifts are those of the other.
class Lookup {
 public:
  Lookup(const Solid& own, const Solid& other, float range, float sign = 1)
      : own_(own),
        other_(other),
        samples_(own.IsTilted() || other.IsTilted() ? kTiltedSamples : 1),
        sign_(sign) {
    const Vector offset = own.From(other);
    for (int k = 0; k < 3; ++k) {
      Vector row;  // in metres along the other's axis
      for (int j = 0; j < 3; ++j) row[j] = Dot(other.axes[k], own.axes[j]) * own.cell[j];
      const float widened = other.size[k] + std::abs(row[0]) + std::abs(row[1]);
      per_cell_[k] = k < 2 ? kColumns / widened : other.per_step;
      for (int j = 0; j < 3; ++j) rows_[k][j] = row[j] * per_cell_[k];
      origin_[k] = Dot(other.axes[k], offset) * per_cell_[k] + Dot(rows_[k], kFirstColumn) +
                   (k < 2) * kColumns / 2 + kNudge;
    }
    const float dx = Dot(other.axes[0], own.axes[2]), dy = Dot(other.axes[1], own.axes[2]);
    reach_ = kSampleRun / std::max(std::sqrt(dx * dx + dy * dy), 1e-6f) * own.per_step;
    KeepProbesWithin(range);
  }

  bool IsHidden() const {
    const int most_shown = kProbes * samples_ - int(std::ceil(kHiddenShare * kProbes * samples_));
    int shown = (kProbes - count_) * samples_;
    for (int first = 0; first < count_ && shown <= most_shown; first += kLanes) {
      for (int s = 0; s < samples_; ++s) {
        shown += __builtin_popcount(
            Used(first) &
            ~Test(Load<Ints>(probes_ + first), Fractions(first, s), Move{}, INFINITY).covered);
      }
    }
    return shown <= most_shown;
  }

  // Finds a probe that meets the other solid after one of the shifts, and returns a bit for each
  // shift after which it does. That is usually most of them, so few searches are needed.
  uint32_t RuleOut(const Shifts& shifts, int way, float resting) const {
    if (count_ == 0) return 0;
    const Move move = MoveOf(Splat(shifts[0][way]), Splat(shifts[1][way]), Splat(shifts[2][way]));
    for (int first = 0; first < count_; first += kLanes) {
      for (int s = 0; s < samples_; ++s) {
        const Floats fractions = Fractions(first, s);
        const Overlap found = Test(Load<Ints>(probes_ + first), fractions, move, resting);
        const uint32_t meets = found.meets & Used(first), covered = found.covered & meets;
        if (!meets) continue;
        const int lane = __builtin_ctz(covered ? covered : meets);
        uint32_t stuck = 1 << way;
        for (int w = 0; w < kWayCount; w += kLanes) {
          const auto along = [&](int axis) { return Load<Floats>(&shifts[axis][w]); };
          const Move each = MoveOf(along(0), along(1), along(2));
          stuck |= Test(probes_[first + lane] + Ints{}, Splat(fractions[lane]), each, resting).meets
                   << w;
        }
        return stuck;
      }
    }
    return 0;
  }

  // Calls touch(point from its position) for each foot that meets the other solid on falling, or
  // for each top that does on rising.
  template <typename Touch>
  void Sweep(float rise, const Touch& touch) const {
    Vector sweep;
    for (int k = 0; k < 3; ++k) sweep[k] = other_.axes[k][2] * rise * per_cell_[k];
    for (int first = 0; first < count_; first += kLanes) {
      const Ints words = Load<Ints>(probes_ + first);
      const Floats x = Byte(words, 0), y = Byte(words, 1), low = Byte(words, 2);
      for (int s = 0; s < samples_; ++s) {
        const Floats fraction = Fractions(first, s), stagger = Phases(first) + s * kStagger;
        const Floats share = Min(2 * (stagger - ToFloats(Truncate(stagger))), Splat(1));
        const Floats from = other_.IsTilted() ? share : Splat(0);
        const Floats z = low + (rise < 0 ? fraction : 1 - fraction) * (Byte(words, 3) - low);
        const Floats start = Cells(2, x, y, z) + from * sweep[2];
        uint32_t meets =
            Spans(Cells(0, x, y, z) + from * sweep[0], Cells(1, x, y, z) + from * sweep[1], start,
                  other_.IsTilted() ? start : start + sweep[2])
                .meets;
        for (meets &= Used(first); meets; meets &= meets - 1) {
          const int lane = __builtin_ctz(meets);
          touch(own_.PointOf(x[lane], y[lane], z[lane]));
        }
      }
    }
  }

 private:
  // Most probes are far from the other's box. A tilted pair keeps all, since their numbers matter.
  void KeepProbesWithin(float range) {
    const auto reach = [&](int axis) { return 1 + range * per_cell_[axis]; };
    for (int first = 0; first < kProbes; first += kLanes) {
      const Ints words = Load<Ints>(own_.probes + first);
      const Floats x = Byte(words, 0), y = Byte(words, 1), low = Byte(words, 2);
      const Ints is_near = (Abs(Cells(0, x, y, low) - kColumns / 2) <= kColumns / 2 + reach(0)) &
                           (Abs(Cells(1, x, y, low) - kColumns / 2) <= kColumns / 2 + reach(1)) &
                           (Cells(2, x, y, Byte(words, 3)) >= -reach(2)) &
                           (Cells(2, x, y, low) <= kTop + reach(2));
      const uint32_t kept = samples_ > 1 ? (1 << kLanes) - 1 : Bits(is_near);
#if LANES == 16
      Store(probes_ + count_, _mm512_maskz_compress_epi32(kept, reinterpret_cast<__m512i>(words)));
      count_ += __builtin_popcount(kept);
#else
      for (int lane = 0; lane < kLanes; ++lane) {
        probes_[count_] = own_.probes[first + lane], count_ += kept >> lane & 1;
      }
#endif
    }
    Store(probes_ + count_, Ints{});
  }

  uint32_t Used(int first) const { return (1u << std::min(count_ - first, kLanes)) - 1; }

  static Floats Phases(int first) {
    return ToFloats((Truncate(LaneNumbers()) + first) * 79 & (kProbes - 1)) / kProbes;
  }
  static Floats Fractions(int first, int sample) {
    if (sample == 0) return Floats{};
    return Min((float(sample - 1) + Phases(first)) / (kTiltedSamples - 2), Splat(1));
  }

  Floats Cells(int axis, Floats x, Floats y, Floats z) const {
    return rows_[axis][0] * x + rows_[axis][1] * y + rows_[axis][2] * z + origin_[axis];
  }

  Move MoveOf(Floats x, Floats y, Floats z) const {
    const auto along = [&](const Vector& axis, float scale) {
      return (axis[0] * x + axis[1] * y + axis[2] * z) * (sign_ * scale);
    };
    const auto cells = [&](int k) { return along(other_.axes[k], per_cell_[k]); };
    return {{cells(0), cells(1), cells(2)}, along(own_.axes[2], own_.per_step)};
  }

  [[gnu::always_inline]] Overlap Test(Ints words, Floats fractions, const Move& move,
                                      float resting) const {
    const Floats x = Byte(words, 0), y = Byte(words, 1), low = Byte(words, 2),
                 high = Byte(words, 3);
    const Floats z = low + fractions * (high - low), half = (high - low) / 2;
    const Floats above_other = (Cells(2, x, y, z) - kNudge) * other_.cell[2];
    const Ints is_aloft = Min(z * own_.cell[2], above_other) > resting + kNudge;
    const Floats held = is_aloft ? Min(Max(move.rise, -half), half) - move.rise : Floats{};
    const auto at = [&](int axis, Floats z) {
      return Cells(axis, x, y, z + held) + move.cells[axis];
    };
    return Spans(at(0, z), at(1, z), at(2, Max(low, z - reach_)), at(2, Min(high, z + reach_)));
  }

  [[gnu::always_inline]] Overlap Spans(Floats x, Floats y, Floats start, Floats end) const {
    const Ints is_within =
        (Abs(x - kColumns / 2) <= kColumns / 2) & (Abs(y - kColumns / 2) <= kColumns / 2);
    const Ints column =
        Truncate(Clamp(x, 0, kColumns - 1)) * kColumns + Truncate(Clamp(y, 0, kColumns - 1));
    const Floats low = Min(start, end), high = Max(start, end);
    uint32_t open = Bits(is_within);
    Overlap found{};
    // Most columns have one or two spans, so a later word is seldom read.
    for (int word = 0; word < kSpans / 2 && open; ++word) {
      const Ints words = Gather(other_.columns + word, (column & is_within) * (kSpans / 2));
      for (int span = 0; span < 2; ++span) {
        const Floats bottom = Byte(words, 2 * span), top = Byte(words, 2 * span + 1);
        open &= Bits((bottom <= top) & (bottom <= high));
        found.meets |= open & Bits(low <= top);
        found.covered |= open & Bits((low >= bottom - 1) & (high <= top - 0.5f));
      }
    }
    return found;
  }

  const Solid &own_, &other_;
  int samples_, count_ = 0;
  Vector rows_[3], origin_, per_cell_;
  float sign_, reach_;
  int32_t probes_[kProbes + kLanes];
};

inline bool IsLarger(const Solid& a, const Solid& b) {
  const float first = a.size[0] + a.size[1] + a.size[2], second = b.size[0] + b.size[1] + b.size[2];
  return first == second ? Dot(a.From(b), {1, 0.618f, 0.382f}) > 0 : first > second;
}

inline bool ShapesCollide(const Solid& first, const Solid& second, float depth) {
  const bool swaps = IsLarger(first, second);
  const Solid &small = swaps ? second : first, &large = swaps ? first : second;
  Vector lengths;
  for (int k = 0; k < 3; ++k) {
    float extent = 0;
    for (int j = 0; j < 3; ++j)
      extent += std::abs(Dot(large.axes[k], small.axes[j])) * small.size[j];
    extent = std::max(extent, large.size[k]);
    lengths[k] = std::max(std::min(depth, extent / 2), extent * kResolution);
  }
  const float longest = std::max({lengths[0], lengths[1], lengths[2]});
  const Lookup inward(small, large, longest);
  if (inward.IsHidden()) return true;

  Shifts shifts;
  for (int k = 0; k < 3; ++k) {
    const Vector row{large.axes[0][k] * lengths[0], large.axes[1][k] * lengths[1],
                     large.axes[2][k] * lengths[2]};
    for (int w = 0; w < kWayCount; ++w) {
      shifts[k][w] = row[0] * kWays[0][w] + row[1] * kWays[1][w] + row[2] * kWays[2][w];
    }
  }
  std::optional<Lookup> outward;
  for (uint32_t untried = (1 << kWayCount) - 1; untried;) {
    const int way = __builtin_ctz(untried);
    uint32_t stuck = inward.RuleOut(shifts, way, depth);
    if (!stuck) {
      if (!outward) outward.emplace(large, small, longest, -1);
      stuck = outward->RuleOut(shifts, way, depth);
    }
    if (!stuck) return false;
    untried &= ~stuck;
  }
  return true;
}

inline uint32_t ContactSides(const Solid& upper, const Solid& lower, float fall) {
  static const auto compass = [] {
    std::array<Vector, kBearings> ways;
    for (int k = 0; k < kBearings; ++k) {
      const double angle = k * 360.0 / kBearings * kRadiansADegree;
      ways[k] = {float(std::cos(angle)), float(std::sin(angle)), 0};
    }
    return ways;
  }();
  const Vector& size = upper.size;
  const Vector centre =
      upper.Turned({upper.centre.x * size[0], upper.centre.y * size[1], upper.centre.z * size[2]});
  const float margin = kBalanceMargin * std::max(size[0], size[1]);
  uint32_t sides = 0;
  for (const bool is_falling : {true, false}) {
    const Solid& own = is_falling ? upper : lower;
    const Vector offset = own.From(upper);
    const Lookup lookup(own, is_falling ? lower : upper, fall);
    lookup.Sweep(is_falling ? -fall : fall, [&](const Vector& point) {
      const Vector away{point[0] + offset[0] - centre[0], point[1] + offset[1] - centre[1], 0};
      for (int k = 0; k < kBearings; ++k) sides |= (Dot(compass[k], away) >= -margin) << k;
    });
    if (sides == kBalanced) break;
  }
  return sides;
}
