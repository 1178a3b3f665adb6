// The second stage: draws a band of rows into cached buffers, and writes it to the image.
// A pixel's value depends on its own place alone, so any rectangle can be drawn again exactly.

// A colour's fourth byte says that a shadow falls on the ground there, whatever is drawn over it.
constexpr int32_t kShadowed = 1 << 24;

struct Band {
  int top, bottom;  // rows, half open
  int left;         // the column of a buffer row's first entry, a multiple of kLanes
  int stride;
  float* nearness;
  int32_t* colour;
  int32_t* instance;  // null unless it is wanted

  int At(int x, int y) const { return (y - top) * stride + (x - left); }
};

inline Band MakeBand(const View& view, int index, Scratch& scratch) {
  const int left = view.area.left & -kLanes;
  const int stride = ((view.area.right - left + kLanes - 1) & -kLanes) + kLanes;
  const size_t size = kBandRows * stride;
  if (scratch.memory.size() < 3 * size + kLanes) scratch.memory.resize(3 * size + kLanes);
  int32_t* memory = scratch.memory.data();
  memory += -(reinterpret_cast<uintptr_t>(memory) / 4) & (kLanes - 1);  // align to a vector
  return {std::max(index * kBandRows, view.area.top),
          std::min((index + 1) * kBandRows, view.area.bottom),
          left,
          stride,
          reinterpret_cast<float*>(memory),
          memory + size,
          view.instance ? memory + 2 * size : nullptr};
}

inline void DrawBackdrop(const View& view, const Band band) {
  const Floats lanes = LaneNumbers() - (view.width - 1) * 0.5f;
  const Ints ground = Ints{} + view.ground_colour, sky = Ints{} + view.sky_colour;
  const float limit = 1 / view.near;
  const int right = view.area.right;
  for (int y = band.top; y < band.bottom; ++y) {
    float slope[5], row[5];
    for (int k = 0; k < 5; ++k) {
      slope[k] = view.ground[k].a;
      row[k] = view.ground[k].b * (y - (view.height - 1) * 0.5f) + view.ground[k].c;
    }
    Floats u = lanes + float(band.left);
    for (int x = band.left; x < right; x += kLanes, u += float(kLanes)) {
      const Floats nearness = slope[0] * u + row[0];
      const Floats inside = Min(Min(slope[1] * u + row[1], slope[2] * u + row[2]),
                                Min(slope[3] * u + row[3], slope[4] * u + row[4]));
      const Ints hit = (inside >= 0) & (nearness > 0) & (nearness <= limit);
      Store(band.nearness + band.At(x, y), hit ? nearness : Floats{});
      Store(band.colour + band.At(x, y), hit ? ground : sky);
      if (band.instance)
        Store(band.instance + band.At(x, y), hit ? Ints{} + kGroundId : Ints{} + kSkyId);
    }
  }
}

inline Floats Mix(float a, float b, float c, Floats second, Floats third) {
  return a + (b - a) * second + (c - a) * third;
}

// Vertex colours times the nearest texel of a repeating texture. An edge's value weighs the
// corner opposite it, already corrected for perspective.
inline Ints Blend(const MeshTable& table, const View& view, const Triangle& triangle,
                  const Floats (&edges)[3]) {
  const Floats share = 1 / (edges[0] + edges[1] + edges[2]);
  const Floats second = edges[2] * share, third = edges[0] * share;

  Ints texel = Ints{} + 0xFFFFFF;
  if (const int32_t texture = table.texture[triangle.index]; texture >= 0) {
    const int32_t* image = table.textures + 3 * texture;
    Ints at[2];
    for (int axis = 0; axis < 2; ++axis) {
      const float* uv = table.uv + axis * table.triangles + triangle.index;
      const Floats along = Clamp(
          Mix(uv[0], uv[2 * table.triangles], uv[4 * table.triangles], second, third), -1e6f, 1e6f);
      const float size = image[1 + axis];
      at[axis] = Truncate(Min((along - ToFloats(Floor(along))) * size, Splat(size - 1)));
    }
    texel = Gather(table.texels + image[0], at[1] * image[1] + at[0]);
  }
  Ints colour{};
  const int32_t* corners = table.colours + triangle.index;
  for (int c = 0; c < 3; ++c) {
    const auto of = [&](int corner) {
      return float(corners[corner * table.triangles] >> (8 * c) & 255);
    };
    const float light = triangle.light * view.tint[3 * triangle.slot + c] / 255;
    colour |= AsChannel(Mix(of(0), of(1), of(2), second, third) * Channel(texel, c) * light, c);
  }
  return colour;
}

// Narrows a wide triangle's columns to those that one row may cover.
inline void NarrowToRow(const float (&slope)[3], const float (&row)[3], float middle, int& left,
                        int& right) {
  for (int k = 0; k < 3; ++k) {
    const float crossing = middle - row[k] / slope[k];
    if (slope[k] > 0 && crossing - 1 > left) left = std::min<float>(crossing - 1, right + 1);
    if (slope[k] < 0 && crossing + 1 < right) right = std::max<float>(crossing + 1, left - 1);
  }
}

template <Paint kPaint>
inline void Fill(const MeshTable& table, const View& view, const Band band,
                 const Triangle triangle) {
  const float middle_x = (view.width - 1) * 0.5f, middle_y = (view.height - 1) * 0.5f;
  const Floats lanes = LaneNumbers() - middle_x;
  const Ints flat =
      Ints{} + (kPaint == Paint::kShadow ? view.shadow_colour | kShadowed : triangle.colour);
  const bool receives = view.parts[triangle.slot].Receives();
  const float limit = 1 / view.near;
  const float slope[3] = {triangle.edges[0].a, triangle.edges[1].a, triangle.edges[2].a};
  const bool wide = triangle.right - triangle.left > 4 * kLanes;
  const int bottom = std::min<int>(triangle.bottom + 1, band.bottom);

  for (int y = std::max<int>(triangle.top, band.top); y < bottom; ++y) {
    const float v = y - middle_y, nearness_row = triangle.nearness.b * v + triangle.nearness.c;
    float row[3];
    for (int k = 0; k < 3; ++k) row[k] = triangle.edges[k].b * v + triangle.edges[k].c;
    int left = triangle.left, right = triangle.right;
    if (wide) NarrowToRow(slope, row, middle_x, left, right);

    for (int x = left & -kLanes; x <= right; x += kLanes) {
      const Floats u = lanes + float(x);
      const Floats edges[3] = {slope[0] * u + row[0], slope[1] * u + row[1], slope[2] * u + row[2]};
      const int at = band.At(x, y);
      const Floats best = Load<Floats>(band.nearness + at);
      // Rounding can put a sliver's tip outside its box, where a partial draw would not look.
      const Ints inside = (Min(Min(edges[0], edges[1]), edges[2]) >= 0) & (u >= left - middle_x) &
                          (u <= right - middle_x);
      if constexpr (kPaint == Paint::kShadow) {
        Store(band.colour + at, (inside & (best > 0)) ? flat : Load<Ints>(band.colour + at));
        continue;
      }
      const Floats here = triangle.nearness.a * u + nearness_row;
      const Ints wins = inside & (here >= best) & (here <= limit);
      if (kPaint == Paint::kBlended && !Bits(wins)) continue;
      Ints colour = kPaint == Paint::kBlended ? Blend(table, view, triangle, edges) : flat;
      const Ints behind = Load<Ints>(band.colour + at), shadowed = behind & kShadowed;
      if (receives) colour = shadowed != 0 ? IN_SHADOW(colour) : colour;
      Store(band.nearness + at, wins ? here : best);
      Store(band.colour + at, wins ? colour | shadowed : behind);
      if (band.instance) {
        const Ints id = Ints{} + view.instance_id[triangle.slot];
        Store(band.instance + at, wins ? id : Load<Ints>(band.instance + at));
      }
    }
  }
}

// Drops each pixel's fourth byte. Stores overlap, and none passes the end of the row.
inline void WriteRow(const int32_t* colour, int count, uint8_t* row) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  int x = 0;
#if LANES == 4
  for (; x + 1 < count; ++x) std::memcpy(row + 3 * x, colour + x, 4);
#else
  const __m128i order = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
  for (; x + 6 <= count; x += 4)
    Store(row + 3 * x, _mm_shuffle_epi8(Load<__m128i>(colour + x), order));
#endif
  for (; x < count; ++x) std::memcpy(row + 3 * x, colour + x, 3);
}

inline void WriteBand(const View& view, const Band& band) {
  const int left = view.area.left, count = view.area.right - left;
  for (int y = band.top; y < band.bottom; ++y) {
    const int64_t pixel = int64_t{y} * view.width + left;
    const int at = band.At(left, y);
    WriteRow(band.colour + at, count, view.image + 3 * pixel);
    if (!band.instance) continue;
    std::memcpy(view.instance + pixel, band.instance + at, count * sizeof(int32_t));
    std::memcpy(view.depth + pixel, band.nearness + at, count * sizeof(float));
    for (int x = 0; x < count; ++x) view.depth[pixel + x] = 1 / view.depth[pixel + x];
  }
}
