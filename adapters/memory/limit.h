// A bound on the memory that the calls in flight take together.
//
// A call asks for what it is about to allocate, and is refused if that is not free. It never waits. Large
// grants cannot touch a twelfth of the limit, so small calls are answered beside any number of large ones.
#pragma once

#include <atomic>
#include <cstddef>

#include "absl/status/status.h"

namespace cardroom::memory {

// Thread-safe. It must outlive its grants.
class Limit {
 public:
  explicit Limit(size_t bytes) : bytes_(bytes) {}

  size_t free() const { return bytes_ - granted_; }
  size_t small_grant() const { return kept_for_small() / 8; }  // The most that counts as small.

  // Memory that something other than calls has taken. Large grants get that much less.
  void SetTakenElsewhere(size_t bytes) { elsewhere_ = bytes; }

 private:
  friend class Grant;
  size_t kept_for_small() const { return bytes_ / 12; }

  const size_t bytes_;
  std::atomic<size_t> granted_ = 0;
  std::atomic<size_t> elsewhere_ = 0;
};

// One call's part of a limit, which starts empty. Not thread-safe.
class Grant {
 public:
  explicit Grant(Limit& limit) : limit_(limit) {}
  Grant(const Grant&) = delete;
  Grant& operator=(const Grant&) = delete;
  ~Grant() { ShrinkTo(0); }

  // ResourceExhausted if other calls hold the memory, and OutOfRange if the limit could never give it.
  absl::Status Grow(size_t bytes);
  // Call it once the rest has been freed.
  void ShrinkTo(size_t bytes);

  size_t bytes() const { return bytes_; }

 private:
  Limit& limit_;
  size_t bytes_ = 0;
};

}  // namespace cardroom::memory
