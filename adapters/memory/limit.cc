#include "adapters/memory/limit.h"

#include <malloc.h>

#include "absl/strings/str_cat.h"

namespace cardroom::memory {
namespace {

// What a call frees stays in its thread's arena, where the next call may not find it.
constexpr size_t kTrimAfterBytes = size_t{32} << 20;

size_t Mib(size_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

}  // namespace

absl::Status Grant::Grow(size_t bytes) {
  const size_t wanted = bytes_ + bytes;
  const bool small = wanted <= limit_.small_grant();
  const size_t most = limit_.bytes_ - (small ? 0 : limit_.kept_for_small());
  if (wanted > most) {
    return absl::OutOfRangeError(absl::StrCat("the call would take ", Mib(wanted),
                                              " MiB of memory, and one call may take ", most >> 20, " MiB"));
  }
  const size_t elsewhere = small ? 0 : limit_.elsewhere_.load();
  size_t granted = limit_.granted_;
  do {
    if (granted + elsewhere + bytes > most) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "too many bytes in flight: the call would take ", Mib(wanted), " MiB of memory, and others hold ",
          Mib(granted + elsewhere - bytes_), " of ", Mib(most), " MiB; try again later"));
    }
  } while (!limit_.granted_.compare_exchange_weak(granted, granted + bytes));
  bytes_ = wanted;
  return absl::OkStatus();
}

void Grant::ShrinkTo(size_t bytes) {
  if (bytes >= bytes_) return;
  if (bytes_ - bytes >= kTrimAfterBytes) malloc_trim(0);
  limit_.granted_ -= bytes_ - bytes;
  bytes_ = bytes;
}

}  // namespace cardroom::memory
