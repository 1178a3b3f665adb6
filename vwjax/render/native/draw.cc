// The XLA custom call that draws rectangles [B, V, A, 4] of a batch's views on the CPU.
#include "call.h"
#include "parallel.h"

namespace vwjax {
namespace {

ffi::Error Draw(const Views& views, S32 rectangles, ffi::RemainingArgs /* frames to draw over */,
                int32_t threads, int32_t lanes) {
  const int64_t count = views.worlds * views.per_world, areas = rectangles.dimensions()[2];
  const auto draw = ChooseKernel(lanes).draw;
  return ForEachTask<Scratch>(count, 1, threads, [&](int64_t index, Scratch& scratch) {
    View view = views.At(index);
    for (int64_t area = 0; area < areas; ++area) {
      view.area = reinterpret_cast<const Rectangle*>(rectangles.typed_data())[index * areas + area];
      if (view.area.left < view.area.right) draw(views.table, view, scratch);
    }
  });
}

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    VwjaxDraw, WithViews(Draw),
    BindViews().Arg<S32>().RemainingArgs().Attr<int32_t>("threads").Attr<int32_t>("lanes"));
#pragma GCC visibility pop

}  // namespace vwjax
