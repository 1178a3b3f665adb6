// The XLA custom call that finds the pixels that may differ between two scenes.
#include <algorithm>
#include <cstring>

#include "parallel.h"
#include "view.h"

namespace vwjax {
namespace {

namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;
using S32 = ffi::Buffer<ffi::S32>;

constexpr int64_t kWorldsPerTask = 32;

struct Instances {
  const Part* parts;
  const Affine* model;
  const float* tint;

  Instances(S32 parts, F32 model, F32 tint)
      : parts(reinterpret_cast<const Part*>(parts.typed_data())),
        model(reinterpret_cast<const Affine*>(model.typed_data())),
        tint(tint.typed_data()) {}

  bool Same(const Instances& other, int64_t slot) const {
    if (parts[slot].count == 0 && other.parts[slot].count == 0) return true;
    return !std::memcmp(parts + slot, other.parts + slot, sizeof(Part)) &&
           !std::memcmp(model + slot, other.model + slot, sizeof(Affine)) &&
           !std::memcmp(tint + 3 * slot, other.tint + 3 * slot, 3 * sizeof(float));
  }
};

int64_t Area(const Rectangle& r) {
  return int64_t{std::max(r.right - r.left, 0)} * std::max(r.bottom - r.top, 0);
}

Rectangle Union(const Rectangle& a, const Rectangle& b) {
  if (Area(a) == 0 || Area(b) == 0) return Area(a) ? a : Area(b) ? b : Rectangle{};
  return {std::min(a.left, b.left), std::max(a.right, b.right), std::min(a.top, b.top),
          std::max(a.bottom, b.bottom)};
}

ffi::Error FindChanges(F32 corners, S32 old_parts, F32 old_model, F32 old_tint, S32 parts,
                       F32 model, F32 tint, F32 camera, F32 focal, float near, int32_t width,
                       int32_t height, int32_t threads, int32_t lanes, ffi::Result<S32> result) {
  const Instances scenes[2] = {{old_parts, old_model, old_tint}, {parts, model, tint}};
  const int64_t worlds = parts.dimensions()[0], instances = parts.dimensions()[1];
  const int64_t views = camera.dimensions()[1];
  const auto* cameras = reinterpret_cast<const Affine(*)[2]>(camera.typed_data());
  auto* rectangles = reinterpret_cast<Rectangle(*)[2]>(result->typed_data());
  std::memset(result->typed_data(), 0, result->size_bytes());
  MeshTable table{};
  table.corners = corners.typed_data(), table.triangles = corners.dimensions()[2];
  const auto cover = ChooseKernel(lanes).cover;

  return ForEachTask<Screen>(worlds, kWorldsPerTask, threads, [&](int64_t world, Screen& screen) {
    screen = {focal.typed_data()[world], near, width, height};
    for (int64_t slot = world * instances; slot < (world + 1) * instances; ++slot) {
      if (scenes[0].Same(scenes[1], slot)) continue;
      for (int64_t view = world * views; view < (world + 1) * views; ++view) {
        for (int when = 0; when < 2; ++when) {
          const Part part = scenes[when].parts[slot];
          Rectangle& changed = rectangles[view][when];
          for (int shadow = 0; part.count > 0 && shadow <= part.Casts(); ++shadow) {
            const Affine to_camera = cameras[view][shadow].After(scenes[when].model[slot]);
            changed = Union(changed, cover(table, part, to_camera, screen));
          }
        }
      }
    }
    for (int64_t view = world * views; view < (world + 1) * views; ++view) {
      auto& [was, is] = rectangles[view];
      const Rectangle both = Union(was, is);
      if (Area(both) <= Area(was) + Area(is)) was = both, is = {};
    }
  });
}

}  // namespace

#pragma GCC visibility push(default)
// clang-format off
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    VwjaxFindChanges, FindChanges,
    ffi::Ffi::Bind()
        .Arg<F32>()
        .Arg<S32>().Arg<F32>().Arg<F32>().Arg<S32>().Arg<F32>().Arg<F32>().Arg<F32>().Arg<F32>()
        .Attr<float>("near").Attr<int32_t>("width").Attr<int32_t>("height")
        .Attr<int32_t>("threads").Attr<int32_t>("lanes")
        .Ret<S32>());
// clang-format on
#pragma GCC visibility pop

}  // namespace vwjax
