#include "adapters/memory/budget.h"

#include <malloc.h>

#include "absl/strings/str_cat.h"

namespace cardroom::memory {
namespace {

// What a call frees stays in its thread's arena, where the next call may not find it.
constexpr size_t kTrimAfterBytes = size_t{32} << 20;

size_t Mib(size_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

}  // namespace

absl::Status Claim::Grow(size_t bytes) {
  const size_t wanted = bytes_ + bytes;
  const bool small = wanted <= budget_.small_claim();
  const size_t most = budget_.bytes_ - (small ? 0 : budget_.kept_for_small());
  if (wanted > most) {
    return absl::OutOfRangeError(absl::StrCat("the call would take ", Mib(wanted),
                                              " MiB of memory, and one call may take ", most >> 20, " MiB"));
  }
  const size_t elsewhere = small ? 0 : budget_.elsewhere_.load();
  size_t claimed = budget_.claimed_;
  do {
    if (claimed + elsewhere + bytes > most) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "too many bytes in flight: the call would take ", Mib(wanted), " MiB of memory, and others hold ",
          Mib(claimed + elsewhere - bytes_), " of ", Mib(most), " MiB; try again later"));
    }
  } while (!budget_.claimed_.compare_exchange_weak(claimed, claimed + bytes));
  bytes_ = wanted;
  return absl::OkStatus();
}

void Claim::ShrinkTo(size_t bytes) {
  if (bytes >= bytes_) return;
  if (bytes_ - bytes >= kTrimAfterBytes) malloc_trim(0);
  budget_.claimed_ -= bytes_ - bytes;
  bytes_ = bytes;
}

}  // namespace cardroom::memory
