// A parallel loop that is safe to start from the pool it runs on, and the plan that shares
// threads and scratch among the entries of a batch.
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

// How many threads are worth waking for a job that accesses `scattered` elements in random order,
// and reads `bytes` bytes sequentially.
inline int64_t UsefulThreads(int64_t scattered, int64_t bytes) {
  return Clamp(Max(scattered / kElementsPerThread, bytes / kBytesPerThread), 1, kMaxThreads);
}

// How many threads get a table of their own. `paid_for` is the number of tables for which there are
// enough rows to repay clearing and merging them. The result is at least one, and is also limited
// by how many threads `elements` can keep busy.
inline int64_t TableCount(int64_t paid_for, int64_t elements) {
  return Clamp(Min(paid_for, elements / kElementsPerThread), 1, kMaxThreads);
}

// How a batch's entries are spread over threads and scratch. The plan depends only on shapes,
// because scratch must be sized before the number of threads is known.
struct EntryPlan {
  int64_t entries;
  int64_t entry_scratch_bytes;
  int64_t useful_threads;

  // There is scratch for as many entries as can run at once, plus one cache line so that its start
  // can be aligned.
  int64_t ScratchBytes() const {
    const int64_t bytes = Stride() * Min(entries, useful_threads);
    return bytes == 0 ? 0 : bytes + kCacheLine;
  }

  // Calls body(entries, scratch, threads) for ranges of entries that together cover the batch. Each
  // call gets the scratch and the threads to work on one entry at a time. That scratch starts on a
  // cache line.
  template <class Body>
  void ForEachRange(void* scratch, Threads threads, const Body& body) const {
    char* memory = static_cast<char*>(scratch);
    if (ScratchBytes() > 0) memory += -reinterpret_cast<uintptr_t>(scratch) % kCacheLine;
    threads = threads.AtMost(useful_threads);
    const Threads across = threads.AtMost(entries), within = threads.Split(across.count());
    across.ForEachRange(entries, across.ChunkOf(entries),
                        [&](int64_t begin, int64_t end, int64_t worker) {
                          body(Range{begin, end}, memory + worker * Stride(), within);
                        });
  }

  // Like ForEachRange, but calls body(entry, scratch, threads) for each single entry.
  template <class Body>
  void ForEachEntry(void* scratch, Threads threads, const Body& body) const {
    ForEachRange(scratch, threads, [&](Range some, char* memory, Threads within) {
      for (int64_t entry = some.begin; entry < some.end; ++entry) body(entry, memory, within);
    });
  }

 private:
  int64_t Stride() const { return RoundUp(entry_scratch_bytes, kCacheLine); }
};

}  // namespace segops::cpu
