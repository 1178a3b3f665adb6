// Attention for one key head of one row, compiled once for each instruction set.
//
// A tile has a query in each lane of its vectors, so the softmax needs no work across lanes. It
// visits only the keys that one of its queries may see, and its scores stay in cache.

constexpr int kLanes = LANES;
#include "vectors.h"

constexpr int kKeysInCache = 32, kFloatsALine = 16;
constexpr float kMasked = -1e30f;

// For x of at most 0. It is 0 where the result would be denormal.
inline Floats Exp(Floats x) {
  const Floats bounded = Max(x, Splat(-87));
  const Ints power = Truncate(bounded * 1.44269504f - 0.5f);
  const Floats rest = bounded - ToFloats(power) * 0.693359375f + ToFloats(power) * 2.12194440e-4f;
  Floats series = Splat(1 / 5040.f);
  for (float term : {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1.f, 1.f}) {
    series = series * rest + term;
  }
  return x < -87 ? Floats{} : series * (Floats)((power + 127) << 23);
}

// Each step adds scalar(step, row) times the vectors at vectors(step) to that row of sums, and
// done(row, vector, sum) then takes each sum. They stay in registers meanwhile.
template <int kRows, int kVectors, typename Scalar, typename Vectors, typename Done>
inline void Multiply(int64_t steps, Scalar scalar, Vectors vectors, Done done) {
  Floats sums[kRows][kVectors] = {};
  for (int64_t step = 0; step < steps; ++step) {
    const float* from = vectors(step);
    for (int row = 0; row < kRows; ++row) {
      const float factor = scalar(step, row);
      for (int v = 0; v < kVectors; ++v) sums[row][v] += Load<Floats>(from + v * kLanes) * factor;
    }
  }
#pragma GCC unroll 16
  for (int n = 0; n < kRows * kVectors; ++n) {
    done(n / kVectors, n % kVectors * kLanes, sums[n / kVectors][n % kVectors]);
  }
}

inline void Add(float* to, Floats more) { Store(to, Load<Floats>(to) + more); }

template <int kVectors>
class Tile {
 public:
  static constexpr int kQueries = kVectors * kLanes;

  Tile(const Head& head, int64_t first, int64_t stop, Scratch& scratch) : head_(head) {
    used_ = std::min<int64_t>(kQueries, stop - first);
    for (int lane = 0; lane < kQueries; ++lane) {
      const int64_t query = std::min(first + lane, stop - 1), token = query / head.group;
      numbers_[lane] = head.numbers[token];
      offset_[lane] = (token * head.heads + query % head.group) * head.size;
    }
    ListKeys(scratch.keys);
    const size_t floats = (2 * padded_ + head.size) * kQueries + kFloatsALine;
    scratch.floats.resize(std::max(floats, scratch.floats.size()));
    weights_ = scratch.floats.data();
    while (uintptr_t(weights_) % (4 * kFloatsALine)) ++weights_;
    slopes_ = weights_ + padded_ * kQueries, across_ = slopes_ + padded_ * kQueries;
  }

  void Run() {
    Softmax();
    if (!head_.output_slope) return Mix(head_.value, weights_, head_.output);
    Products(head_.value, head_.output_slope, 1, slopes_);
    for (int lane = 0; lane < kQueries; lane += kLanes) {
      Floats mean{};
      for (int64_t n = 0; n < count_; ++n) mean += At(weights_, n, lane) * At(slopes_, n, lane);
      for (int64_t n = 0; n < count_; ++n) {
        const Floats slope = At(weights_, n, lane) * (At(slopes_, n, lane) - mean) * head_.scale;
        Store(slopes_ + n * kQueries + lane, slope);
      }
    }
    Mix(head_.key, slopes_, head_.query_slope);
    Spread(weights_, head_.output_slope, head_.value_slope);
    Spread(slopes_, head_.query, head_.key_slope);
  }

 private:
  // Enough sums to hide the latency of a multiply-add, and no more than there are registers.
  static constexpr int kRows = kLanes == 16 ? 8 : 8 / kVectors;

  static Floats At(const float* rows, int64_t n, int lane) {
    return Load<Floats>(rows + n * kQueries + lane);
  }

  Ints Sees(int32_t key, int lane) const {
    const Ints numbers = Load<Ints>(numbers_ + lane);
    return (numbers >= head_.starts[key]) & (numbers < head_.ends[key]);
  }

  // The keys that any lane sees, padded with the first to a multiple of kRows.
  void ListKeys(std::vector<int32_t>& room) {
    room.resize(head_.keys + kRows);
    keys_ = room.data(), count_ = 0;
    const auto [least, most] = std::minmax_element(numbers_, numbers_ + kQueries);
    for (int64_t first = 0; first < head_.keys; first += kLanes) {
      uint32_t near = (1 << std::min<int64_t>(kLanes, head_.keys - first)) - 1;
      if (first + kLanes <= head_.keys) {
        near = Bits((Load<Ints>(head_.starts + first) <= *most) &
                    (Load<Ints>(head_.ends + first) > *least));
      }
      for (; near; near &= near - 1) {
        const int32_t key = keys_[count_] = first + __builtin_ctz(near);
        count_ += Bits(Sees(key, 0) | Sees(key, kQueries - kLanes)) != 0;
      }
    }
    for (padded_ = count_; padded_ % kRows; ++padded_) keys_[padded_] = keys_[0];
  }

  void Prefetch(const float* table, int64_t first, int64_t count) const {
    for (int64_t n = first; n < std::min(first + count, count_); ++n) {
      const float* row = table + keys_[n] * head_.size;
      for (int64_t d = 0; d < head_.size; d += kFloatsALine) __builtin_prefetch(row + d);
    }
  }

  // out[key][lane] is the dot product of that key's row of `table` with that lane's of `rows`.
  void Products(const float* table, const float* rows, float scale, float* out) {
    const int64_t size = head_.size;
    for (int lane = 0; lane < kQueries; ++lane) {
      const float* row = rows + offset_[lane];
      for (int64_t d = 0; d < size; ++d) across_[d * kQueries + lane] = row[d] * scale;
    }
    for (int64_t n = 0; n < padded_; n += kRows) {
      const float* of_key[kRows];
      for (int i = 0; i < kRows; ++i) of_key[i] = table + keys_[n + i] * size;
      Prefetch(table, n + kKeysInCache, kRows);
      Multiply<kRows, kVectors>(
          size, [&](int64_t d, int i) { return of_key[i][d]; },
          [&](int64_t d) { return across_ + d * kQueries; },
          [&](int i, int lane, Floats sum) { Store(out + (n + i) * kQueries + lane, sum); });
    }
  }

  // A query that sees no key gets weights of 0.
  void Softmax() {
    Products(head_.key, head_.query, head_.scale, weights_);
    for (int lane = 0; lane < kQueries; lane += kLanes) {
      Floats most = Splat(kMasked / 2), total = Splat(1e-30f);
      float* own = weights_ + lane;
      for (int64_t n = 0; n < count_; ++n) {
        const Floats score = Sees(keys_[n], lane) ? At(own, n, 0) : Splat(kMasked);
        Store(own + n * kQueries, score), most = Max(most, score);
      }
      for (int64_t n = 0; n < count_; ++n) {
        const Floats weight = Exp(At(own, n, 0) - most);
        Store(own + n * kQueries, weight), total += weight;
      }
      const Floats share = 1 / total;
      for (int64_t n = 0; n < count_; ++n) Store(own + n * kQueries, At(own, n, 0) * share);
    }
  }

  // Each lane's row of `rows` becomes the sum of the keys' rows of `table`, by its `weights`.
  void Mix(const float* table, const float* weights, float* rows) {
    const int64_t size = head_.size;
    std::fill_n(across_, size * kQueries, 0);
    // A few keys at a time, so that their rows are read from memory once and in order.
    for (int64_t first = 0; first < count_; first += kKeysInCache) {
      Prefetch(table, first + kKeysInCache, kKeysInCache);
      for (int64_t d = 0; d < size; d += kRows) {
        Multiply<kRows, kVectors>(
            std::min<int64_t>(kKeysInCache, count_ - first),
            [&](int64_t n, int i) { return table[keys_[first + n] * size + d + i]; },
            [&](int64_t n) { return weights + (first + n) * kQueries; },
            [&](int i, int lane, Floats sum) { Add(across_ + (d + i) * kQueries + lane, sum); });
      }
    }
    for (int lane = 0; lane < used_; ++lane) {
      for (int64_t d = 0; d < size; ++d) rows[offset_[lane] + d] = across_[d * kQueries + lane];
    }
  }

  // Each key's row of `table` gains the sum of the lanes' rows of `rows`, by its `weights`.
  void Spread(const float* weights, const float* rows, float* table) {
    const int64_t size = head_.size;
    for (int64_t n = 0; n < count_; n += kRows) {
      for (int64_t d = 0; d < size; d += kQueries) {
        Multiply<kRows, kVectors>(
            used_, [&](int64_t lane, int i) { return weights[(n + i) * kQueries + lane]; },
            [&](int64_t lane) { return rows + offset_[lane] + d; },
            [&](int i, int at, Floats sum) {
              if (n + i < count_) Add(table + keys_[n + i] * size + d + at, sum);
            });
      }
    }
  }

  const Head& head_;
  int used_;  // lanes; the rest repeat the last query
  int32_t numbers_[kQueries], *keys_;
  int64_t offset_[kQueries], count_, padded_;
  float *weights_, *slopes_, *across_;
};

template <typename AnyTile>
void InTiles(const Head& head, int64_t first, int64_t stop, Scratch& scratch) {
  for (; first < stop; first += AnyTile::kQueries) AnyTile(head, first, stop, scratch).Run();
}

// Queries are counted by token, and then by head within the group.
void Attend(const Head& head, int64_t first, int64_t stop, Scratch& scratch) {
  // Wide tiles multiply faster, but waste more lanes where neighbours see different keys.
  const bool is_wide = head.size % (2 * kLanes) == 0 && head.length >= kTokensOfWideTiles;
  (is_wide ? InTiles<Tile<2>> : InTiles<Tile<1>>)(head, first, stop, scratch);
}
