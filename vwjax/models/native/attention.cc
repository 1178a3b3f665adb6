// Grouped-query attention and its gradient, as native_attention.py calls them.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "parallel.h"

namespace vwjax {
namespace ffi = xla::ffi;

constexpr int64_t kTokensOfWideTiles = 512;

// One key head of one row. Queries and outputs are [length, heads, size], from the first head of
// this one's group, and keys and values are [keys, size].
struct Head {
  int64_t length, heads, group, size, keys;
  float scale;
  const float *query, *key, *value;
  const int32_t *numbers, *starts, *ends;  // as in `Visibility`
  float* output;
  const float* output_slope;  // null in the forward pass
  float *query_slope, *key_slope, *value_slope;
};

struct Scratch {
  std::vector<float> floats;
  std::vector<int32_t> keys;
};

}  // namespace vwjax

#define KERNEL_HEADER "tiles.h"
#include "targets.h"

namespace vwjax {
namespace {

using Reals = ffi::BufferR4<ffi::F32>;
using Result = ffi::Result<Reals>;
using Numbers = ffi::BufferR2<ffi::S32>;

constexpr int64_t kWorkOfAThread = 1 << 23;  // multiply-adds, below which one is not worth starting
constexpr int64_t kQueriesOfATask = 64;

// Estimates how many keys all the queries see, as if their numbers were evenly spread.
int64_t Pairs(Numbers numbers, Numbers starts, Numbers ends) {
  const int32_t *first = numbers.typed_data(), *last = first + numbers.element_count();
  if (first == last) return 0;
  const int32_t least = *std::min_element(first, last), stop = *std::max_element(first, last) + 1;
  int64_t pairs = 0;
  for (size_t key = 0; key < starts.element_count(); ++key) {
    pairs += std::max(std::min(ends.typed_data()[key], stop) - std::max(starts.typed_data()[key], least), 0);
  }
  return pairs * numbers.dimensions()[1] / (stop - least);
}

// `finish` adds the outputs of a pass to a head, from its offsets into the queries and the keys.
// Each task takes `grain` of a head's queries.
template <typename Finish>
ffi::Error ForEachHead(Reals query, Reals key, Reals value, Numbers numbers, Numbers starts,
                       Numbers ends, int32_t threads, int32_t max_lanes, int64_t grain,
                       const Finish& finish) {
  const auto of_query = query.dimensions(), of_key = key.dimensions();
  const int64_t length = of_query[1], heads = of_query[2], size = of_query[3];
  const int64_t key_heads = of_key[1], keys = of_key[2], group = heads / key_heads;
  const int64_t parts = (length * group + grain - 1) / grain;
  const auto attend = WIDEST(Attend, max_lanes);
  const auto run = [&](int64_t task, Scratch& scratch) {
    const int64_t number = task / parts, first = task % parts * grain;
    const int64_t row = number / key_heads, at_key = number * keys * size;
    const int64_t at_query = (row * length * heads + number % key_heads * group) * size;
    Head head{length, heads, group, size, keys, 1 / std::sqrt(float(size))};
    head.query = query.typed_data() + at_query;
    head.key = key.typed_data() + at_key, head.value = value.typed_data() + at_key;
    head.numbers = numbers.typed_data() + row * length;
    head.starts = starts.typed_data() + row * keys, head.ends = ends.typed_data() + row * keys;
    finish(head, at_query, at_key);
    attend(head, first, std::min(first + grain, length * group), scratch);
  };
  const int64_t worthwhile = 1 + Pairs(numbers, starts, ends) * heads * size / kWorkOfAThread;
  return ForEachTask<Scratch>(of_query[0] * key_heads * parts, 1,
                              std::min<int64_t>(threads, worthwhile), run);
}

ffi::Error Forward(Reals query, Reals key, Reals value, Numbers numbers, Numbers starts,
                   Numbers ends, Result output, int32_t threads, int32_t max_lanes) {
  const auto finish = [&](Head& head, int64_t at_query, int64_t) {
    head.output = output->typed_data() + at_query;
  };
  return ForEachHead(query, key, value, numbers, starts, ends, threads, max_lanes, kQueriesOfATask,
                     finish);
}

ffi::Error Backward(Reals query, Reals key, Reals value, Numbers numbers, Numbers starts,
                    Numbers ends, Reals output_slope, Result query_slope, Result key_slope,
                    Result value_slope, int32_t threads, int32_t max_lanes) {
  const auto finish = [&](Head& head, int64_t at_query, int64_t at_key) {
    head.output_slope = output_slope.typed_data() + at_query;
    head.query_slope = query_slope->typed_data() + at_query;
    head.key_slope = key_slope->typed_data() + at_key;
    head.value_slope = value_slope->typed_data() + at_key;
    for (float* sums : {head.key_slope, head.value_slope}) std::fill_n(sums, head.keys * head.size, 0);
  };
  // All of a head's queries add to its keys' slopes, so they make one task.
  return ForEachHead(query, key, value, numbers, starts, ends, threads, max_lanes, INT32_MAX, finish);
}

auto Inputs() {
  auto heads = ffi::Ffi::Bind().Arg<Reals>().Arg<Reals>().Arg<Reals>();
  return std::move(heads).Arg<Numbers>().Arg<Numbers>().Arg<Numbers>();
}

}  // namespace
}  // namespace vwjax

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    VwjaxAttend, vwjax::Forward,
    vwjax::Inputs().Ret<vwjax::Reals>().Attr<int32_t>("threads").Attr<int32_t>("max_lanes"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(VwjaxAttendBackward, vwjax::Backward,
                              vwjax::Inputs()
                                  .Arg<vwjax::Reals>()
                                  .Ret<vwjax::Reals>()
                                  .Ret<vwjax::Reals>()
                                  .Ret<vwjax::Reals>()
                                  .Attr<int32_t>("threads")
                                  .Attr<int32_t>("max_lanes"));
#pragma GCC visibility pop
