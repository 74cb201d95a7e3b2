// A parallel loop that is safe to start from the pool it runs on.
#pragma once

#include <cstdint>
#include <functional>

#include "common/base.h"
#include "cpu/tuning.h"

namespace segops::cpu {

class Pool {
 public:
  virtual void Schedule(std::function<void()> task) = 0;

 protected:
  ~Pool() = default;
};

// A share of a pool's threads, the caller's included.
class Threads {
 public:
  Threads(Pool* pool, int64_t count) : pool_(pool), count_(Max<int64_t>(count, 1)) {}

  int64_t count() const { return count_; }
  Threads AtMost(int64_t count) const { return Threads(pool_, Min(count, count_)); }
  // The threads that each loop gets if `groups` loops run side by side.
  Threads Split(int64_t groups) const { return Threads(pool_, count_ / groups); }
  // The length of a chunk, if `total` is to be spread over these threads.
  int64_t ChunkOf(int64_t total) const {
    return Max<int64_t>(count_ == 1 ? total : CeilDiv(total, count_ * kChunksPerThread), 1);
  }

  // Calls body(chunk, worker) for each chunk. Chunks start in ascending order, and one worker
  // runs one at a time. Returns how many workers took part; they are numbered from zero.
  //
  // XLA runs handlers on this very pool, so waiting for a scheduled task can deadlock. The caller
  // therefore claims chunks too, and waits only for chunks that are already running.
  template <class Body>
  int64_t ForEach(int64_t chunks, const Body& body) const {
    const Call call = [](const void* body, int64_t chunk, int64_t worker) {
      (*static_cast<const Body*>(body))(chunk, worker);
    };
    if (count_ > 1 && chunks > 1) {
      if (const int64_t workers = TryInParallel(chunks, call, &body)) return workers;
    }
    for (int64_t chunk = 0; chunk < chunks; ++chunk) body(chunk, 0);
    return chunks > 0;
  }

  // Calls body(begin, end, worker) for consecutive ranges of at most `step` that cover `total`.
  template <class Body>
  int64_t ForEachRange(int64_t total, int64_t step, const Body& body) const {
    return ForEach(total <= step ? total > 0 : CeilDiv(total, step),
                   [&](int64_t chunk, int64_t worker) {
                     body(chunk * step, Min(total, (chunk + 1) * step), worker);
                   });
  }

 private:
  using Call = void (*)(const void* body, int64_t chunk, int64_t worker);

  // Returns zero, having done nothing, if memory is short.
  int64_t TryInParallel(int64_t chunks, Call call, const void* body) const noexcept;

  Pool* pool_;
  int64_t count_;
};

// Call this in each round of a loop that waits for another running thread. Early rounds only pause
// the CPU briefly, and later ones yield the core to other threads.
void Relax(int64_t round);

}  // namespace segops::cpu
