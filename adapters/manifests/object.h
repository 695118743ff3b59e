// An object of a manifest, and how to read it, as fields with paths and as JSON that can be changed.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "adapters/kube/converter.h"
#include "adapters/kube/field.h"

namespace cardroom::manifests {

using Json = nlohmann::json;

// All of its strings but those in `body` are safe to print.
struct Object {
  std::string file;
  int64_t line = 0;
  std::string api_version;
  std::string kind;
  std::string ns;  // Empty if the kind has none.
  std::string name;
  bool generated_name = false;  // It has only a generateName, so it is new whatever the cluster has.
  Json body;                    // With `ns` and `name` filled in.

  std::string Title() const;  // "Job ml/train".
  std::string Place() const;  // "job.yaml: line 1: Job ml/train".
  absl::Status Error(std::string_view problem) const;
};

// Safe to print.
struct Remarks {
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// A field that also gives its value as JSON.
class Part : public kube::Field {
 public:
  Part(const kube::Field& field, const Json& json) : kube::Field(field), json_(&json) {}

  Part operator[](std::string_view key) const;
  std::vector<Part> Items() const;
  std::vector<Part> Members() const;

  const Json& json() const { return *json_; }
  int64_t Count(int64_t otherwise, int64_t least = 0) const;
  // Warns, and is empty, unless it is a name that an API server takes.
  std::string Name() const;

 private:
  const Json* json_;
};

// Keeps what the parts of `body`, which must outlive it, point into.
class Reading {
 public:
  explicit Reading(const Json& body);

  Part root() { return {reader_.root(), body_}; }
  simdjson::dom::element element() const { return element_; }
  // The first warning of any part, as an error of `object`.
  absl::Status StatusFor(const Object& object) const;

 private:
  const Json& body_;
  simdjson::dom::parser parser_;
  simdjson::dom::element element_;
  kube::FieldReader reader_;
};

// What lies at the end of these keys. Null if nothing does.
const Json& At(const Json& json, std::initializer_list<std::string_view> keys);
// Likewise, and empty unless that is a string.
std::string TextAt(const Json& json, std::initializer_list<std::string_view> keys);

// "apps" for "apps/v1", and empty for "v1".
std::string_view ApiGroup(std::string_view api_version);

// The warnings start with the field's path.
kube::Conversion Convert(const Json& body, const kube::Converter& converter);

}  // namespace cardroom::manifests
