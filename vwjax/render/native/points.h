// Vectors of kLanes colours or points.

inline Floats Channel(Ints colour, int channel) {
  return ToFloats((colour >> (8 * channel)) & 255);
}
inline Ints AsChannel(Floats value, int channel) {
  return Truncate(Clamp(value, 0, 255) + 0.5f) << (8 * channel);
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

// Corner `corner` of kLanes triangles.
inline Points LoadCorners(const MeshTable& table, int32_t first, int corner) {
  const float* from = table.corners + 3 * corner * table.triangles + first;
  return {Load<Floats>(from), Load<Floats>(from + table.triangles),
          Load<Floats>(from + 2 * table.triangles)};
}
