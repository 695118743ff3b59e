// The vendors whose cards HAMi shares as it does NVIDIA's, under other names. Each is one row of a table.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/model/gpu.h"

namespace cardroom::hami {

// A size that a chip can be split into, unless the pod asks for the soft split.
struct Template {
  std::string name;
  int32_t memory_mib = 0;

  bool operator==(const Template&) const = default;
};

// What only Ascend's chips have.
struct Chip {
  int32_t memory_mib = 0;           // What a request for the whole chip comes to.
  int32_t most_memory_mib = 0;      // Up to this much means the whole chip too.
  std::vector<Template> templates;  // The smallest first.
  bool in_pairs = false;            // As in GpuRequest.
  bool one_means_two = false;       // To the webhook.
  bool soft_split = false;          // On nodes that do not say.
  std::string runtime_class;        // For the webhook to set.
  bool overwrite_env = false;       // The webhook hides the chips from containers that ask for none.

  bool operator==(const Chip&) const = default;
};

// A pod annotation that lists what is allowed, and one that lists what is not. Both may be empty.
struct FilterKeys {
  std::string use;
  std::string no_use;

  bool operator==(const FilterKeys&) const = default;
};

struct Vendor {
  std::string word;  // The cards' family, and their type in a record.
  std::string count_resource;
  std::string memory_resource;  // Empty where there is none,
  std::string cores_resource;   // likewise.
  std::string registration;     // The node annotation that lists the cards.
  std::string record;           // The x of hami.io/x-devices-allocated.
  FilterKeys ids;
  FilterKeys models;
  int32_t memory_factor = 1;  // How many MiB one unit of `memory_resource` is.
  int32_t default_cores = 0;
  // With kComputeUnits, a record has the card's model in place of `word`.
  Sharing sharing = Sharing::kAmounts;
  std::string group_key;  // Cards that are equal in this key of their `custominfo` are best taken together.
  bool several_are_whole = false;  // A container with several cards has all of their cores.
  std::string name_variable;       // The webhook puts the container's name into it.
  std::optional<Chip> chip;

  bool operator==(const Vendor&) const = default;
};

// The rows for one chip of a vendor that has several.
Vendor IluvatarChip(const std::string& word);
Vendor AscendChip(const std::string& word, Chip chip);

// As HAMi's chart configures them, by word.
std::vector<Vendor> DefaultVendors();

}  // namespace cardroom::hami
