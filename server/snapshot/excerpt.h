// Cuts an object down to the fields that the converter reads, so a field that it learns to read follows by
// itself.
#pragma once

#include <string>
#include <vector>

#include "adapters/documents/snapshot.h"
#include "adapters/kube/converter.h"

namespace cardroom::snapshot {

struct Excerpt {
  std::string json;                   // Empty for an object that the converter ignores.
  std::vector<std::string> warnings;  // The converter's.
};

// It also has what the converter would read under another config. It has no variables and no free text but
// Cardroom's own.
Excerpt TakeExcerpt(const documents::Object& object, const kube::Converter& converter);

}  // namespace cardroom::snapshot
