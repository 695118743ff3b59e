// The devices that HAMi serves and Cardroom does not.
#include <array>

#include "adapters/dialects/hami/formats.h"

namespace cardroom::hami {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kByPrefix = {{
    {"nvidia.com/mig-", "MIG instances"},
    {"amd.com/gpu", "AMD devices"},
    {"aws.amazon.com/neuron", "AWS Neuron devices"},
    {"birentech.com/", "Biren devices"},
    {"cambricon.com/", "Cambricon devices"},
    {"enflame.com/", "Enflame devices"},
    {"huawei.com/Ascend", "Ascend devices"},
    {"hygon.com/dcu", "Hygon devices"},
    {"iluvatar.ai/", "Iluvatar devices"},
    {"kunlunxin.com/", "Kunlunxin devices"},
    {"metax-tech.com/", "MetaX devices"},
    {"mthreads.com/", "Moore Threads devices"},
    {"vastaitech.com/", "Vastai devices"},
}};

}  // namespace

std::vector<std::string> ForeignResourceNames() {
  std::vector<std::string> names;
  names.reserve(kByPrefix.size());
  for (const auto& entry : kByPrefix) names.push_back(std::string(entry.first) + "*");
  return names;
}

std::string_view ForeignDevices(std::string_view resource) {
  for (const auto& [prefix, devices] : kByPrefix) {
    if (resource.starts_with(prefix)) return devices;
  }
  return {};
}

bool IsForeignRegistration(std::string_view annotation) {
  return annotation.starts_with("hami.io/node-register-") ||
         (annotation.starts_with("hami.io/node-") && annotation.ends_with("-register") &&
          annotation != "hami.io/node-nvidia-register");
}

}  // namespace cardroom::hami
