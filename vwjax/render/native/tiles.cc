// The XLA custom call of the CUDA rasteriser. nvcc builds it for a GPU. Any other compiler builds
// the same kernel for the CPU, where the tests compare it with the other rasterisers.
#include "call.h"
#include "tile.h"

namespace vwjax {
namespace {

int64_t Blocks(const Views& views) {
  return views.worlds * views.per_world * tiles::Columns(views.first) * tiles::Rows(views.first);
}

#ifdef __CUDACC__

__global__ void __launch_bounds__(tiles::kThreads, 2) DrawBlocks(Views views, const int32_t* starts) {
  __shared__ tiles::Shared shared;
  tiles::DrawBlock(views, starts, blockIdx.x, shared);
}

ffi::Error DrawTiles(const Views& views, S32 starts, cudaStream_t stream) {
  if (Blocks(views) == 0) return ffi::Error::Success();
  DrawBlocks<<<Blocks(views), tiles::kThreads, 0, stream>>>(views, starts.typed_data());
  const cudaError_t error = cudaGetLastError();
  return error ? ffi::Error::Internal(cudaGetErrorString(error)) : ffi::Error::Success();
}

auto BindTiles() { return BindViews().Arg<S32>().Ctx<ffi::PlatformStream<cudaStream_t>>(); }

#else

ffi::Error DrawTiles(const Views& views, S32 starts) {
  tiles::Shared shared;
  for (int64_t block = 0; block < Blocks(views); ++block) {
    tiles::DrawBlock(views, starts.typed_data(), block, shared);
  }
  return ffi::Error::Success();
}

auto BindTiles() { return BindViews().Arg<S32>(); }

#endif

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(VwjaxDrawTiles, WithViews(DrawTiles), BindTiles());
#pragma GCC visibility pop

}  // namespace vwjax
