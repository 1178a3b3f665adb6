// One triangle, as one thread of the CUDA rasteriser sets it up and shades it. The arithmetic is
// that of triangles.py and shading.py.
#pragma once

#include "instance.h"

namespace vwjax::tiles {

struct Point {
  float x, y, z;
};

ANYWHERE inline Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
ANYWHERE inline Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
ANYWHERE inline float Dot(Point a, const float* b) { return a.x * b[0] + a.y * b[1] + a.z * b[2]; }
ANYWHERE inline float Dot(Point a, Point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
ANYWHERE inline Point Cross(Point a, Point b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
ANYWHERE inline float At(Plane p, float u, float v) { return p.a * u + (p.b * v + p.c); }
// A NaN becomes `low`.
ANYWHERE inline float Clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }

struct Face {
  Point corners[3], normal;  // in camera space
  float offset, side;        // the normal times a corner, and its sign

  ANYWHERE Face(const MeshTable& table, const Affine& to_camera, int32_t index) {
    const auto& m = to_camera.rows;
    for (int k = 0; k < 3; ++k) {
      const float* at = table.corners + 3 * k * table.triangles + index;
      const Point p{at[0], at[table.triangles], at[2 * table.triangles]};
      corners[k] = {Dot(p, m[0]) + m[0][3], Dot(p, m[1]) + m[1][3], Dot(p, m[2]) + m[2][3]};
    }
    normal = Cross(corners[1] - corners[0], corners[2] - corners[0]);
    offset = Dot(normal, corners[0]);
    side = offset > 0 ? 1 : -1;
  }

  ANYWHERE Plane Edge(int k, float focal) const {
    // cross(a + b, b - a) is exactly opposite for the two triangles of an edge: no cracks.
    const Point a = corners[k], b = corners[(k + 1) % 3], edge = Cross(a + b, b - a);
    return {edge.x * side, edge.y * side, edge.z * side * focal};
  }

  ANYWHERE Plane Nearness(float focal) const {
    const float slope = 1 / (offset * focal);
    return {normal.x * slope, normal.y * slope, normal.z * slope * focal};
  }

  // The pixels of the view's area that it may cover. It is empty for a face that is culled.
  ANYWHERE Rectangle Bounds(const View& view, float front) const {
    const float nearest = fminf(fminf(corners[0].z, corners[1].z), corners[2].z);
    const float farthest = fmaxf(fmaxf(corners[0].z, corners[1].z), corners[2].z);
    if (!(offset * (front != 0 ? front : side) > 0 && farthest >= view.near)) return {};
    if (nearest < view.near) return view.area;
    float left = INFINITY, right = -INFINITY, top = INFINITY, bottom = -INFINITY;
    for (int k = 0; k < 3; ++k) {
      const float scale = view.focal / corners[k].z;
      const float column = corners[k].x * scale + (view.width - 1) * 0.5f;
      const float row = corners[k].y * scale + (view.height - 1) * 0.5f;
      left = fminf(left, column), right = fmaxf(right, column);
      top = fminf(top, row), bottom = fmaxf(bottom, row);
    }
    const Rectangle area = view.area;
    return {int32_t(Clamp(ceilf(left), area.left, area.right)),
            int32_t(Clamp(floorf(right) + 1, area.left, area.right)),
            int32_t(Clamp(ceilf(top), area.top, area.bottom)),
            int32_t(Clamp(floorf(bottom) + 1, area.top, area.bottom))};
  }
};

// The colour, as 0xBBGGRR, of the mesh table's triangle `index` at the pixel (u, v).
ANYWHERE inline int32_t Shade(const MeshTable& table, const View& view, int32_t slot, int32_t index,
                              float u, float v) {
  const Face face(table, view.camera[0].After(view.model[slot]), index);
  float edges[3];  // each weighs the corner opposite it, already corrected for perspective
  for (int k = 0; k < 3; ++k) edges[k] = fmaxf(At(face.Edge(k, view.focal), u, v), 1e-30f);
  const float share = 1 / (edges[0] + edges[1] + edges[2]);
  const auto mix = [&](float a, float b, float c) {
    return a + (b - a) * (edges[2] * share) + (c - a) * (edges[0] * share);
  };

  int32_t texel = 0xFFFFFF;
  if (const int32_t texture = table.texture[index]; texture >= 0) {
    const int32_t* image = table.textures + 3 * texture;
    int32_t at[2];
    for (int axis = 0; axis < 2; ++axis) {
      const float* uv = table.uv + axis * table.triangles + index;
      const float along = mix(uv[0], uv[2 * table.triangles], uv[4 * table.triangles]);
      at[axis] = Clamp((along - floorf(along)) * image[1 + axis], 0, image[1 + axis] - 1);
    }
    texel = table.texels[image[0] + at[1] * image[1] + at[0]];
  }

  const float to_eye = -face.side / sqrtf(Dot(face.normal, face.normal));
  const float light = view.ambient + Dot(face.normal, view.lights) * to_eye +
                      fmaxf(Dot(face.normal, view.lights + 3) * to_eye, 0);
  const int32_t* colours = table.colours + index;
  int32_t colour = 0;
  for (int c = 0; c < 3; ++c) {
    const auto of = [c](int32_t packed) { return float(packed >> (8 * c) & 255); };
    const float albedo =
        mix(of(colours[0]), of(colours[table.triangles]), of(colours[2 * table.triangles]));
    const float lit = albedo * of(texel) * (light * view.tint[3 * slot + c] * (1.0f / 255));
    colour |= int32_t(Clamp(lit, 0, 255) + 0.5f) << (8 * c);
  }
  return colour;
}

}  // namespace vwjax::tiles
