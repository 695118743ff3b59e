// Which counted devices are only parts of cards, as MIG instances and replicas are. Totals and placements
// count them without saying so, and a person must not take them for whole cards.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "clients/cpp/client.h"

namespace cardroom::ctl {

struct CardParts {
  // By the model that the totals have for them: the part of a card that one is, on average.
  std::map<std::string, double> shares;
  // By node, where `whole_gpu_count` counts such parts: their resource.
  std::map<std::string, std::string> resources;
};

// Whether it is worth asking FetchCardParts.
bool HasCountedDevices(const v1::CardSummary& summary);

// Of the nodes that pass the request's filters. It lists them only if some have counted devices.
absl::StatusOr<CardParts> FetchCardParts(const client::Client& client, v1::ListCardsRequest request);

// CardParts::resources, fetched when first needed.
class PartNames {
 public:
  explicit PartNames(const client::Client& client) : client_(client) {}

  // Empty if the node's whole GPUs are whole cards, or if the server does not say.
  std::string_view On(const std::string& node) const;

 private:
  const client::Client& client_;
  mutable std::optional<CardParts> parts_;
};

}  // namespace cardroom::ctl
