// The annotations from which HAMi's device plugins learn what a pod was given.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "adapters/dialects/hami/vendors.h"
#include "adapters/kube/device_string.h"

namespace cardroom::hami {

// The two annotations that hold the device string for one family of cards.
class RecordKeys {
 public:
  explicit RecordKeys(const std::string& word)
      : allocated_("hami.io/" + word + "-devices-allocated"),
        to_allocate_("hami.io/" + word + "-devices-to-allocate") {}

  // Nothing if the pod has neither. `request` reads the pod's request for these cards.
  std::optional<kube::RecordReading> Read(const kube::PodView& pod,
                                          absl::FunctionRef<kube::RequestReading()> request) const;
  bool Unread(const kube::PodView& pod) const;
  // With all that every plugin needs.
  kube::Record Write(const kube::Allocation& allocation,
                     absl::FunctionRef<kube::DeviceEntry(const CardUse&)> entry_of) const;

 private:
  std::string allocated_;
  std::string to_allocate_;
};

kube::DeviceEntry VendorEntry(const Vendor& vendor, const Inventory& inventory, const CardUse& use);

// What Ascend's plugin needs beside the device string.
void AddChipRecord(const Vendor& vendor, const kube::Allocation& allocation, kube::Record& record);

}  // namespace cardroom::hami
