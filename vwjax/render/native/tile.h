// The CUDA rasteriser's kernel. One block of threads draws one tile of one view in shared memory.
//
// A warp takes an object, and each of its threads a triangle. Most triangles cover a few pixels, so
// their own thread fills them. Larger ones wait in a queue for a whole warp. A pixel is claimed by
// an atomic maximum, so the picture does not depend on the threads' order, and is shaded once.
#pragma once

#include <cstring>

#include "tile_triangle.h"

namespace vwjax::tiles {

constexpr int kWidth = 64, kHeight = 72, kWarp = 32, kWarps = 8, kThreads = kWarp * kWarps;
constexpr int kQueue = 1024, kSmallPixels = 32;

// The high half is the bits of a pixel's nearness, which order as the number does. The low half is
// what it shows: 0 for the backdrop, or kFirstTriangle plus twice a triangle's number in the world.
// Its lowest bit says that a shadow falls on the ground there, and every later claim repeats that.
using Claim = unsigned long long;
constexpr uint32_t kShadow = 1, kFirstTriangle = 2;

struct Shared {
  Claim pixels[kWidth * kHeight];
  struct {
    int32_t slot, triangle;
  } queue[kQueue];
  int queued[2];  // of objects, and of shadows
};
static_assert(sizeof(Shared) <= 48 * 1024, "every CUDA card gives a block this much");

// Runs `work(thread)` on all of a block's threads, and waits for them. The host takes them in turn.
template <typename Work>
ANYWHERE void Together(const Work& work) {
#ifdef __CUDA_ARCH__
  work(int(threadIdx.x));
  __syncthreads();
#else
  for (int thread = 0; thread < kThreads; ++thread) work(thread);
#endif
}

ANYWHERE inline void Raise(Claim& pixel, Claim claim) {
#ifdef __CUDA_ARCH__
  if (pixel < claim) atomicMax(&pixel, claim);
#else
  if (pixel < claim) pixel = claim;
#endif
}

ANYWHERE inline int TakeNext(int& counter) {
#ifdef __CUDA_ARCH__
  return atomicAdd(&counter, 1);
#else
  return counter++;
#endif
}

ANYWHERE inline Claim ClaimOf(float nearness, uint32_t shown) {
  uint32_t bits;
  memcpy(&bits, &nearness, sizeof bits);
  return Claim{bits} << 32 | shown;
}

ANYWHERE inline float NearnessOf(Claim claim) {
  const uint32_t bits = claim >> 32;
  float nearness;
  memcpy(&nearness, &bits, sizeof bits);
  return nearness;
}

ANYWHERE inline int Area(const Rectangle& r) {
  return r.left < r.right && r.top < r.bottom ? (r.right - r.left) * (r.bottom - r.top) : 0;
}

struct Tile {
  const MeshTable& table;
  const View& view;       // its area is the tile
  const int32_t* starts;  // [instances] the number in the world of each one's first triangle
  Shared& shared;

  ANYWHERE void Draw() const {
    Together([&](int thread) { Clear(thread); });
    for (int shadow = 1; shadow >= 0; --shadow) {  // shadows first, while there is only ground
      Together([&](int thread) { FillSmall(thread, shadow); });
      Together([&](int thread) { FillQueued(thread, shadow); });
    }
    Together([&](int thread) { Write(thread); });
  }

  // Calls visit(x, y, u, v, claim) for the pixels `first`, `first + step` and so on of `area`.
  template <typename Visit>
  ANYWHERE void ForPixels(const Rectangle& area, int first, int step, const Visit& visit) const {
    const int width = area.right - area.left, down = step / width, across = step % width;
    for (int x = area.left + first % width, y = area.top + first / width; y < area.bottom;) {
      visit(x, y, x - (view.width - 1) * 0.5f, y - (view.height - 1) * 0.5f,
            shared.pixels[(y - view.area.top) * kWidth + (x - view.area.left)]);
      x += across, y += down;
      if (x >= area.right) x -= width, ++y;
    }
  }

  ANYWHERE void Clear(int thread) const {
    if (thread < 2) shared.queued[thread] = 0;
    ForPixels(view.area, thread, kThreads, [&](int, int, float u, float v, Claim& pixel) {
      const float nearness = At(view.ground[0], u, v);
      bool hit = nearness > 0 && nearness <= 1 / view.near;
      for (int k = 1; k < 5; ++k) hit &= At(view.ground[k], u, v) >= 0;
      pixel = hit ? ClaimOf(nearness, 0) : 0;
    });
  }

  ANYWHERE void Fill(const Instance& instance, int32_t triangle, const Face& face,
                     const Rectangle& bounds, int first, int step) const {
    const float focal = view.focal, limit = 1 / view.near;
    const Plane edges[3] = {face.Edge(0, focal), face.Edge(1, focal), face.Edge(2, focal)};
    const Plane nearness = face.Nearness(focal);
    const uint32_t shown = kFirstTriangle + 2 * uint32_t(starts[instance.slot] + triangle);
    ForPixels(bounds, first, step, [&](int, int, float u, float v, Claim& pixel) {
      if (!(At(edges[0], u, v) >= 0 && At(edges[1], u, v) >= 0 && At(edges[2], u, v) >= 0)) return;
      if (instance.shadow) {
        if (pixel) Raise(pixel, pixel | kShadow);
      } else if (const float here = At(nearness, u, v); here > 0 && here <= limit) {
        Raise(pixel, ClaimOf(here, shown | (pixel & kShadow)));
      }
    });
  }

  ANYWHERE void FillSmall(int thread, bool shadow) const {
    for (int32_t slot = thread / kWarp; slot < view.instances; slot += kWarps) {
      Instance instance;
      if (!Place(view, slot, shadow, instance)) continue;
      const Part part = view.parts[slot];
      for (int32_t triangle = thread % kWarp; triangle < part.count; triangle += kWarp) {
        const Face face(table, instance.to_camera, part.first + triangle);
        const Rectangle bounds = face.Bounds(view, instance.front);
        const int area = Area(bounds);
        const int place = area > kSmallPixels ? TakeNext(shared.queued[shadow]) : kQueue;
        if (place < kQueue) {
          shared.queue[place] = {slot, triangle};
        } else if (area) {  // also a large one that found the queue full
          Fill(instance, triangle, face, bounds, 0, 1);
        }
      }
    }
  }

  ANYWHERE void FillQueued(int thread, bool shadow) const {
    for (int at = thread / kWarp; at < shared.queued[shadow] && at < kQueue; at += kWarps) {
      const int32_t slot = shared.queue[at].slot, triangle = shared.queue[at].triangle;
      Instance instance;
      if (!Place(view, slot, shadow, instance)) continue;
      const Face face(table, instance.to_camera, view.parts[slot].first + triangle);
      const Rectangle bounds = face.Bounds(view, instance.front);
      if (Area(bounds)) Fill(instance, triangle, face, bounds, thread % kWarp, kWarp);
    }
  }

  // The last slot that starts at or before a triangle's number. Any others that do are empty.
  ANYWHERE int32_t SlotOf(int32_t number) const {
    int32_t low = 0;
    for (int32_t high = view.instances; high - low > 1;) {
      const int32_t middle = (low + high) / 2;
      if (starts[middle] <= number) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  ANYWHERE void Write(int thread) const {
    ForPixels(view.area, thread, kThreads, [&](int x, int y, float u, float v, Claim& pixel) {
      const uint32_t shown = uint32_t(pixel);
      int32_t colour = shown ? view.shadow_colour : pixel ? view.ground_colour : view.sky_colour;
      int32_t id = pixel ? kGroundId : kSkyId;
      if (shown >= kFirstTriangle) {
        const int32_t number = (shown - kFirstTriangle) / 2, slot = SlotOf(number);
        colour = Shade(table, view, slot, view.parts[slot].first + number - starts[slot], u, v);
        if (shown & kShadow && view.parts[slot].Receives()) colour = IN_SHADOW(colour);
        id = view.instance_id[slot];
      }
      const int at = y * view.width + x;
      for (int c = 0; c < 3; ++c) view.image[3 * at + c] = colour >> (8 * c);
      if (view.depth) view.depth[at] = 1 / NearnessOf(pixel), view.instance[at] = id;
    });
  }
};

ANYWHERE inline int Columns(const View& view) { return (view.width + kWidth - 1) / kWidth; }
ANYWHERE inline int Rows(const View& view) { return (view.height + kHeight - 1) / kHeight; }

// Draws the batch's tile `block`. Tiles are numbered by view, then by row, then by column.
ANYWHERE inline void DrawBlock(const Views& views, const int32_t* starts, int64_t block,
                               Shared& shared) {
  const int columns = Columns(views.first), tiles = columns * Rows(views.first);
  const int64_t index = block / tiles;
  const int tile = block % tiles, left = tile % columns * kWidth, top = tile / columns * kHeight;
  View view = views.At(index);
  view.area = {left, left + kWidth < view.width ? left + kWidth : view.width,  //
               top, top + kHeight < view.height ? top + kHeight : view.height};
  Tile{views.table, view, starts + index / views.per_world * view.instances, shared}.Draw();
}

}  // namespace vwjax::tiles
