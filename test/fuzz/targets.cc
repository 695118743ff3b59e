#include "test/fuzz/targets.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace cardroom::fuzz {

const std::map<std::string, Target>& Targets() {
  static const std::map<std::string, Target> kTargets = {
      {"api-reply", ApiReply},         {"config", Config},
      {"extender-call", ExtenderCall}, {"fields", Fields},
      {"kubeconfig", Kubeconfig},      {"quantity", Quantity},
      {"snapshot", Snapshot},          {"volcano-call", VolcanoCall},
  };
  return kTargets;
}

void Require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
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
