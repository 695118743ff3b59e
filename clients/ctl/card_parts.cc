#include "clients/ctl/card_parts.h"

#include <algorithm>

#include "core/base/status.h"

namespace cardroom::ctl {

bool HasCountedDevices(const v1::CardSummary& summary) {
  int64_t devices = 0;
  for (const v1::CardTotals& totals : summary.models()) {
    if (!totals.model().empty() && totals.memory_bytes() == 0) return true;
    devices += totals.card_count();
  }
  return devices > summary.total().card_count();  // The total leaves out parts of cards.
}

absl::StatusOr<CardParts> FetchCardParts(const client::Client& client, v1::ListCardsRequest request) {
  bool any = false;
  request.clear_limit();
  request.set_summary_only(true);
  CARDROOM_RETURN_IF_ERROR(client.ListCards(request, [&](const v1::ListCardsResponse& part) {
    any = any || HasCountedDevices(part.summary());
    return true;
  }));
  CardParts parts;
  if (!any) return parts;

  std::map<std::string, double> counts;
  request.set_summary_only(false);
  CARDROOM_RETURN_IF_ERROR(client.ListCards(request, [&](const v1::ListCardsResponse& part) {
    for (const v1::NodeCards& node : part.nodes()) {
      for (const v1::CountedDevices& devices : node.counted()) {
        if (devices.share() >= 1) continue;
        const auto count = static_cast<double>(std::max<int64_t>(devices.device_count(), 1));
        counts[devices.model()] += count;
        parts.shares[devices.model()] += count * devices.share();
        if (devices.as_whole_gpus()) parts.resources[node.node()] = devices.resource();
      }
      for (const v1::Card& card : node.cards()) {
        if (card.driver().empty() || card.capacity().share_millis() >= 1000) continue;
        ++counts[card.model()];
        parts.shares[card.model()] += card.capacity().share_millis() / 1000.0;
      }
    }
    return true;
  }));
  for (auto& [model, share] : parts.shares) share /= counts[model];
  return parts;
}

std::string_view PartNames::On(const std::string& node) const {
  if (!parts_) parts_ = FetchCardParts(client_, {}).value_or(CardParts{});
  const auto found = parts_->resources.find(node);
  return found == parts_->resources.end() ? std::string_view() : found->second;
}

}  // namespace cardroom::ctl
