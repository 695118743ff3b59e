// The JSON of kube-scheduler's extender protocol (k8s.io/kube-scheduler/extender/v1).
//
// It is read as Go reads it: keys in any letter case, null as absent, and the last of a repeated key.
// Errors are InvalidArgument and name the field. What is read points into the parsed document.
#pragma once

#include <simdjson.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::shim {

struct PodArg {
  simdjson::dom::element json;
  std::vector<std::string_view> extended_resources;  // Those that some container asks for, and kAnyClaim.
};

// Of filter, prioritize and fit.
struct NodeArgs {
  PodArg pod;
  std::vector<std::string_view> names;
  bool whole = false;                           // They came as `Nodes`, not as `NodeNames`.
  std::vector<simdjson::dom::element> objects;  // If whole: one for each name.
  simdjson::dom::element offer;                 // `Nodes` or `NodeNames`.
};

struct NodeVictims {
  std::string_view node;
  std::vector<std::string_view> uids;
  int64_t budget_violations = 0;
};

struct PreemptArgs {
  PodArg pod;
  std::vector<NodeVictims> nodes;
};

struct BindArgs {
  std::string pod;  // "namespace/name".
  std::string uid;
  std::string node;
};

absl::StatusOr<PodArg> ReadPodArg(simdjson::dom::element pod);
absl::StatusOr<NodeArgs> ReadNodeArgs(simdjson::dom::object body);
absl::StatusOr<PreemptArgs> ReadPreemptArgs(simdjson::dom::object body);
absl::StatusOr<BindArgs> ReadBindArgs(simdjson::dom::object body);

// Positions are in NodeArgs::names.
struct Refusal {
  std::span<const int32_t> positions;
  std::string reason;
  bool resolvable = false;
};

struct FilterResult {
  std::span<const int32_t> passed;
  std::vector<Refusal> refused;
  std::string error;
};

// Names the nodes in the form in which they were offered. Positions out of range are left out.
std::string WriteFilterResult(const NodeArgs& args, const FilterResult& result);
// Passes the offer as it came.
std::string WriteWholeOffer(const NodeArgs& args);
// `scores` are from 0 to 100, and 0 where there is none.
std::string WritePriorities(const NodeArgs& args, std::span<const float> scores);
// A scheduler ignores `error`. It is for people.
std::string WritePreemptResult(std::span<const NodeVictims> nodes, std::string_view error = {});

}  // namespace cardroom::shim
