// What one view is drawn from, and the working memory of the thread that draws it.
// scene.py describes the geometry and the arrays; xla.py and shading.py draw the same in JAX.
#pragma once

#include <cstdint>
#include <vector>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

namespace vwjax {

// A band's buffers stay in the L2 cache while its triangles are filled.
constexpr int kBandRows = 32;
constexpr int32_t kGroundId = 0, kSkyId = -1;

struct MeshTable {
  const float* corners;     // [3 corners, 3, triangles]
  const int32_t* colours;   // [3 corners, triangles] 0xBBGGRR
  const float* uv;          // [3 corners, 2, triangles]
  const int32_t* texture;   // [triangles], negative for none
  const int32_t* textures;  // [textures, 3] first texel, width and height
  const int32_t* texels;
  int64_t triangles;
};

struct Part {
  int32_t first, count, closed, shadow;

  ANYWHERE bool Casts() const { return shadow == 1; }
  ANYWHERE bool Receives() const { return shadow == 2; }
};

// Takes a quarter from each channel of one packed colour, or of a vector of them.
#define IN_SHADOW(colour) ((colour) - ((colour) >> 2 & 0x3F3F3F))

struct Affine {
  float rows[3][4];

  // This map, applied after `inner`.
  ANYWHERE Affine After(const Affine& inner) const {
    Affine result;
    for (int row = 0; row < 3; ++row) {
      const float* r = rows[row];
      for (int k = 0; k < 4; ++k) {
        result.rows[row][k] =
            r[0] * inner.rows[0][k] + r[1] * inner.rows[1][k] + r[2] * inner.rows[2][k];
      }
      result.rows[row][3] += r[3];
    }
    return result;
  }
};

// a u + b v + c, where (u, v) is a pixel's place from the image's centre.
struct Plane {
  float a, b, c;
};

struct Rectangle {
  int32_t left, right, top, bottom;  // half open
};

struct View {
  const Part* parts;           // [instances]
  const Affine* model;         // [instances]
  const float* tint;           // [instances, 3]
  const int32_t* instance_id;  // [instances]
  int64_t instances;
  const Affine* camera;  // [2] for objects and for their shadows
  const float* lights;   // [2, 3] sky and sun
  const Plane* ground;   // [5] its nearness and edges
  float focal, near, ambient;
  int32_t sky_colour, ground_colour, shadow_colour;
  int width, height;
  Rectangle area;     // the pixels to draw; the others are left as they are
  uint8_t* image;     // [height, width, 3]
  float* depth;       // [height, width], or null together with
  int32_t* instance;  // [height, width]
};

// Every view of a batch. `first` is the first world's first view, and the others follow it.
struct Views {
  MeshTable table;
  View first;
  const float *focal, *ambient;  // [worlds]
  int64_t worlds, per_world;

  ANYWHERE View At(int64_t index) const {
    const int64_t world = index / per_world, slot = world * first.instances;
    const int64_t pixel = index * first.height * first.width;
    View view = first;
    view.parts += slot, view.model += slot, view.tint += slot * 3, view.instance_id += slot;
    view.camera += index * 2, view.lights += index * 6, view.ground += index * 5;
    view.focal = focal[world], view.ambient = ambient[world];
    view.image += pixel * 3;
    if (view.depth) view.depth += pixel, view.instance += pixel;
    return view;
  }
};

enum class Paint : int32_t { kShadow, kFlat, kBlended };

struct Triangle {
  Plane edges[3];                    // none is negative inside
  Plane nearness;                    // 1 / depth
  int16_t left, right, top, bottom;  // inclusive
  Paint paint;
  int32_t colour;  // if flat
  int32_t index;   // in the mesh table
  int32_t slot;
  float light;
};

struct Scratch {
  std::vector<std::vector<Triangle>> bands;  // the triangles that touch each band, in order
  std::vector<int32_t> memory;               // a band's three buffers
};

struct Screen {
  float focal, near;
  int width, height;
};

struct Kernel {
  void (*draw)(const MeshTable&, const View&, Scratch&);
  Rectangle (*cover)(const MeshTable&, const Part&, const Affine& to_camera, const Screen&);
};

// The widest kernel that this processor runs, of at most `max_lanes` lanes.
Kernel ChooseKernel(int max_lanes);

}  // namespace vwjax
