#include "core/model/team.h"

#include "absl/numeric/int128.h"
#include "absl/strings/str_format.h"

namespace cardroom {

int64_t TeamAmountOf(int64_t part, int64_t whole, int64_t of) {
  if (whole <= 0) return 0;
  int64_t product = 0;
  if (!__builtin_mul_overflow(part, of, &product)) return product / whole;
  return static_cast<int64_t>(absl::int128(part) * of / whole);
}

std::string FormatTeamAmount(int64_t amount) {
  constexpr int64_t kThousandth = kTeamCard / 1000;
  const int64_t share = (amount + kThousandth / 2) / kThousandth;
  return absl::StrFormat("%.13g %s", static_cast<double>(share) / 1000, share == 1000 ? "card" : "cards");
}

std::string_view VendorOf(std::string_view name) {
  std::string_view domain = name.substr(0, name.find('/'));
  if (const size_t last = domain.rfind('.'); last != std::string_view::npos && last > 0)
    domain.remove_prefix(domain.rfind('.', last - 1) + 1);
  // Their own names are for NVIDIA's cards.
  const bool of_a_scheduler = domain == "koordinator.sh" || domain == "kubernetes.io" ||
                              domain == "volcano.sh" || domain == "project-hami.io";
  return of_a_scheduler || domain.empty() ? "nvidia.com" : domain;
}

}  // namespace cardroom
