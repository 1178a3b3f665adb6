// What one view is drawn from, and the working memory of the thread that draws it.
// scene.py describes the geometry, and xla.py is the same algorithm in JAX.
#pragma once

#include <cstdint>
#include <vector>

namespace vwjax {

// A band's two buffers stay in the L2 cache while its triangles are filled.
constexpr int kBandRows = 32;

struct MeshTable {
  const float* corners;   // [3 corners, 3, triangles]
  const float* colours;   // [3, triangles]
  const int32_t* ranges;  // [meshes, 2] first triangle and count
  int64_t triangles;
  int64_t meshes;
};

struct View {
  const int32_t* mesh;  // [instances]
  const float* model;   // [instances, 3, 4]
  const float* tint;    // [instances, 3]
  int64_t instances;
  const float* camera;  // [3, 4]
  const float* lights;  // [2, 3] sky and sun
  float focal, near, ambient;
  int32_t sky;  // 0xBBGGRR
  int width, height;
  uint8_t* image;  // [height, width, 3]
};

// a u + b v + c, where (u, v) is a pixel's place from the image's centre.
struct Plane {
  float a, b, c;
};

struct Triangle {
  Plane edges[3];  // none is negative inside
  Plane nearness;  // 1 / depth
  int32_t colour;
  int16_t left, right, top, bottom;  // inclusive
};

struct Scratch {
  std::vector<Triangle> triangles;
  std::vector<std::vector<uint32_t>> bands;  // the triangles that touch each band, in order
  std::vector<float> nearness;               // [kBandRows, stride]
  std::vector<int32_t> colour;               // [kBandRows, stride]
};

using DrawView = void (*)(const MeshTable&, const View&, Scratch&);

// The widest kernel that this processor runs, of at most `max_lanes` lanes.
DrawView ChooseKernel(int max_lanes);

}  // namespace vwjax
