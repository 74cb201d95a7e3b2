#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "common/base.h"
#include "cuda/gpu.h"

namespace segops::cuda {

// Cuts arrays out of a call's scratch. Without memory it only adds up their sizes, so the same code
// both measures the scratch and lays it out.
class Scratch {
 public:
  explicit Scratch(void* memory = nullptr) : memory_(static_cast<char*>(memory)) {}

  template <class T>
  T* Take(int64_t count) {
    T* const array = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + taken_);
    taken_ += RoundUp(count * sizeof(T), kAlignment);
    return array;
  }

  // Takes an array that Clear will set to zero. Take such arrays first, because Clear also zeroes
  // everything that was taken before them.
  template <class T>
  T* TakeCleared(int64_t count) {
    T* const array = Take<T>(count);
    if (count > 0) cleared_ = taken_;
    return array;
  }

  void Clear(cudaStream_t stream) const {
    if (cleared_ > 0) Check(cudaMemsetAsync(memory_, 0, cleared_, stream));
  }

  int64_t Bytes() const { return taken_; }

 private:
  static constexpr int64_t kAlignment = 16;

  char* memory_;
  int64_t taken_ = 0, cleared_ = 0;
};

// The scratch that a `Layout` takes when it is made from a Scratch and `problem`.
template <class Layout, class Problem>
int64_t BytesOf(const Problem& problem) {
  Scratch scratch;
  [[maybe_unused]] const Layout layout(scratch, problem);
  return scratch.Bytes();
}

}  // namespace segops::cuda
