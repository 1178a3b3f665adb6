// Copies rectangles out of views, before they are drawn over. Called through ctypes, because the
// size of its result changes with every edit and XLA would compile each one.
#include <cstring>

#include "parallel.h"
#include "view.h"

// `rectangles` and `starts` are [views, areas]; a start is an offset into `pixels`.
extern "C" __attribute__((visibility("default"))) bool VwjaxCutOut(
    const uint8_t* images, const vwjax::Rectangle* rectangles, const int64_t* starts,
    uint8_t* pixels, int64_t views, int64_t areas, int64_t height, int64_t width, int64_t threads) {
  constexpr int64_t kAreasPerTask = 10;
  const auto copy = [&](int64_t index, char&) {
    const auto [left, right, top, bottom] = rectangles[index];
    const int64_t row_bytes = 3 * (right - left), first_row = index / areas * height;
    for (int64_t y = top; y < bottom; ++y) {
      std::memcpy(pixels + starts[index] + (y - top) * row_bytes,
                  images + 3 * ((first_row + y) * width + left), row_bytes);
    }
  };
  return vwjax::ForEachTask<char>(views * areas, kAreasPerTask, threads, copy).success();
}
