// Shares threads and scratch among the entries of a batch.
#pragma once

#include <cstdint>

#include "cpu/threads.h"

namespace segops::cpu {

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
