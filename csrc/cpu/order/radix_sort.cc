// All threads first split a long list into buckets of about equal size, by the high bits of its
// scores. One thread then sorts each bucket within its cache.
#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "cpu/levels.h"
#include "cpu/order/members.h"

namespace segops::cpu {
namespace {

template <class Item>
class Sorter {
 public:
  // Sorts the items that get the places from `first` on, and have been through this many splits.
  static void Sort(Item* items, Item* spare, int64_t count, int64_t first, int splits,
                   const SortedPart<Item>& write, Threads threads) {
    threads = threads.AtMost(Min(count / kElementsPerThread, kMaxSortThreads));
    const Span span = SpanOf(items, count, threads);
    if (count <= kMaxUnsplitItems || span.Bits() == 0 || splits == kMaxSplits) {
      return write(SortInCache(items, spare, count, span), {first, first + count});
    }
    int32_t starts[kBuckets + 1];
    const int buckets = Split(items, spare, count, span, starts, threads);
    const auto sort_bucket = [&](int64_t bucket, Threads within) {
      const int64_t start = starts[bucket], length = starts[bucket + 1] - start;
      if (length == 0) return;
      Sort(spare + start, items + start, length, first + start, splits + 1, write, within);
    };
    // Crowded scores fill only a few buckets.
    const auto is_shared = [&](int64_t bucket) {
      return starts[bucket + 1] - starts[bucket] >= SharedLength(count, threads);
    };
    threads.ForEach(buckets, [&](int64_t bucket, int64_t) {
      if (!is_shared(bucket)) sort_bucket(bucket, threads.AtMost(1));
    });
    for (int bucket = 0; bucket < buckets; ++bucket) {
      if (is_shared(bucket)) sort_bucket(bucket, threads);
    }
  }

 private:
  using Score = ScoreOfItem<Item>;
  using Span = ScoreSpan<Score>;
  static constexpr int kBuckets = 256;

  static Span SpanOf(const Item* items, int64_t count, Threads threads) {
    Span parts[kMaxSortThreads];
    threads.ForEach(threads.count(), [&](int64_t part, int64_t) {
      parts[part] =
          LoopsAt<SpanLoops<Item>>().span_of(items, ShareOf(count, part, threads.count()));
    });
    Span all = parts[0];
    for (const Span& part : std::span(parts, threads.count())) {
      all = {Max(all.best, part.best), Min(all.worst, part.worst),
             all.differences | part.differences};
    }
    return all;
  }

  // Calls use(item, counters[digit_of(item)]++) for each item of `range`, in order. It loads
  // several items before it stores any, or each load could have to wait for the store before it.
  template <class DigitOf, class Use>
  SEGOPS_INLINE static void Count(const Item* items, Range range, DigitOf digit_of,
                                  int32_t* counters, Use use) {
    int64_t first = range.begin;
    for (; first + kSortBlock <= range.end; first += kSortBlock) {
      Item block[kSortBlock];
      uint32_t numbers[kSortBlock];
      for (int i = 0; i < kSortBlock; ++i) numbers[i] = digit_of(block[i] = items[first + i]);
      for (int i = 0; i < kSortBlock; ++i) numbers[i] = counters[numbers[i]]++;
      for (int i = 0; i < kSortBlock; ++i) use(block[i], numbers[i]);
    }
    for (; first < range.end; ++first) use(items[first], counters[digit_of(items[first])]++);
  }

  // Moves the items to `to` in the order of the `width` bits of their distances from `shift` on.
  __attribute__((noinline)) static void SortByDigit(const Item* items, Item* to, int64_t count,
                                                    Span span, int shift, int width) {
    const uint32_t digits = 1 << width;
    const auto digit_of = [=](Score score) { return span.Of(score) >> shift & (digits - 1); };
    int32_t counters[1 << kMaxDigitBits];
    std::fill_n(counters, digits, 0);
    Count(items, {0, count}, digit_of, counters, [](Item, uint32_t) {});
    std::exclusive_scan(counters, counters + digits, counters, 0);
    Count(items, {0, count}, digit_of, counters, [=](Item x, uint32_t place) { to[place] = x; });
  }

  // Sorts by two digits, which take in the highest bits. Few items agree in both, and those are
  // then put in order one run at a time. Returns the sorted list, which is `items` or `spare`.
  static Item* SortInCache(Item* items, Item* spare, int64_t count, Span span) {
    // Each counter takes a step too, so there should not be many more of them than items.
    const int widest = Min<int>(std::bit_width<uint64_t>(count), kMaxDigitBits);
    const int bits = Min(span.Bits(), 2 * widest), shift = span.EndBit() - bits;
    if (bits == 0) return items;
    const int low = bits <= widest ? bits : bits / 2;
    SortByDigit(items, spare, count, span, shift, low);
    if (low == bits) return spare;
    SortByDigit(spare, items, count, span, shift + low, bits - low);

    for (int64_t end = 1; bits < span.Bits() && end < count; ++end) {
      if (Score(items[end]) <= Score(items[end - 1])) continue;
      const auto is_in_run = [&, digits = span.Of(items[end]) >> shift](int64_t i) {
        return i >= 0 && i < count && span.Of(items[i]) >> shift == digits;
      };
      int64_t begin = end - 1;
      while (is_in_run(begin - 1)) --begin;
      while (is_in_run(end + 1)) ++end;
      SortRun(items + begin, spare, end + 1 - begin);
    }
    return items;
  }

  static void SortRun(Item* items, Item* spare, int64_t count) {
    if (count > kMaxInsertedItems) {
      const Span span = SpanOf(items, count, Threads(nullptr, 1));
      if (SortInCache(items, spare, count, span) == spare) std::copy_n(spare, count, items);
      return;
    }
    for (int64_t i = 1; i < count; ++i) {
      for (int64_t j = i; j > 0 && Score(items[j]) > Score(items[j - 1]); --j) {
        std::swap(items[j], items[j - 1]);
      }
    }
  }

  // Moves the items into buckets in `to`, writes where those start, and returns their number. The
  // high bits of a distance name its cell, and a sample says which cells should share a bucket.
  __attribute__((noinline)) static int Split(const Item* items, Item* to, int64_t count, Span span,
                                             int32_t* starts, Threads threads) {
    const int shift = Max(span.EndBit() - kCellBits, 0);
    // Buckets end between cells, so there will be more of them than this.
    const int wanted = Min<int64_t>(CeilDiv(count, kItemsPerBucket), kBuckets * 2 / 3);
    uint8_t bucket_of[1 << kCellBits] = {};
    // Until it is replaced by its bucket, each cell holds the number of its samples.
    for (int64_t i = 0, samples = wanted * kSamplesPerBucket; i < samples; ++i) {
      uint8_t& cell = bucket_of[span.Of(items[i * count / samples]) >> shift];
      cell += cell < kSamplesPerBucket;
    }
    int buckets = 1, samples = 0;
    for (uint8_t& cell : bucket_of) {
      if (samples + cell >= kSamplesPerBucket && buckets < kBuckets) ++buckets, samples = 0;
      samples += std::exchange(cell, buckets - 1);
    }

    const int64_t parts = threads.count();
    int32_t counters[kMaxSortThreads][kBuckets];
    const auto count_part = [&](int64_t part, auto use) {
      const auto digit_of = [=, map = +bucket_of](Score x) { return map[span.Of(x) >> shift]; };
      Count(items, ShareOf(count, part, parts), digit_of, counters[part], use);
    };
    threads.ForEach(parts, [&](int64_t part, int64_t) {
      std::fill_n(counters[part], buckets, 0);
      count_part(part, [](Item, uint32_t) {});
    });
    for (int32_t bucket = 0, start = 0; bucket < buckets; ++bucket) {
      for (int64_t part = 0; part < parts; ++part)
        start += std::exchange(counters[part][bucket], start);
    }
    threads.ForEach(parts, [&](int64_t part, int64_t) {
      count_part(part, [to](Item item, uint32_t place) { to[place] = item; });
    });
    starts[0] = 0;
    std::copy_n(counters[threads.count() - 1], buckets, starts + 1);
    return buckets;
  }
};

}  // namespace

template <class Item>
void RadixSort(Item* items, Item* spare, int64_t count, const SortedPart<Item>& write,
               Threads threads) {
  Sorter<Item>::Sort(items, spare, count, 0, 0, write, threads);
}

#define SEGOPS_SORT(Item) \
  template void RadixSort(Item*, Item*, int64_t, const SortedPart<Item>&, Threads);
SEGOPS_SORT(int32_t)
SEGOPS_SORT(int64_t)
SEGOPS_SORT(ScoredRow<int32_t>)
SEGOPS_SORT(ScoredRow<int64_t>)

}  // namespace segops::cpu
