// Memory for what a pass over every node reads.
//
// On the ordinary heap each node lies among its pods, on pages of its own, and such a pass spends most of its
// time on translating addresses. These blocks lie side by side, on huge pages where the system gives them.
// What is freed is used again, but never returned to the system. Thread-safe.
#pragma once

#include <cstddef>
#include <vector>

namespace cardroom {

void* AllocateInArena(size_t bytes);
void FreeInArena(void* block, size_t bytes);

template <typename T>
struct ArenaAllocator {
  using value_type = T;

  ArenaAllocator() = default;
  template <typename Other>
  explicit ArenaAllocator(const ArenaAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(AllocateInArena(count * sizeof(T))); }
  void deallocate(T* block, size_t count) { FreeInArena(block, count * sizeof(T)); }
  bool operator==(const ArenaAllocator&) const = default;
};

template <typename T>
using ArenaVector = std::vector<T, ArenaAllocator<T>>;

// Asks the processor to fetch those bytes.
inline void Prefetch(const void* begin, const void* end) {
  constexpr uintptr_t kLine = 64;
  const auto last = reinterpret_cast<uintptr_t>(end);
  for (auto line = reinterpret_cast<uintptr_t>(begin) & ~(kLine - 1); line < last; line += kLine)
    __builtin_prefetch(reinterpret_cast<const void*>(line));
  // GCC drops the calls of a function that does nothing but prefetch.
  asm volatile("");
}

}  // namespace cardroom
