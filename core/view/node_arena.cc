#include "core/view/node_arena.h"

#include <sys/mman.h>

#include <array>
#include <mutex>
#include <new>
#include <utility>

#include "absl/base/config.h"

namespace cardroom {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kHugePage = 2 << 20;
constexpr size_t kLargest = 4096;

// The sanitizer must see each block.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr bool kPooled = false;
#else
constexpr bool kPooled = true;
#endif

// A list of free blocks for each number of cache lines. A free block begins with the address of the next.
class Pool {
 public:
  void* Take(size_t lines) {
    const std::lock_guard lock(mutex_);
    if (void* block = free_[lines]) {
      free_[lines] = *static_cast<void**>(block);
      return block;
    }
    if (left_ < lines * kLine) {
      next_ = static_cast<char*>(::operator new(kHugePage, std::align_val_t{kHugePage}));
      left_ = kHugePage;
      madvise(next_, kHugePage, MADV_HUGEPAGE);
    }
    left_ -= lines * kLine;
    return std::exchange(next_, next_ + lines * kLine);
  }

  void Give(void* block, size_t lines) {
    const std::lock_guard lock(mutex_);
    *static_cast<void**>(block) = std::exchange(free_[lines], block);
  }

 private:
  std::mutex mutex_;
  std::array<void*, kLargest / kLine + 1> free_ = {};
  char* next_ = nullptr;
  size_t left_ = 0;
};

Pool& ThePool() {
  static auto* const kPool = new Pool;
  return *kPool;
}

bool IsPooled(size_t bytes) { return kPooled && bytes > 0 && bytes <= kLargest; }
size_t LinesOf(size_t bytes) { return (bytes + kLine - 1) / kLine; }

}  // namespace

void* AllocateInArena(size_t bytes) {
  return IsPooled(bytes) ? ThePool().Take(LinesOf(bytes)) : ::operator new(bytes);
}

void FreeInArena(void* block, size_t bytes) {
  IsPooled(bytes) ? ThePool().Give(block, LinesOf(bytes)) : ::operator delete(block);
}

}  // namespace cardroom
