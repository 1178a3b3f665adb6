// Compiles kernel.h for each instruction set, and picks one at run time.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "instance.h"

#define KERNEL_HEADER "kernel.h"
#include "targets.h"

namespace vwjax {

Kernel ChooseKernel([[maybe_unused]] int max_lanes) {
  return {WIDEST(Draw, max_lanes), WIDEST(Cover, max_lanes)};
}

}  // namespace vwjax
