// The arguments and results that the rasterisers' XLA custom calls have in common. Shapes are those
// of scene.py.
#pragma once

#include "view.h"
#include "xla/ffi/api/ffi.h"

namespace vwjax {

namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;
using S32 = ffi::Buffer<ffi::S32>;

// clang-format off
inline auto BindViews() {
  return ffi::Ffi::Bind()
      .Arg<F32>().Arg<S32>().Arg<F32>().Arg<S32>().Arg<S32>().Arg<S32>()  // the mesh table
      .Arg<S32>().Arg<F32>().Arg<F32>().Arg<S32>()                        // instances
      .Arg<F32>().Arg<F32>().Arg<F32>().Arg<F32>().Arg<F32>()             // views
      .Attr<float>("near").Attr<int32_t>("sky").Attr<int32_t>("ground").Attr<int32_t>("shadow")
      .Ret<ffi::Buffer<ffi::U8>>().Ret<F32>().Ret<S32>();
}
// clang-format on

// Makes a handler of `draw(views, ...)`. Its other arguments are those bound after BindViews.
template <typename... Own>
auto WithViews(ffi::Error (*draw)(const Views&, Own...)) {
  return [draw](F32 corners, S32 colours, F32 uv, S32 texture, S32 textures, S32 texels, S32 parts,
                F32 model, F32 tint, S32 instance_id, F32 camera, F32 lights, F32 ground, F32 focal,
                F32 ambient, float near, int32_t sky_colour, int32_t ground_colour,
                int32_t shadow_colour, ffi::ResultBuffer<ffi::U8> images, ffi::Result<F32> depth,
                ffi::Result<S32> instance, Own... own) {
    const auto shape = images->dimensions();
    const int height = shape[2], width = shape[3];
    const bool layers = depth->element_count() > 0;
    const MeshTable table{corners.typed_data(),   colours.typed_data(),  uv.typed_data(),
                          texture.typed_data(),   textures.typed_data(), texels.typed_data(),
                          texture.dimensions()[0]};
    const View first{reinterpret_cast<const Part*>(parts.typed_data()),
                     reinterpret_cast<const Affine*>(model.typed_data()),
                     tint.typed_data(),
                     instance_id.typed_data(),
                     parts.dimensions()[1],
                     reinterpret_cast<const Affine*>(camera.typed_data()),
                     lights.typed_data(),
                     reinterpret_cast<const Plane*>(ground.typed_data()),
                     /*focal=*/0,
                     near,
                     /*ambient=*/0,
                     sky_colour,
                     ground_colour,
                     shadow_colour,
                     width,
                     height,
                     Rectangle{0, width, 0, height},
                     images->typed_data(),
                     layers ? depth->typed_data() : nullptr,
                     layers ? instance->typed_data() : nullptr};
    return draw({table, first, focal.typed_data(), ambient.typed_data(), shape[0], shape[1]},
                own...);
  };
}

}  // namespace vwjax
