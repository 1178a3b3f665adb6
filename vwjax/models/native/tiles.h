// Attention for one key head of one row, compiled once for each instruction set.
//
// A tile is kLanes queries, one in each lane of a vector, so the softmax needs no work across
// lanes. A tile visits only the keys that one of its queries may see, and its scores stay in cache.

constexpr int kLanes = LANES;
#include "vectors.h"

constexpr int kAtOnce = 8;  // accumulators, enough to hide the latency of a multiply-add
constexpr int kKeysInCache = 32, kFloatsALine = 16;
constexpr float kMasked = -1e30f;

// For x of at most 0. It is 0 where the result would be denormal.
inline Floats Exp(Floats x) {
  const Floats bounded = Max(x, Splat(-87));
  const Ints power = Floor(bounded * 1.44269504f + 0.5f);
  const Floats rest = bounded - ToFloats(power) * 0.693359375f + ToFloats(power) * 2.12194440e-4f;
  Floats series = Splat(1 / 5040.f);
  for (float term : {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1.f, 1.f}) {
    series = series * rest + term;
  }
  return x < -87 ? Floats{} : series * (Floats)((power + 127) << 23);
}

class Tile {
 public:
  Tile(const Head& head, int64_t first, Scratch& scratch) : head_(head), scratch_(scratch) {
    const int64_t queries = head.length * head.group;
    used_ = std::min<int64_t>(kLanes, queries - first);
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t query = std::min(first + lane, queries - 1);
      token_[lane] = query / head.group;
      offset_[lane] = (token_[lane] * head.heads + query % head.group) * head.size;
    }
    ListKeys();
    scratch.floats.resize((2 * padded_ + 2 * head.size) * kLanes);
    weights_ = scratch.floats.data(), slopes_ = weights_ + padded_ * kLanes;
    across_ = slopes_ + padded_ * kLanes, mixed_ = across_ + head.size * kLanes;
  }

  void Forward() {
    Softmax();
    Mix(head_.value, weights_, head_.output);
  }

  void Backward() {
    Softmax();
    Products(head_.value, head_.output_slope, 1, slopes_);
    Floats mean{};
    for (int64_t n = 0; n < count_; ++n) mean += At(weights_, n) * At(slopes_, n);
    for (int64_t n = 0; n < count_; ++n) {
      Store(slopes_ + n * kLanes, At(weights_, n) * (At(slopes_, n) - mean) * head_.scale);
    }
    Mix(head_.key, slopes_, head_.query_slope);
    Spread(weights_, head_.output_slope, head_.value_slope);
    Spread(slopes_, head_.query, head_.key_slope);
  }

 private:
  static Floats At(const float* vectors, int64_t n) { return Load<Floats>(vectors + n * kLanes); }

  // The keys that any lane sees, padded with the last to a multiple of kAtOnce.
  void ListKeys() {
    const int64_t keys = head_.keys;
    scratch_.seen.assign(keys, head_.mask ? 0 : ~0);
    uint16_t* __restrict seen = scratch_.seen.data();
    for (int lane = 0; head_.mask && lane < kLanes;) {
      const int64_t token = token_[lane];
      uint16_t lanes = 0;
      for (; lane < kLanes && token_[lane] == token; ++lane) lanes |= 1 << lane;
      const uint8_t* __restrict allowed = head_.mask + token * keys;
      for (int64_t key = 0; key < keys; ++key) seen[key] |= allowed[key] ? lanes : 0;
    }
    scratch_.keys.resize(keys + kAtOnce);
    keys_ = scratch_.keys.data(), count_ = 0;
    for (int64_t key = 0; key < keys; ++key) keys_[count_] = key, count_ += seen[key] != 0;
    for (padded_ = count_; padded_ % kAtOnce; ++padded_) keys_[padded_] = keys_[count_ - 1];
  }

  void Prefetch(const float* table, int64_t n) const {
    const float* row = table + keys_[n] * head_.size;
    for (int64_t d = 0; d < head_.size; d += kFloatsALine) __builtin_prefetch(row + d);
  }

  // out[key][lane] is the dot product of that key's row of `table` with that lane's of `rows`.
  void Products(const float* table, const float* rows, float scale, float* out) {
    const int64_t size = head_.size;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int64_t d = 0; d < size; ++d) across_[d * kLanes + lane] = rows[offset_[lane] + d] * scale;
    }
    for (int64_t n = 0; n < padded_; n += kAtOnce) {
      Floats sums[kAtOnce] = {};
      const float* of_key[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i) of_key[i] = table + keys_[n + i] * size;
      for (int i = 0; i < kAtOnce; ++i) Prefetch(table, std::min(n + kKeysInCache + i, count_ - 1));
      for (int64_t d = 0; d < size; ++d) {
        const Floats column = At(across_, d);
        for (int i = 0; i < kAtOnce; ++i) sums[i] += column * of_key[i][d];
      }
      for (int i = 0; i < kAtOnce; ++i) Store(out + (n + i) * kLanes, sums[i]);
    }
  }

  void Softmax() {
    Products(head_.key, head_.query, head_.scale, weights_);
    const Ints own_bit = 1 << Truncate(LaneNumbers());
    Floats most = Splat(kMasked), total{};
    for (int64_t n = 0; n < count_; ++n) {
      const Ints seen = own_bit & int32_t(scratch_.seen[keys_[n]]);
      const Floats score = seen != 0 ? At(weights_, n) : Splat(kMasked);
      Store(weights_ + n * kLanes, score), most = Max(most, score);
    }
    for (int64_t n = 0; n < count_; ++n) {
      const Floats weight = Exp(At(weights_, n) - most);
      Store(weights_ + n * kLanes, weight), total += weight;
    }
    const Floats share = 1 / total;
    for (int64_t n = 0; n < count_; ++n) Store(weights_ + n * kLanes, At(weights_, n) * share);
  }

  // Each lane's row of `rows` becomes the sum of the keys' rows of `table`, by its `weights`.
  void Mix(const float* table, const float* weights, float* rows) {
    const int64_t size = head_.size;
    std::fill_n(mixed_, size * kLanes, 0);
    // A few keys at a time, so that their rows are read from memory once and in order.
    for (int64_t first = 0; first < count_; first += kKeysInCache) {
      const int64_t last = std::min(first + kKeysInCache, count_);
      for (int64_t n = last; n < std::min(last + kKeysInCache, count_); ++n) Prefetch(table, n);
      for (int64_t d = 0; d < size; d += kAtOnce) {
        Floats sums[kAtOnce];
        for (int i = 0; i < kAtOnce; ++i) sums[i] = At(mixed_, d + i);
        for (int64_t n = first; n < last; ++n) {
          const float* of_key = table + keys_[n] * size + d;
          const Floats weight = At(weights, n);
          for (int i = 0; i < kAtOnce; ++i) sums[i] += weight * of_key[i];
        }
        for (int i = 0; i < kAtOnce; ++i) Store(mixed_ + (d + i) * kLanes, sums[i]);
      }
    }
    for (int lane = 0; lane < used_; ++lane) {
      for (int64_t d = 0; d < size; ++d) rows[offset_[lane] + d] = mixed_[d * kLanes + lane];
    }
  }

  // Each key's row of `table` gains the sum of the lanes' rows of `rows`, by its `weights`.
  void Spread(const float* weights, const float* rows, float* table) {
    const int64_t size = head_.size;
    for (int64_t n = 0; n < count_; n += kAtOnce) {
      for (int64_t d = 0; d < size; d += kLanes) {
        Floats sums[kAtOnce] = {};
        for (int lane = 0; lane < used_; ++lane) {
          const Floats part = Load<Floats>(rows + offset_[lane] + d);
          for (int i = 0; i < kAtOnce; ++i) sums[i] += part * weights[(n + i) * kLanes + lane];
        }
        for (int i = 0; i < kAtOnce; ++i) {
          float* to = table + keys_[n + i] * size + d;
          if (n + i < count_) Store(to, Load<Floats>(to) + sums[i]);
        }
      }
    }
  }

  const Head& head_;
  Scratch& scratch_;
  int used_;  // lanes; the rest repeat the last query
  int64_t token_[kLanes], offset_[kLanes], count_, padded_;
  int32_t* keys_;
  float *weights_, *slopes_, *across_, *mixed_;
};

void Attend(const Head& head, Scratch& scratch) {
  for (int64_t first = 0; first < head.length * head.group; first += kLanes) {
    Tile tile(head, first, scratch);
    head.output_slope ? tile.Backward() : tile.Forward();
  }
}
