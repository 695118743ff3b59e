// What a pod says about the other pods around it: affinity, anti-affinity and topology spread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/labels.h"

namespace cardroom {

struct Pod;

struct PodSelection {
  std::vector<std::string> namespaces;  // Empty: all.
  Selector selector;

  bool Matches(const Pod& pod) const;
  auto operator<=>(const PodSelection&) const = default;
};

// A term of pod affinity or anti-affinity. Nodes with one value of `topology_key` are one domain.
struct PodTerm {
  PodSelection pods;
  // If set, the namespaces are those with such labels and those that `pods` lists, which may be none.
  std::optional<Selector> namespace_selector;
  std::string topology_key;
  int32_t weight = 0;  // 0 if it is required. Negative for preferred anti-affinity.

  // `namespace_labels` are those of the pod's namespace.
  bool Matches(const Pod& pod, const Labels& namespace_labels) const;
  auto operator<=>(const PodTerm&) const = default;
};

struct SpreadConstraint {
  PodSelection pods;
  std::string topology_key;
  int32_t max_skew = 1;
  int32_t min_domains = 1;
  bool required = true;               // DoNotSchedule.
  bool honours_node_affinity = true;  // Only the nodes that the pod selects count.
  bool honours_taints = false;        // Only those whose taints it tolerates.

  bool operator==(const SpreadConstraint&) const = default;
};

// A Bloom filter over a pod's namespace, labels, terms and claims. With it, a pass over all pods reads only
// those that may match.
class Signature {
 public:
  static Signature Of(const Pod& pod);
  static Signature OfNamespace(std::string_view ns);
  static Signature OfLabel(std::string_view key, std::string_view value);
  static Signature OfTerm(const PodTerm& term);
  static Signature OfClaim(std::string_view name);

  Signature& operator|=(const Signature& other) {
    low_ |= other.low_;
    high_ |= other.high_;
    return *this;
  }
  bool Covers(const Signature& part) const { return ((part.low_ & ~low_) | (part.high_ & ~high_)) == 0; }
  bool operator==(const Signature&) const = default;

 private:
  static Signature OfHash(size_t hash);

  uint64_t low_ = 0;
  uint64_t high_ = 0;
};

}  // namespace cardroom
