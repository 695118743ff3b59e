// The parts of a node or a pod that the converter and the dialects both read. A view is valid as
// long as the FieldReader of its fields.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "adapters/kube/field.h"
#include "core/model/gpu.h"

namespace cardroom::kube {

// By resource name. CPU is in thousandths, and all else in whole units, rounded up.
using Amounts = std::map<std::string_view, int64_t>;

// 0 for a name that is not there.
int64_t AmountOf(const Amounts& amounts, std::string_view name);

// Reads a resource list, giving `if_unreadable` to each entry that is no quantity.
Amounts ReadAmounts(const Field& list, int64_t if_unreadable);

// What the first mapping has under `key`, else what the second has.
Field FirstOf(const Field& first, const Field& second, std::string_view key);

// Whether it comes from an API server, and was not written by hand.
inline bool IsServed(const Field& object) { return object["metadata"]["resourceVersion"].present(); }

struct NodeView {
  explicit NodeView(const Field& node);

  // Unlike the allocatable, it counts unhealthy devices. The allocatable, if it states none of this resource.
  int64_t Capacity(std::string_view name) const;

  Field root;
  Field labels;
  Field annotations;
  Amounts allocatable;  // Its capacity, if it states no allocatable.
};

struct ContainerView {
  // Its limit of a resource, else its request.
  Field Resource(std::string_view name) const { return FirstOf(limits, requests, name); }

  Field spec;
  Field limits;
  Field requests;
  Field status;          // Its entry in the pod's status, if it has one.
  int32_t position = 0;  // Among all of the pod's containers.
  ContainerKind kind = ContainerKind::kApp;
  bool ended = false;  // An init container that has exited with 0.
};

struct PodView {
  explicit PodView(const Field& pod);

  bool served() const { return IsServed(root); }

  Field root;
  Field spec;
  Field status;
  Field labels;
  Field annotations;
  std::vector<ContainerView> containers;  // Init containers first.
  // The effective requests, as kube-scheduler counts them. What is unreadable counts as kTooMuch.
  Amounts requests;
  // A whole list of containers or resources is unreadable, so the pod may ask for anything.
  bool requests_unknown = false;
};

// "default" where the object names none.
std::string NamespaceOf(const Field& object);

// The entry of `status.conditions` of this type, or an absent field.
Field FindCondition(const Field& status, std::string_view type);

}  // namespace cardroom::kube
