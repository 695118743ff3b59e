// Labels, and the selectors that match them, with Kubernetes' meaning.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cardroom {

// An immutable set of labels, packed into one allocation because every pod has one.
class Labels {
 public:
  using Pair = std::pair<std::string_view, std::string_view>;

  Labels() = default;
  // Copies the text. Of two pairs with one key the first counts.
  explicit Labels(std::vector<Pair> pairs);
  Labels(std::initializer_list<Pair> pairs) : Labels(std::vector<Pair>(pairs)) {}

  std::optional<std::string_view> Get(std::string_view key) const;
  // Sorted by key. The views last as long as this object.
  std::vector<Pair> Pairs() const;
  void Prefetch() const { __builtin_prefetch(packed_.data()); }

  bool operator==(const Labels&) const = default;

 private:
  std::string packed_;
};

// One condition on one label. `matchLabels` and `nodeSelector` entries are kIn with one value.
struct Requirement {
  enum class Op : uint8_t { kIn, kNotIn, kExists, kDoesNotExist, kGt, kLt };

  std::string key;
  Op op = Op::kIn;
  std::vector<std::string> values;

  // `value` is the label's value, or nothing where the label is absent.
  bool Accepts(std::optional<std::string_view> value) const;
  auto operator<=>(const Requirement&) const = default;
};

// All requirements must hold, so an empty selector matches everything.
struct Selector {
  std::vector<Requirement> requirements;
  // Set for what Kubernetes takes as matching nothing: a null selector, an empty node selector term.
  bool matches_nothing = false;

  bool Matches(const Labels& labels) const;
  auto operator<=>(const Selector&) const = default;
};

// In a node selector, the key that stands for `matchFields` on the node's name. No label can have it.
inline constexpr std::string_view kNodeNameField = "field:metadata.name";

// Node selectors of which one must match, if there are any.
using NodeTerms = std::vector<Selector>;

}  // namespace cardroom
