#include "core/model/device_slice.h"

#include "absl/strings/str_cat.h"

namespace cardroom {

std::string AsQuantity(int64_t thousandths) {
  if (thousandths % 1000 != 0) return absl::StrCat(thousandths, "m");
  int64_t amount = thousandths / 1000;
  const char* suffix = "";
  for (const char* larger : {"Ki", "Mi", "Gi", "Ti"}) {
    if (amount == 0 || amount % 1024 != 0) break;
    amount /= 1024;
    suffix = larger;
  }
  return absl::StrCat(amount, suffix);
}

}  // namespace cardroom
