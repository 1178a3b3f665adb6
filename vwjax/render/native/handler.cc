// The XLA custom call: shares a batch's views among threads. Shapes are those of scene.py.
#include <algorithm>
#include <atomic>
#include <future>

#include "view.h"
#include "xla/ffi/api/ffi.h"

namespace vwjax {
namespace {

namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;
using S32 = ffi::Buffer<ffi::S32>;

ffi::Error Rasterise(F32 corners, F32 colours, S32 ranges, S32 mesh, F32 model, F32 tint,
                     F32 camera, F32 focal, F32 lights, float near, float ambient, int32_t sky,
                     int32_t threads, int32_t max_lanes, ffi::ResultBuffer<ffi::U8> images) {
  const auto shape = images->dimensions();
  const int64_t views = shape[1], total = shape[0] * views, instances = mesh.dimensions()[1];
  const int height = shape[2], width = shape[3];
  const MeshTable table{corners.typed_data(), colours.typed_data(), ranges.typed_data(),
                        colours.dimensions()[1], ranges.dimensions()[0]};
  const DrawView draw = ChooseKernel(max_lanes);

  std::atomic<int64_t> next{0};
  const auto work = [&] {
    Scratch scratch;
    for (int64_t index = next++; index < total; index = next++) {
      const int64_t world = index / views;
      const View view{mesh.typed_data() + world * instances,
                      model.typed_data() + world * instances * 12,
                      tint.typed_data() + world * instances * 3,
                      instances,
                      camera.typed_data() + index * 12,
                      lights.typed_data() + index * 6,
                      focal.typed_data()[world], near, ambient, sky, width, height,
                      images->typed_data() + index * height * width * 3};
      draw(table, view, scratch);
    }
  };
  try {
    std::vector<std::future<void>> helpers;
    for (int64_t thread = 1; thread < std::min<int64_t>(threads, total); ++thread) {
      helpers.push_back(std::async(std::launch::async, work));
    }
    work();
    for (auto& helper : helpers) helper.get();
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
  return ffi::Error::Success();
}

}  // namespace
}  // namespace vwjax

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(VwjaxRasterise, vwjax::Rasterise,
                              xla::ffi::Ffi::Bind()
                                  .Arg<vwjax::F32>()  // corners
                                  .Arg<vwjax::F32>()  // colours
                                  .Arg<vwjax::S32>()  // ranges
                                  .Arg<vwjax::S32>()  // mesh
                                  .Arg<vwjax::F32>()  // model
                                  .Arg<vwjax::F32>()  // tint
                                  .Arg<vwjax::F32>()  // camera
                                  .Arg<vwjax::F32>()  // focal
                                  .Arg<vwjax::F32>()  // lights
                                  .Attr<float>("near")
                                  .Attr<float>("ambient")
                                  .Attr<int32_t>("sky")
                                  .Attr<int32_t>("threads")
                                  .Attr<int32_t>("max_lanes")
                                  .Ret<xla::ffi::Buffer<xla::ffi::U8>>());
#pragma GCC visibility pop
