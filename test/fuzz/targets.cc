#include "test/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace cardroom::fuzz {

const std::map<std::string, Target>& Targets() {
  static const std::map<std::string, Target> kTargets = {
      {"address", Address},
      {"admission-call", AdmissionCall},
      {"admitted-pod", AdmittedPod},
      {"pod-record", PodRecord},
      {"trace", Trace},
      {"api-reply", ApiReply},
      {"config", Config},
      {"extender-call", ExtenderCall},
      {"fields", Fields},
      {"kubeconfig", Kubeconfig},
      {"manifests", Manifests},
      {"quantity", Quantity},
      {"selector", Selector},
      {"snapshot", Snapshot},
      {"volcano-call", VolcanoCall},
  };
  return kTargets;
}

void Require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

std::string AsFile(std::string_view bytes) {
  static const int kFile = memfd_create("input", 0);
  Require(ftruncate(kFile, 0) == 0 && pwrite(kFile, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the file is written");
  return "/proc/self/fd/" + std::to_string(kFile);
}

// libFuzzer's entry. CARDROOM_FUZZ_TARGET names the target.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Target kTarget = [] {
    const char* name = std::getenv("CARDROOM_FUZZ_TARGET");
    Require(name != nullptr && Targets().contains(name), "CARDROOM_FUZZ_TARGET names a target");
    return Targets().at(name);
  }();
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace cardroom::fuzz
