// The XLA custom call that draws rectangles of a batch's views. Shapes are those of scene.py.
#include "parallel.h"
#include "view.h"

namespace vwjax {
namespace {

namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;
using S32 = ffi::Buffer<ffi::S32>;

ffi::Error Draw(F32 corners, S32 colours, F32 uv, S32 texture, S32 textures, S32 texels, S32 parts,
                F32 model, F32 tint, S32 instance_id, F32 camera, F32 lights, F32 ground, F32 focal,
                F32 ambient, S32 rectangles, ffi::RemainingArgs /* frames that alias images */,
                float near, int32_t sky_colour, int32_t ground_colour, int32_t shadow_colour,
                int32_t threads, int32_t lanes, ffi::ResultBuffer<ffi::U8> images,
                ffi::Result<F32> depth, ffi::Result<S32> instance) {
  const auto shape = images->dimensions();
  const int64_t views = shape[1], instances = parts.dimensions()[1];
  const int64_t areas = rectangles.dimensions()[2];
  const int height = shape[2], width = shape[3];
  const bool layers = depth->element_count() > 0;
  const MeshTable table{corners.typed_data(),   colours.typed_data(),  uv.typed_data(),
                        texture.typed_data(),   textures.typed_data(), texels.typed_data(),
                        texture.dimensions()[0]};
  const auto draw = ChooseKernel(lanes).draw;

  return ForEachTask<Scratch>(shape[0] * views, 1, threads, [&](int64_t index, Scratch& scratch) {
    const int64_t world = index / views, slot = world * instances, pixel = index * height * width;
    View view{reinterpret_cast<const Part*>(parts.typed_data()) + slot,
              reinterpret_cast<const Affine*>(model.typed_data()) + slot,
              tint.typed_data() + slot * 3,
              instance_id.typed_data() + slot,
              instances,
              reinterpret_cast<const Affine*>(camera.typed_data()) + index * 2,
              lights.typed_data() + index * 6,
              reinterpret_cast<const Plane*>(ground.typed_data()) + index * 5,
              focal.typed_data()[world],
              near,
              ambient.typed_data()[world],
              sky_colour,
              ground_colour,
              shadow_colour,
              width,
              height,
              Rectangle{},
              images->typed_data() + pixel * 3,
              layers ? depth->typed_data() + pixel : nullptr,
              layers ? instance->typed_data() + pixel : nullptr};
    for (int64_t area = 0; area < areas; ++area) {
      view.area = reinterpret_cast<const Rectangle*>(rectangles.typed_data())[index * areas + area];
      if (view.area.left < view.area.right) draw(table, view, scratch);
    }
  });
}

}  // namespace

#pragma GCC visibility push(default)
// clang-format off
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    VwjaxDraw, Draw,
    ffi::Ffi::Bind()
        .Arg<F32>().Arg<S32>().Arg<F32>().Arg<S32>().Arg<S32>().Arg<S32>()  // the mesh table
        .Arg<S32>().Arg<F32>().Arg<F32>().Arg<S32>()                        // instances
        .Arg<F32>().Arg<F32>().Arg<F32>().Arg<F32>().Arg<F32>()             // views
        .Arg<S32>().RemainingArgs()
        .Attr<float>("near").Attr<int32_t>("sky").Attr<int32_t>("ground").Attr<int32_t>("shadow")
        .Attr<int32_t>("threads").Attr<int32_t>("lanes")
        .Ret<ffi::Buffer<ffi::U8>>().Ret<F32>().Ret<S32>());
// clang-format on
#pragma GCC visibility pop

}  // namespace vwjax
