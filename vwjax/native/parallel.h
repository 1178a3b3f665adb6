// Shares numbered tasks among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace vwjax {

// Calls run(task, scratch) for each task. A thread takes `grain` tasks at a time, and keeps one
// Scratch for all of them.
template <typename Scratch, typename Run>
xla::ffi::Error ForEachTask(int64_t tasks, int64_t grain, int64_t threads, const Run& run) {
  std::atomic<int64_t> next{0};
  const auto work = [&] {
    Scratch scratch;
    for (int64_t first; (first = next.fetch_add(grain)) < tasks;) {
      for (int64_t task = first; task < std::min(first + grain, tasks); ++task) run(task, scratch);
    }
  };
  try {
    std::vector<std::future<void>> helpers;
    for (int64_t thread = 1; thread < threads && thread * grain < tasks; ++thread) {
      helpers.push_back(std::async(std::launch::async, work));
    }
    work();
    for (auto& helper : helpers) helper.get();
  } catch (const std::exception& error) {
    return xla::ffi::Error::Internal(error.what());
  }
  return xla::ffi::Error::Success();
}

}  // namespace vwjax
