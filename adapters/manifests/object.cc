#include "adapters/manifests/object.h"

#include <limits>

#include "adapters/documents/snapshot.h"

namespace cardroom::manifests {

std::string Object::Title() const {
  return name.empty() ? kind : kind + " " + (ns.empty() ? "" : ns + "/") + name;
}

std::string Object::Place() const { return file + ": line " + std::to_string(line) + ": " + Title(); }

absl::Status Object::Error(std::string_view problem) const {
  return absl::InvalidArgumentError(Place() + ": " + std::string(problem));
}

Part Part::operator[](std::string_view key) const { return {Field::operator[](key), At(*json_, {key})}; }

std::vector<Part> Part::Items() const {
  std::vector<Part> items;
  for (const Field& item : Field::Items()) items.emplace_back(item, (*json_)[items.size()]);
  return items;
}

std::vector<Part> Part::Members() const {
  std::vector<Part> members;
  for (const Field& member : Field::Members()) members.emplace_back(member, At(*json_, {member.key()}));
  return members;
}

int64_t Part::Count(int64_t otherwise, int64_t least) const {
  return Integer(least, std::numeric_limits<int32_t>::max()).value_or(otherwise);
}

std::string Part::Name() const {
  constexpr size_t kMaxName = 253;
  const std::string_view text = Text();
  if (!text.empty() && text.size() <= kMaxName &&
      text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string_view::npos)
    return std::string(text);
  WarnExpected(text.empty() ? "a name" : "a name of at most 253 lower-case letters, digits, '-' and '.'");
  return "";
}

Reading::Reading(const Json& body) : body_(body), element_(parser_.parse(body.dump())), reader_(element_) {}

absl::Status Reading::StatusFor(const Object& object) const {
  return reader_.warnings().empty() ? absl::OkStatus() : object.Error(reader_.warnings().front());
}

const Json& At(const Json& json, std::initializer_list<std::string_view> keys) {
  static const Json kNothing;
  const Json* at = &json;
  for (const std::string_view key : keys) {
    const auto found = at->find(key);
    if (found == at->end()) return kNothing;
    at = &*found;
  }
  return *at;
}

std::string TextAt(const Json& json, std::initializer_list<std::string_view> keys) {
  const Json& found = At(json, keys);
  return found.is_string() ? found.get<std::string>() : "";
}

std::string_view ApiGroup(std::string_view api_version) {
  const size_t slash = api_version.find('/');
  return api_version.substr(0, slash == std::string_view::npos ? 0 : slash);
}

kube::Conversion Convert(const Json& body, const kube::Converter& converter) {
  const Reading reading(body);
  const std::string kind = TextAt(body, {"kind"});
  const std::string api_version = TextAt(body, {"apiVersion"});
  kube::Conversion conversion = converter.Convert({reading.element(), kind, api_version});
  for (std::string& warning : conversion.warnings) warning.erase(0, warning.find(": ") + 2);
  return conversion;
}

}  // namespace cardroom::manifests
