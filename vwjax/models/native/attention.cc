// Grouped-query attention under any mask, and its gradient, as native_attention.py calls them.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "parallel.h"

namespace vwjax {
namespace ffi = xla::ffi;

// One key head of one row. Queries and outputs are [length, heads, size], from the first head of
// this one's group, and keys and values are [keys, size].
struct Head {
  int64_t length, heads, group, size, keys;
  float scale;
  const float *query, *key, *value;
  const uint8_t* mask;  // [length, keys], or null if every query sees every key
  float* output;
  const float* output_slope;  // null in the forward pass
  float *query_slope, *key_slope, *value_slope;
};

struct Scratch {
  std::vector<float> floats;
  std::vector<uint16_t> seen;  // by key, a bit for each lane that may see it
  std::vector<int32_t> keys;
};

}  // namespace vwjax

#define KERNEL_HEADER "tiles.h"
#include "targets.h"

namespace vwjax {
namespace {

using Reals = ffi::BufferR4<ffi::F32>;
using Result = ffi::Result<Reals>;
using Mask = ffi::BufferR3<ffi::PRED>;

constexpr int64_t kWorkOfAThread = 1 << 25;  // multiply-adds, below which one is not worth starting

// `finish` adds the outputs of a pass to a head, from its offsets into the queries and the keys.
template <typename Finish>
ffi::Error ForEachHead(Reals query, Reals key, Reals value, Mask mask, int32_t threads,
                       int32_t max_lanes, const Finish& finish) {
  const auto of_query = query.dimensions(), of_key = key.dimensions();
  const int64_t length = of_query[1], heads = of_query[2], size = of_query[3];
  const int64_t key_heads = of_key[1], keys = of_key[2], group = heads / key_heads;
  const auto attend = WIDEST(Attend, max_lanes);
  const auto run = [&](int64_t task, Scratch& scratch) {
    const int64_t row = task / key_heads, at_key = task * keys * size;
    const int64_t at_query = (row * length * heads + task % key_heads * group) * size;
    Head head{length, heads, group, size, keys, 1 / std::sqrt(float(size))};
    head.query = query.typed_data() + at_query;
    head.key = key.typed_data() + at_key, head.value = value.typed_data() + at_key;
    if (mask.element_count())
      head.mask = reinterpret_cast<const uint8_t*>(mask.typed_data()) + row * length * keys;
    finish(head, at_query, at_key);
    attend(head, scratch);
  };
  const int64_t worthwhile = 1 + int64_t(query.element_count()) * keys / kWorkOfAThread;
  return ForEachTask<Scratch>(of_query[0] * key_heads, 1, std::min<int64_t>(threads, worthwhile), run);
}

ffi::Error Forward(Reals query, Reals key, Reals value, Mask mask, Result output, int32_t threads,
                   int32_t max_lanes) {
  const auto finish = [&](Head& head, int64_t at_query, int64_t) {
    head.output = output->typed_data() + at_query;
  };
  return ForEachHead(query, key, value, mask, threads, max_lanes, finish);
}

ffi::Error Backward(Reals query, Reals key, Reals value, Mask mask, Reals output_slope,
                    Result query_slope, Result key_slope, Result value_slope, int32_t threads,
                    int32_t max_lanes) {
  const auto finish = [&](Head& head, int64_t at_query, int64_t at_key) {
    head.output_slope = output_slope.typed_data() + at_query;
    head.query_slope = query_slope->typed_data() + at_query;
    head.key_slope = key_slope->typed_data() + at_key;
    head.value_slope = value_slope->typed_data() + at_key;
    for (float* sums : {head.key_slope, head.value_slope}) std::fill_n(sums, head.keys * head.size, 0);
  };
  return ForEachHead(query, key, value, mask, threads, max_lanes, finish);
}

auto Inputs() { return ffi::Ffi::Bind().Arg<Reals>().Arg<Reals>().Arg<Reals>().Arg<Mask>(); }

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
