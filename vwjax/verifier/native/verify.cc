// The XLA custom call that checks a batch of cases. native_call.py gives the order of its arrays.
#include <cstddef>
#include <cstring>

#include "boxes.h"
#include "parallel.h"
#include "solid.h"
#include "strict_intent.h"
#include "vwe.h"

#define KERNEL_HEADER "strict_physics.h"
#include "targets.h"

namespace vwjax {
namespace {

namespace ffi = xla::ffi;

constexpr int64_t kCasesPerTask = 32;
constexpr size_t kTableArrays = 4, kFirstPosition = kTableArrays + 7;

template <typename Real>
struct StrictChecker {
  Pairing<Real> pairing;
  StrictIntent<Real> intent;

  void Check(const Case<Real>& given, const Rules& rules, int32_t phases) {
    if (phases & kPairing) pairing.Pair(given, rules);
    if (phases & (kCriteria | kScope)) intent.Check(given, pairing, rules);
    if (phases & (kCollision | kSupport))
      WIDEST(CheckPhysics<Real>, rules.lanes)(given, pairing, rules, phases);
  }
};

struct Array {
  char* data;
  size_t bytes_per_case;
};

// Hands out one case's part of each array in turn, as whichever pointer is being initialised.
struct Cursor {
  const Array* next;
  int64_t index;

  template <typename T>
  operator T*() {
    const Array array = *next++;
    return reinterpret_cast<T*>(array.data + index * array.bytes_per_case);
  }
};

template <typename Real, template <typename> class Checker>
ffi::Error CheckAll(const std::vector<Array>& arrays, int64_t cases, int32_t slots,
                    int32_t criteria, const Rules& rules, int32_t phases, int32_t threads) {
  return ForEachTask<Checker<Real>>(
      cases, kCasesPerTask, threads, [&](int64_t index, Checker<Real>& checker) {
        Cursor c{arrays.data(), index};
        const Case<Real> one{{slots, c, c, c, c, c, c, c, c, c, c, c, c},
                             {slots, c, c, c, c, c, c, c, c, c, c, c, c},
                             {criteria, c, c, c, c, c, c, c, c, c},
                             {c, c, c, c, c, c}};
        checker.Check(one, rules, phases);
      });
}

ffi::Error Verify(ffi::RemainingArgs inputs, ffi::RemainingRets outputs, bool strict,
                  ffi::Span<const double> thresholds, int32_t phases, int32_t lanes,
                  int32_t threads) {
  const ffi::AnyBuffer position = *inputs.get<ffi::AnyBuffer>(kFirstPosition);
  const int64_t cases = position.dimensions()[0];
  const int32_t slots = position.dimensions()[1];
  const int32_t criteria = (*outputs.get<ffi::AnyBuffer>(0))->dimensions()[1];
  if (cases == 0) return ffi::Error::Success();

  std::vector<Array> arrays;
  for (size_t i = kTableArrays; i < inputs.size() + outputs.size(); ++i) {
    const bool input = i < inputs.size();
    const ffi::AnyBuffer buffer =
        input ? *inputs.get<ffi::AnyBuffer>(i) : **outputs.get<ffi::AnyBuffer>(i - inputs.size());
    if (!input) std::memset(buffer.untyped_data(), 0, buffer.size_bytes());
    arrays.push_back({static_cast<char*>(buffer.untyped_data()), buffer.size_bytes() / cases});
  }
  Rules rules{};
  std::memcpy(&rules, thresholds.begin(),
              std::min(offsetof(Rules, shapes), thresholds.size() * sizeof(double)));
  rules.lanes = lanes;
  const auto table = [&](size_t i) { return inputs.get<ffi::AnyBuffer>(i)->untyped_data(); };
  rules.shapes = {int32_t(inputs.get<ffi::AnyBuffer>(0)->element_count()),
                  static_cast<const int32_t*>(table(0)), static_cast<const int32_t*>(table(1)),
                  static_cast<const int32_t*>(table(2)),
                  static_cast<const Point<float>*>(table(3))};
  const auto check = position.element_type() == ffi::F64
                         ? (strict ? CheckAll<double, StrictChecker> : CheckAll<double, VweChecker>)
                         : (strict ? CheckAll<float, StrictChecker> : CheckAll<float, VweChecker>);
  return check(arrays, cases, slots, criteria, rules, phases, threads);
}

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(VwjaxVerify, Verify,
                              ffi::Ffi::Bind()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<bool>("strict")
                                  .Attr<ffi::Span<const double>>("thresholds")
                                  .Attr<int32_t>("phases")
                                  .Attr<int32_t>("lanes")
                                  .Attr<int32_t>("threads"));
#pragma GCC visibility pop

}  // namespace vwjax
