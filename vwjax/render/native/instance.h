// Places an object, or its shadow, in a view, and culls it as a whole.
#pragma once

#include <cmath>

#include "view.h"

namespace vwjax {

struct Instance {
  Affine to_camera;
  int32_t slot;
  bool shadow;
  float front;  // the sign of `offset` on the faces to keep, or 0 to keep both sides
};

// The least value of an affine function over a mesh's unit box.
ANYWHERE inline float Least(const float (&f)[4]) {
  return f[3] - (std::abs(f[0]) + std::abs(f[1])) / 2 + (0 < f[2] ? 0 : f[2]);
}

// Whether the unit box lies wholly outside the plane through the eye at pixel offset `limit` along
// image axis `axis`. `direction` is 1 if outside is beyond it, and -1 if before.
ANYWHERE inline bool Outside(const Affine& box, int axis, float limit, float direction,
                             float focal) {
  float along[4];
  for (int k = 0; k < 4; ++k) {
    along[k] = direction * (box.rows[axis][k] * focal - box.rows[2][k] * limit);
  }
  return Least(along) > 0;
}

ANYWHERE inline float Determinant(const float (&m)[3][4]) {
  return m[0][0] * (m[1][1] * m[2][2] - m[1][2] * m[2][1]) -
         m[0][1] * (m[1][0] * m[2][2] - m[1][2] * m[2][0]) +
         m[0][2] * (m[1][0] * m[2][1] - m[1][1] * m[2][0]);
}

// Fills in `instance`, and returns whether it may cover a pixel of the view's area.
ANYWHERE inline bool Place(const View& view, int32_t slot, bool shadow, Instance& instance) {
  const Part part = view.parts[slot];
  if (part.count == 0 || (shadow && !part.Casts())) return false;
  instance = {view.camera[shadow].After(view.model[slot]), slot, shadow, 0};
  // Either side of a solid casts all of its shadow. Its back is hidden unless the near plane cuts
  // it.
  if (part.closed && shadow) {
    instance.front = 1;
  } else if (part.closed && Least(instance.to_camera.rows[2]) > view.near) {
    instance.front = Determinant(instance.to_camera.rows) > 0 ? -1 : 1;
  }
  const float middle_x = view.width * 0.5f, middle_y = view.height * 0.5f;
  return !(Outside(instance.to_camera, 0, view.area.left - middle_x, -1, view.focal) ||
           Outside(instance.to_camera, 0, view.area.right - middle_x, 1, view.focal) ||
           Outside(instance.to_camera, 1, view.area.top - middle_y, -1, view.focal) ||
           Outside(instance.to_camera, 1, view.area.bottom - middle_y, 1, view.focal));
}

}  // namespace vwjax
