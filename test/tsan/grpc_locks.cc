// Shows ThreadSanitizer the locks of Debian's gRPC, which is not instrumented. They are Abseil's and rest on
// futexes, so each hand-over of a call between gRPC's threads would look like a race. A suppression cannot
// serve: every handler has gRPC in its stack, so it would hide the real races too.
//
// These definitions take the place of the library's, and pass each call on.
#include <dlfcn.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __tsan_acquire(void* address);
extern "C" void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace {

// The library's own definition of the function that calls this.
template <typename Function>
[[gnu::noinline]] Function* Original() {
  Dl_info caller;
  const bool named = dladdr(__builtin_return_address(0), &caller) != 0 && caller.dli_sname != nullptr;
  void* original = named ? dlsym(RTLD_NEXT, caller.dli_sname) : nullptr;
  if (original == nullptr) std::abort();
  return reinterpret_cast<Function*>(original);
}

// While a condition variable waits, it has given its mutex up.
class Released {
 public:
  explicit Released(absl::Mutex* mutex) : mutex_(mutex) { __tsan_release(mutex_); }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;
  ~Released() { __tsan_acquire(mutex_); }

 private:
  absl::Mutex* mutex_;
};

}  // namespace

void absl::Mutex::Lock() {
  static auto* const kOriginal = Original<void(Mutex*)>();
  kOriginal(this);
  __tsan_acquire(this);
}

bool absl::Mutex::TryLock() {
  static auto* const kOriginal = Original<bool(Mutex*)>();
  const bool locked = kOriginal(this);
  if (locked) __tsan_acquire(this);
  return locked;
}

void absl::Mutex::Unlock() {
  static auto* const kOriginal = Original<void(Mutex*)>();
  __tsan_release(this);
  kOriginal(this);
}

void absl::ReleasableMutexLock::Release() {
  mu_->Unlock();
  mu_ = nullptr;
}

#if ABSL_LTS_RELEASE_VERSION >= 20240116
// Here all of the waits are inline, and call this.
bool absl::CondVar::WaitCommon(Mutex* mutex, synchronization_internal::KernelTimeout t) {
  static auto* const kOriginal = Original<bool(CondVar*, Mutex*, decltype(t))>();
  const Released released(mutex);
  return kOriginal(this, mutex, t);
}
#else
void absl::CondVar::Wait(Mutex* mu) {
  static auto* const kOriginal = Original<void(CondVar*, Mutex*)>();
  const Released released(mu);
  kOriginal(this, mu);
}

bool absl::CondVar::WaitWithTimeout(Mutex* mu, Duration timeout) {
  static auto* const kOriginal = Original<bool(CondVar*, Mutex*, Duration)>();
  const Released released(mu);
  return kOriginal(this, mu, timeout);
}

bool absl::CondVar::WaitWithDeadline(Mutex* mu, Time deadline) {
  static auto* const kOriginal = Original<bool(CondVar*, Mutex*, Time)>();
  const Released released(mu);
  return kOriginal(this, mu, deadline);
}
#endif
