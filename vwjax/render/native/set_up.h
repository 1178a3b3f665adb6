// The first stage: projects triangles kLanes at a time, and files those that may cover a pixel.

constexpr float kCloseCall = 0.01f;  // pixels

// The first and last pixel centre from `low` to `high` - 1 between three coordinates' extremes.
inline void PixelRange(const Floats (&at)[3], int low, int high, Ints everywhere, Ints& first,
                       Ints& last) {
  first = Ceil(Clamp(Min(Min(at[0], at[1]), at[2]), low, high));
  last = Floor(Clamp(Max(Max(at[0], at[1]), at[2]), low - 1, high - 1));
  first = everywhere ? Ints{} + low : first;
  last = everywhere ? Ints{} + (high - 1) : last;
}

inline void SetUp(const MeshTable& table, const View& view, const Instance& instance, int32_t first,
                  int count, Scratch& scratch) {
  const auto& m = instance.to_camera.rows;
  Points corners[3];
  Floats column[3], row[3];
  for (int k = 0; k < 3; ++k) {
    const Points local = LoadCorners(table, first, k);
    corners[k] = {Dot(local, m[0]) + m[0][3], Dot(local, m[1]) + m[1][3],
                  Dot(local, m[2]) + m[2][3]};
    const Floats scale = view.focal / corners[k].z;
    column[k] = corners[k].x * scale + (view.width - 1) * 0.5f;
    row[k] = corners[k].y * scale + (view.height - 1) * 0.5f;
  }
  const Ints crosses_near = Min(Min(corners[0].z, corners[1].z), corners[2].z) < view.near;
  const Ints reaches_near = Max(Max(corners[0].z, corners[1].z), corners[2].z) >= view.near;
  Ints left, right, top, bottom;
  PixelRange(column, view.area.left, view.area.right, crosses_near, left, right);
  PixelRange(row, view.area.top, view.area.bottom, crosses_near, top, bottom);

  const Points normal = Cross(Sub(corners[1], corners[0]), Sub(corners[2], corners[0]));
  const Floats offset = Dot(normal, corners[0]);
  const Floats side = instance.front != 0 ? Splat(instance.front)
                      : offset > 0        ? Splat(1)
                                          : Splat(-1);
  uint32_t visible = Bits(reaches_near & (left <= right) & (top <= bottom) & (offset * side > 0));
  visible &= (1u << count) - 1;
  if (!visible) return;

  Points planes[4];
  for (int k = 0; k < 3; ++k) {
    // cross(a + b, b - a) is exactly opposite for the two triangles of an edge: no cracks.
    const Points &a = corners[k], &b = corners[(k + 1) % 3];
    const Points edge = Cross(Add(a, b), Sub(b, a));
    planes[k] = {edge.x * side, edge.y * side, edge.z * side * view.focal};
  }
  // Most triangles of a small picture could cover one pixel centre only, and miss it. The margin
  // leaves close calls to Fill, so that a partial draw decides them as a whole one does.
  const Floats u = ToFloats(left) - (view.width - 1) * 0.5f;
  const Floats v = ToFloats(top) - (view.height - 1) * 0.5f;
  Ints misses{};
  for (int k = 0; k < 3; ++k) {
    const Floats value = planes[k].x * u + (planes[k].y * v + planes[k].z);
    const Floats steepness = planes[k].x * planes[k].x + planes[k].y * planes[k].y;
    misses |= (value < 0) & (value * value > kCloseCall * kCloseCall * steepness);
  }
  visible &= ~Bits(misses & (left == right) & (top == bottom));
  if (!visible) return;

  Floats light{};
  Ints colour{}, paint = Ints{} + int32_t(Paint::kShadow);
  planes[3] = {Floats{}, Floats{}, Floats{}};
  if (!instance.shadow) {
    const Floats slope = 1 / (offset * view.focal);
    planes[3] = {normal.x * slope, normal.y * slope, normal.z * slope * view.focal};
    const Floats to_eye = -side / Sqrt(Dot(normal, normal));
    light = view.ambient + Dot(normal, view.lights) * to_eye +
            Max(Dot(normal, view.lights + 3) * to_eye, Floats{});
    const int32_t* colours = table.colours + first;
    const Ints albedo = Load<Ints>(colours);
    for (int c = 0; c < 3; ++c) {
      colour |= AsChannel(Channel(albedo, c) * (light * view.tint[3 * instance.slot + c]), c);
    }
    const Ints flat = (Load<Ints>(table.texture + first) < 0) &
                      (albedo == Load<Ints>(colours + table.triangles)) &
                      (albedo == Load<Ints>(colours + 2 * table.triangles));
    paint = flat ? Ints{} + int32_t(Paint::kFlat) : Ints{} + int32_t(Paint::kBlended);
  }

  for (; visible; visible &= visible - 1) {
    const int lane = __builtin_ctz(visible);
    for (int band = top[lane] / kBandRows; band <= bottom[lane] / kBandRows; ++band) {
      Triangle& triangle = scratch.bands[band].emplace_back();
      for (int k = 0; k < 3; ++k) {
        triangle.edges[k] = {planes[k].x[lane], planes[k].y[lane], planes[k].z[lane]};
      }
      triangle.nearness = {planes[3].x[lane], planes[3].y[lane], planes[3].z[lane]};
      triangle.left = left[lane], triangle.right = right[lane];
      triangle.top = top[lane], triangle.bottom = bottom[lane];
      triangle.paint = Paint(paint[lane]), triangle.colour = colour[lane];
      triangle.index = first + lane, triangle.slot = instance.slot, triangle.light = light[lane];
    }
  }
}

inline void SetUpInstance(const MeshTable& table, const View& view, int32_t slot, bool shadow,
                          Scratch& scratch) {
  Instance instance;
  if (!Place(view, slot, shadow, instance)) return;
  const Part part = view.parts[slot];
  for (int32_t done = 0; done < part.count; done += kLanes) {
    SetUp(table, view, instance, part.first + done, std::min(part.count - done, kLanes), scratch);
  }
}
