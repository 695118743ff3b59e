#include "core/model/team.h"

#include <array>

#include "absl/strings/str_format.h"

namespace cardroom {
namespace {

constexpr int64_t kThousandth = kTeamCard / 1000;

constexpr std::array<int32_t, 1000> AmountsBelowOneCard() {
  std::array<int32_t, 1000> amounts = {};
  for (int share = 0; share < 1000; ++share) amounts[share] = static_cast<int32_t>(share * kThousandth);
  for (const int whole : {48, 32, 7}) {
    for (int parts = 1; parts < whole; ++parts) {
      // Half a percent is more likely to be meant as it stands.
      const int share = (1000 * parts + whole - 1) / whole;
      if (share % 5 != 0 || whole == 7) amounts[share] = static_cast<int32_t>(kTeamCard / whole * parts);
    }
  }
  return amounts;
}

}  // namespace

int64_t TeamAmountOf(int64_t share) {
  static constexpr std::array<int32_t, 1000> kAmounts = AmountsBelowOneCard();
  return share / 1000 * kTeamCard + kAmounts[share % 1000];
}

std::string FormatTeamAmount(int64_t amount) {
  const int64_t share = (amount + kThousandth / 2) / kThousandth;
  return absl::StrFormat("%.13g %s", static_cast<double>(share) / 1000, share == 1000 ? "card" : "cards");
}

std::string_view VendorOf(std::string_view name) {
  std::string_view domain = name.substr(0, name.find('/'));
  if (const size_t last = domain.rfind('.'); last != std::string_view::npos && last > 0)
    domain.remove_prefix(domain.rfind('.', last - 1) + 1);
  // Their own names are for NVIDIA's cards.
  const bool of_a_scheduler =
      domain == "koordinator.sh" || domain == "kubernetes.io" || domain == "volcano.sh";
  return of_a_scheduler || domain.empty() ? "nvidia.com" : domain;
}

}  // namespace cardroom
