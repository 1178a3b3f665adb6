// Compiles kernel.h for each instruction set, and picks one at run time.
// The standard headers come first, so that none of their code needs more than the baseline.
#include <algorithm>
#include <cmath>
#include <cstring>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "targets.h"
#include "view.h"

namespace vwjax {

namespace portable {  // SSE2 or NEON
#define LANES 4
#include "kernel.h"
#undef LANES
}  // namespace portable

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma")
namespace avx2 {
#define LANES 8
#include "kernel.h"
#undef LANES
}  // namespace avx2
END_TARGET

BEGIN_TARGET("avx512f,avx512dq,fma")
namespace avx512 {
#define LANES 16
#include "kernel.h"
#undef LANES
}  // namespace avx512
END_TARGET
#endif

Kernel ChooseKernel([[maybe_unused]] int max_lanes) {
#if defined(__x86_64__)
  if (max_lanes >= 16 && __builtin_cpu_supports("avx512dq")) return {avx512::Draw, avx512::Cover};
  if (max_lanes >= 8 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return {avx2::Draw, avx2::Cover};
  }
#endif
  return {portable::Draw, portable::Cover};
}

}  // namespace vwjax
