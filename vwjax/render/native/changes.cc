// The XLA custom call that finds the pixels that may differ between two scenes.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "view.h"
#include "xla/ffi/api/ffi.h"

namespace vwjax {
namespace {

namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;
using S32 = ffi::Buffer<ffi::S32>;

struct Screen {
  float focal, near;
  int width, height;
};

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

// The pixels that a mesh's unit box may cover.
Rectangle Cover(const Affine& to_camera, const Screen& screen) {
  const int size[2] = {screen.width, screen.height};
  float low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
  for (int corner = 0; corner < 8; ++corner) {
    const float x = (corner & 1) - 0.5f, y = (corner >> 1 & 1) - 0.5f, z = corner >> 2;
    float at[3];
    for (int axis = 0; axis < 3; ++axis) {
      const float* row = to_camera.rows[axis];
      at[axis] = row[0] * x + row[1] * y + row[2] * z + row[3];
    }
    for (int axis = 0; axis < 2; ++axis) {
      const float pixel = at[axis] / at[2] * screen.focal + size[axis] * 0.5f;
      if (!(at[2] > screen.near) || !std::isfinite(pixel)) return {0, size[0], 0, size[1]};
      low[axis] = std::min(low[axis], pixel), high[axis] = std::max(high[axis], pixel);
    }
  }
  const auto clamp = [&](float pixel, int axis) {
    return int32_t(std::clamp<float>(pixel, 0, size[axis]));
  };
  return {clamp(low[0], 0), clamp(high[0] + 1, 0), clamp(low[1], 1), clamp(high[1] + 1, 1)};
}

ffi::Error FindChanges(S32 old_parts, F32 old_model, F32 old_tint, S32 parts, F32 model, F32 tint,
                       F32 camera, F32 focal, float near, int32_t width, int32_t height,
                       ffi::Result<S32> result) {
  const Instances scenes[2] = {{old_parts, old_model, old_tint}, {parts, model, tint}};
  const int64_t worlds = parts.dimensions()[0], instances = parts.dimensions()[1];
  const int64_t views = camera.dimensions()[1];
  const auto* cameras = reinterpret_cast<const Affine(*)[2]>(camera.typed_data());
  auto* rectangles = reinterpret_cast<Rectangle(*)[2]>(result->typed_data());
  std::memset(result->typed_data(), 0, result->size_bytes());

  for (int64_t world = 0; world < worlds; ++world) {
    const Screen screen{focal.typed_data()[world], near, width, height};
    for (int64_t slot = world * instances; slot < (world + 1) * instances; ++slot) {
      if (scenes[0].Same(scenes[1], slot)) continue;
      for (int64_t view = world * views; view < (world + 1) * views; ++view) {
        for (int when = 0; when < 2; ++when) {
          const Part part = scenes[when].parts[slot];
          for (int shadow = 0; part.count > 0 && shadow <= part.casts; ++shadow) {
            const Affine to_camera = cameras[view][shadow].After(scenes[when].model[slot]);
            rectangles[view][when] = Union(rectangles[view][when], Cover(to_camera, screen));
          }
        }
      }
    }
  }
  for (int64_t view = 0; view < worlds * views; ++view) {
    auto& [was, is] = rectangles[view];
    if (const Rectangle both = Union(was, is); Area(both) <= Area(was) + Area(is))
      was = both, is = {};
  }
  return ffi::Error::Success();
}

}  // namespace

#pragma GCC visibility push(default)
// clang-format off
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    VwjaxFindChanges, FindChanges,
    ffi::Ffi::Bind()
        .Arg<S32>().Arg<F32>().Arg<F32>().Arg<S32>().Arg<F32>().Arg<F32>().Arg<F32>().Arg<F32>()
        .Attr<float>("near").Attr<int32_t>("width").Attr<int32_t>("height")
        .Ret<S32>());
// clang-format on
#pragma GCC visibility pop

}  // namespace vwjax
