// The rasteriser, written once for vectors of LANES floats. kernels.cc includes this file for
// each instruction set, so it and its parts have no include guards and no standard headers.
constexpr int32_t kLanes = LANES;

#include "vectors.h"
// Points build on the vectors,
#include "points.h"
// and the stages on both.
#include "cover.h"
#include "fill.h"
#include "set_up.h"

void Draw(const MeshTable& table, const View& view, Scratch& scratch) {
  scratch.bands.resize((view.height + kBandRows - 1) / kBandRows);
  for (auto& triangles : scratch.bands) triangles.clear();
  for (bool shadow : {true, false}) {  // shadows first, while the buffers hold only the ground
    for (int32_t slot = 0; slot < view.instances; ++slot) {
      SetUpInstance(table, view, slot, shadow, scratch);
    }
  }
  for (int index = view.area.top / kBandRows; index * kBandRows < view.area.bottom; ++index) {
    const Band band = MakeBand(view, index, scratch);
    DrawBackdrop(view, band);
    for (const Triangle& triangle : scratch.bands[index]) {
      switch (triangle.paint) {
        case Paint::kShadow:
          Fill<Paint::kShadow>(table, view, band, triangle);
          break;
        case Paint::kFlat:
          Fill<Paint::kFlat>(table, view, band, triangle);
          break;
        case Paint::kBlended:
          Fill<Paint::kBlended>(table, view, band, triangle);
          break;
      }
    }
    WriteBand(view, band);
  }
}
