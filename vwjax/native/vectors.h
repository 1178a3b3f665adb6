// Vectors of kLanes floats or integers.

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
inline Floats ToFloats(Ints a) { return __builtin_convertvector(a, Floats); }

// NaN becomes `low`, so no coordinate can index outside a buffer.
inline Floats Clamp(Floats a, float low, float high) {
  return Min(Max(a, Splat(low)), Splat(high));
}

// A true comparison is -1.
inline Ints Floor(Floats a) { return Truncate(a) + (ToFloats(Truncate(a)) > a); }
inline Ints Ceil(Floats a) { return Truncate(a) - (ToFloats(Truncate(a)) < a); }

inline Floats Sqrt(Floats a) {
  for (int lane = 0; lane < kLanes; ++lane) a[lane] = __builtin_sqrtf(a[lane]);
  return a;
}

inline Floats LaneNumbers() {
  constexpr float kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return Load<Floats>(kNumbers);
}

// A bit for each lane of a comparison.
inline uint32_t Bits(Ints mask) {
#if LANES == 16
  return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask));
#elif LANES == 8
  return _mm256_movemask_ps(reinterpret_cast<__m256>(mask));
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

inline Ints Gather(const int32_t* values, Ints index) {
  Ints gathered;
  for (int lane = 0; lane < kLanes; ++lane) gathered[lane] = values[index[lane]];
  return gathered;
}
