// What HAMi's webhook checks and fills in, for a pod that asks HAMi for cards.
#pragma once

#include <string>
#include <vector>

#include "adapters/dialects/hami/dialect.h"
#include "adapters/kube/views.h"

namespace cardroom::hami {

struct Setting {
  std::string name;
  std::string value;
};

// What a container lacks. Nothing, once it has been given these.
struct Defaults {
  std::vector<Setting> limits;
  std::vector<Setting> env;  // To append: of equal names, the last counts.
};

// The container's request must be valid. The limits only spell out what ReadRequest assumes, but the kubelet
// calls the device plugin only for a container that has a count. Cores are added only if `may_add_cores`.
Defaults DefaultsFor(const kube::ContainerView& container, const Options& options, bool may_add_cores);

// Likewise for a vendor's cards. Its limits may replace those that the container has.
Defaults DefaultsFor(const kube::ContainerView& container, const Vendor& vendor,
                     const ContainerRequest& request);

// As HideCards, for Ascend's chips.
Defaults HideChips(const kube::ContainerView& container);

// For a container that asks for no GPU. Its image may name all cards, and NVIDIA's runtime would grant them.
Defaults HideCards(const kube::ContainerView& container);

// A fault that the scheduler would pass over, with how to mend it; else empty.
std::string CheckPercentage(const kube::ContainerView& container, const Options& options);

// Likewise for a container that would escape its limits.
std::string CheckPrivilege(const kube::ContainerView& container);

}  // namespace cardroom::hami
