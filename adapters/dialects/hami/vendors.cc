#include "adapters/dialects/hami/vendors.h"

#include <algorithm>

namespace cardroom::hami {
namespace {

FilterKeys ByDomain(const std::string& domain, const std::string& what) {
  return {domain + "/use-" + what, domain + "/nouse-" + what};
}

FilterKeys ByWord(const std::string& word) {
  return {"hami.io/use-" + word + "-uuid", "hami.io/no-use-" + word + "-uuid"};
}

}  // namespace

Vendor IluvatarChip(const std::string& word) {
  const std::string name = "iluvatar.ai/" + word;
  return {.word = word,
          .count_resource = name + "-vgpu",
          .memory_resource = name + ".vMem",
          .cores_resource = name + ".vCore",
          .registration = "hami.io/node-" + word + "-register",
          .record = word,
          .ids = ByWord(word),
          .memory_factor = 256,
          .several_are_whole = true,
          .name_variable = "SOL_CONTINER_NAME"};  // As its plugin spells it.
}

Vendor AscendChip(const std::string& word, Chip chip) {
  const std::string name = "huawei.com/" + word;
  chip.in_pairs = word == "Ascend910C";
  return {.word = word,
          .count_resource = name,
          .memory_resource = name + "-memory",
          .cores_resource = name + "-core",
          .registration = "hami.io/node-register-" + word,
          .record = word,
          .ids = ByWord(word),
          .group_key = word.starts_with("Ascend910") && !chip.in_pairs ? "NetworkID" : "",
          .chip = std::move(chip)};
}

std::vector<Vendor> DefaultVendors() {
  const std::vector<Template> of_64_gib = {{"vir05_1c_16g", 16384}, {"vir10_3c_32g", 32768}};
  std::vector<Vendor> vendors = {
      {.word = "DCU",
       .count_resource = "hygon.com/dcunum",
       .memory_resource = "hygon.com/dcumem",
       .cores_resource = "hygon.com/dcucores",
       .registration = "hami.io/node-dcu-register",
       .record = "dcu",
       .ids = ByDomain("hygon.com", "gpuuuid"),
       .models = ByDomain("hygon.com", "dcutype"),
       .default_cores = 100},
      {.word = "AMD",
       .count_resource = "amd.com/gpu",
       .memory_resource = "amd.com/gpumem",
       .cores_resource = "amd.com/gpucores",
       .registration = "hami.io/node-amd-register",
       .record = "amd",
       .ids = ByDomain("amd.com", "gpu-uuid"),
       .models = ByDomain("amd.com", "gputype"),
       .default_cores = 100,
       .sharing = Sharing::kComputeUnits},
      {.word = "Biren",
       .count_resource = "birentech.com/gpu",
       .registration = "hami.io/node-biren-register",
       .record = "Biren",
       .ids = ByDomain("birentech.com", "gpuuuid"),
       .sharing = Sharing::kSlots},
      {.word = "Vastai",
       .count_resource = "vastaitech.com/va",
       .registration = "hami.io/node-va-register",
       .record = "Vastai",
       .ids = ByDomain("vastaitech.com", "gpuuuid"),
       .sharing = Sharing::kSlots,
       .group_key = "AIC"},
      IluvatarChip("MR-V100"),
      IluvatarChip("MR-V50"),
      IluvatarChip("BI-V150"),
      IluvatarChip("BI-V100"),
      AscendChip("Ascend910A",
                 {32768, 32768, {{"vir02", 2184}, {"vir04", 4369}, {"vir08", 8738}, {"vir16", 17476}}}),
      AscendChip("Ascend910B2",
                 {65536, 65536, {{"vir03_1c_8g", 8192}, {"vir06_1c_16g", 16384}, {"vir12_3c_32g", 32768}}}),
      AscendChip("Ascend910B3", {65536, 65536, of_64_gib}),
      AscendChip("Ascend910B4-1", {65536, 65536, of_64_gib}),
      AscendChip("Ascend910B4", {32768, 32768, {{"vir05_1c_8g", 8192}, {"vir10_3c_16g", 16384}}}),
      AscendChip("Ascend310P", {21527, 24576, {{"vir01", 3072}, {"vir02", 6144}, {"vir04", 12288}}}),
      AscendChip(
          "Ascend910C",
          {.memory_mib = 65536, .most_memory_mib = 65536, .templates = of_64_gib, .one_means_two = true}),
  };
  std::ranges::sort(vendors, {}, &Vendor::word);
  return vendors;
}

}  // namespace cardroom::hami
