// Compiles the header that KERNEL_HEADER names once for each instruction set, each time in a
// namespace of its own and with LANES floats in a vector. Include it after the standard headers,
// so that none of their code needs more than the baseline.
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define BEGIN_TARGET(isa) \
  PRAGMA(clang attribute push(__attribute__((target(isa))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(isa) PRAGMA(GCC push_options) PRAGMA(GCC target(isa))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

namespace vwjax {

namespace portable {  // SSE2 or NEON
#define LANES 4
#include KERNEL_HEADER
#undef LANES
}  // namespace portable

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma")
namespace avx2 {
#define LANES 8
#include KERNEL_HEADER
#undef LANES
}  // namespace avx2
END_TARGET

BEGIN_TARGET("avx512f,avx512dq,avx512bw,fma")
namespace avx512 {
#define LANES 16
#include KERNEL_HEADER
#undef LANES
}  // namespace avx512
END_TARGET

inline bool CanUseAvx2(int max_lanes) {
  return max_lanes >= 8 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

inline bool CanUseAvx512(int max_lanes) {
  return max_lanes >= 16 && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}

// The function of that name with the widest vectors that the processor and `max_lanes` allow.
#define WIDEST(name, max_lanes) \
  (CanUseAvx512(max_lanes) ? avx512::name : CanUseAvx2(max_lanes) ? avx2::name : portable::name)
#else
#define WIDEST(name, max_lanes) portable::name
#endif

}  // namespace vwjax
