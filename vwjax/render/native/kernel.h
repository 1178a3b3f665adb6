// The rasteriser, written once for vectors of kLanes floats. kernels.cc includes this file once
// for each instruction set, so it has no include guard and includes nothing.

typedef float Floats __attribute__((vector_size(kLanes * 4)));
typedef int32_t Ints __attribute__((vector_size(kLanes * 4)));

template <typename Vector, typename Scalar>
inline Vector Load(const Scalar* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <typename Vector, typename Scalar>
inline void Store(Scalar* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

inline Floats Splat(float value) { return value - Floats{}; }
inline Floats Min(Floats a, Floats b) { return a < b ? a : b; }
inline Floats Max(Floats a, Floats b) { return a > b ? a : b; }
inline Ints Truncate(Floats a) { return __builtin_convertvector(a, Ints); }

// NaN becomes `low`, so no coordinate can index outside a buffer.
inline Floats Clamp(Floats a, float low, float high) { return Min(Max(a, Splat(low)), Splat(high)); }

// Both are for values of at least -1. A true comparison is -1.
inline Ints Floor(Floats a) { return Truncate(a) + (a < 0); }
inline Ints Ceil(Floats a) {
  const Ints whole = Truncate(a);
  return whole - (__builtin_convertvector(whole, Floats) < a);
}

inline Floats Sqrt(Floats a) {
  for (int lane = 0; lane < kLanes; ++lane) a[lane] = __builtin_sqrtf(a[lane]);
  return a;
}

inline Floats LaneNumbers() {
  Floats numbers{};
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

struct Points {
  Floats x, y, z;
};

inline Points Add(const Points& a, const Points& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Points Sub(const Points& a, const Points& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Floats Dot(const Points& a, const Points& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Floats Dot(const Points& a, const float* b) { return a.x * b[0] + a.y * b[1] + a.z * b[2]; }
inline Points Cross(const Points& a, const Points& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// The first and last pixel centre between the extremes of three coordinates.
inline void PixelRange(const Floats (&at)[3], int pixels, Ints everywhere, Ints& first, Ints& last) {
  first = Ceil(Clamp(Min(Min(at[0], at[1]), at[2]), 0, pixels));
  last = Floor(Clamp(Max(Max(at[0], at[1]), at[2]), -1, pixels - 1));
  first = everywhere ? Ints{} : first;
  last = everywhere ? Ints{} + (pixels - 1) : last;
}

// 0xBBGGRR for faces with the unit normal `facing`.
inline Ints Shade(const MeshTable& table, const View& view, int64_t first, const float* tint,
                  const Points& facing) {
  const Floats light =
      view.ambient + Dot(facing, view.lights) + Max(Dot(facing, view.lights + 3), Floats{});
  Ints colour{};
  for (int channel = 0; channel < 3; ++channel) {
    const Floats albedo = Load<Floats>(table.colours + channel * table.triangles + first);
    colour |= Truncate(Clamp(albedo * tint[channel] * light, 0, 1) * 255 + 0.5f) << (8 * channel);
  }
  return colour;
}

// Projects `count` triangles, at most kLanes, and files those that may cover a pixel by band.
inline void SetUp(const MeshTable& table, const View& view, const float* to_camera,
                  const float* tint, int64_t first, int count, Scratch& scratch) {
  Points corners[3];
  Floats column[3], row[3];
  for (int k = 0; k < 3; ++k) {
    const float* from = table.corners + 3 * k * table.triangles + first;
    const Points local{Load<Floats>(from), Load<Floats>(from + table.triangles),
                       Load<Floats>(from + 2 * table.triangles)};
    corners[k] = {Dot(local, to_camera) + to_camera[3], Dot(local, to_camera + 4) + to_camera[7],
                  Dot(local, to_camera + 8) + to_camera[11]};
    const Floats scale = view.focal / corners[k].z;
    column[k] = corners[k].x * scale + (view.width - 1) * 0.5f;
    row[k] = corners[k].y * scale + (view.height - 1) * 0.5f;
  }
  const Ints crosses_near = Min(Min(corners[0].z, corners[1].z), corners[2].z) < view.near;
  const Ints reaches_near = Max(Max(corners[0].z, corners[1].z), corners[2].z) >= view.near;
  Ints left, right, top, bottom;
  PixelRange(column, view.width, crosses_near, left, right);
  PixelRange(row, view.height, crosses_near, top, bottom);

  const Points normal = Cross(Sub(corners[1], corners[0]), Sub(corners[2], corners[0]));
  const Floats offset = Dot(normal, corners[0]);
  const Floats side = offset > 0 ? Splat(1) : Splat(-1);
  const Ints visible = reaches_near & (left <= right) & (top <= bottom) & (offset * side > 0);

  Points planes[4];
  for (int k = 0; k < 3; ++k) {
    // (a + b) × (b - a) is exactly opposite for the two triangles of an edge: no cracks.
    const Points &a = corners[k], &b = corners[(k + 1) % 3];
    const Points edge = Cross(Add(a, b), Sub(b, a));
    planes[k] = {edge.x * side, edge.y * side, edge.z * side * view.focal};
  }
  const Floats slope = 1 / (offset * view.focal);
  planes[3] = {normal.x * slope, normal.y * slope, normal.z * slope * view.focal};
  const Floats to_eye = -side / Sqrt(Dot(normal, normal));
  const Ints colour =
      Shade(table, view, first, tint, {normal.x * to_eye, normal.y * to_eye, normal.z * to_eye});

  for (int lane = 0; lane < count; ++lane) {
    if (!visible[lane]) continue;
    Triangle triangle;
    for (int k = 0; k < 4; ++k) {
      (k < 3 ? triangle.edges[k] : triangle.nearness) = {planes[k].x[lane], planes[k].y[lane],
                                                         planes[k].z[lane]};
    }
    triangle.colour = colour[lane];
    triangle.left = left[lane], triangle.right = right[lane];
    triangle.top = top[lane], triangle.bottom = bottom[lane];
    for (int band = triangle.top / kBandRows; band <= triangle.bottom / kBandRows; ++band) {
      scratch.bands[band].push_back(scratch.triangles.size());
    }
    scratch.triangles.push_back(triangle);
  }
}

inline void SetUpInstance(const MeshTable& table, const View& view, int64_t instance,
                          Scratch& scratch) {
  const int32_t mesh = view.mesh[instance];
  if (mesh < 0 || mesh >= table.meshes) return;
  const float* model = view.model + 12 * instance;
  float to_camera[12];
  for (int row = 0; row < 3; ++row) {
    const float* axis = view.camera + 4 * row;
    for (int k = 0; k < 4; ++k) {
      to_camera[4 * row + k] = axis[0] * model[k] + axis[1] * model[4 + k] + axis[2] * model[8 + k];
    }
    to_camera[4 * row + 3] += axis[3];
  }
  const int32_t first = table.ranges[2 * mesh], count = table.ranges[2 * mesh + 1];
  for (int32_t done = 0; done < count; done += kLanes) {
    SetUp(table, view, to_camera, view.tint + 3 * instance, first + done,
          std::min(count - done, int32_t{kLanes}), scratch);
  }
}

inline Floats Evaluate(const Plane& plane, Floats u, float v) {
  return plane.a * u + (plane.b * v + plane.c);
}

// Draws the part of a triangle that lies in the band that starts at row `band_top`.
inline void Fill(const Triangle triangle, const View& view, int band_top, int stride,
                 float* nearness, int32_t* colour) {
  const int top = std::max<int>(triangle.top, band_top);
  const int bottom = std::min<int>(triangle.bottom, band_top + kBandRows - 1);
  const Floats lanes = LaneNumbers() - (view.width - 1) * 0.5f;
  const Ints paint = Ints{} + triangle.colour;
  const float middle = (view.height - 1) * 0.5f, limit = 1 / view.near;
  for (int y = top; y <= bottom; ++y) {
    const float v = y - middle;
    for (int x = triangle.left & -kLanes; x <= triangle.right; x += kLanes) {
      const Floats u = lanes + float(x);
      const Floats inside = Min(Min(Evaluate(triangle.edges[0], u, v), Evaluate(triangle.edges[1], u, v)),
                                Evaluate(triangle.edges[2], u, v));
      const Floats here = Evaluate(triangle.nearness, u, v);
      const int at = (y - band_top) * stride + x;
      const Floats best = Load<Floats>(nearness + at);
      const Ints wins = (inside >= 0) & (here >= best) & (here <= limit);
      Store(nearness + at, wins ? here : best);
      Store(colour + at, wins ? paint : Load<Ints>(colour + at));
    }
  }
}

// Each pixel's fourth byte is overwritten by the next pixel, and the last one has none.
inline void WriteRow(const int32_t* colour, int width, uint8_t* row) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  for (int x = 0; x + 1 < width; ++x) std::memcpy(row + 3 * x, colour + x, 4);
  std::memcpy(row + 3 * (width - 1), colour + width - 1, 3);
}

void Draw(const MeshTable& table, const View& view, Scratch& scratch) {
  const int stride = (view.width + kLanes - 1) & -kLanes;
  scratch.triangles.clear();
  scratch.bands.resize((view.height + kBandRows - 1) / kBandRows);
  for (auto& band : scratch.bands) band.clear();
  for (int64_t instance = 0; instance < view.instances; ++instance) {
    SetUpInstance(table, view, instance, scratch);
  }

  scratch.nearness.resize(kBandRows * stride);
  scratch.colour.resize(kBandRows * stride);
  float* nearness = scratch.nearness.data();
  int32_t* colour = scratch.colour.data();
  for (int top = 0; top < view.height; top += kBandRows) {
    for (int at = 0; at < kBandRows * stride; at += kLanes) {
      Store(nearness + at, Floats{});
      Store(colour + at, Ints{} + view.sky);
    }
    for (uint32_t index : scratch.bands[top / kBandRows]) {
      Fill(scratch.triangles[index], view, top, stride, nearness, colour);
    }
    for (int y = top; y < std::min(top + kBandRows, view.height); ++y) {
      WriteRow(colour + (y - top) * stride, view.width, view.image + int64_t{3} * y * view.width);
    }
  }
}
