#include "adapters/manifests/check_fields.h"

#include <algorithm>
#include <set>

#include "adapters/manifests/shapes.h"
#include "adapters/manifests/spelling.h"

namespace cardroom::manifests {
namespace {

void CheckString(const Part& part) {
  if (part.json().is_primitive() && !part.json().is_string()) return part.WarnExpected("a string in quotes");
  part.Text();
}

// The converter reads the amount.
void CheckResourceName(const Part& amount) {
  const std::string_view name = amount.key();
  if (name.find('/') == std::string_view::npos && name != "cpu" && name != "memory" &&
      name != "ephemeral-storage" && !name.starts_with("hugepages-"))
    amount.Warn("is no resource; expected cpu, memory, ephemeral-storage or a name such as nvidia.com/gpu");
}

void CheckRequestsAgainstLimits(const Part& resources) {
  for (const Part& request : resources["requests"].Members()) {
    const Part limit = resources["limits"][request.key()];
    const bool exact = request.key().find('/') != std::string_view::npos &&
                       request.key().find("kubernetes.io/") == std::string_view::npos;
    if (exact && request.present() && !limit.present())
      request.Warn("needs an equal entry in limits, or the API server refuses the pod");
    const std::optional<kube::Quantity> asked = request.Amount();
    const std::optional<kube::Quantity> most = limit.Amount();
    if (!asked || !most) continue;
    const auto order = std::pair(asked->value, asked->milli) <=> std::pair(most->value, most->milli);
    if (exact ? std::is_neq(order) : std::is_gt(order))
      request.Warn(exact ? "must equal its limit" : "exceeds its limit");
  }
}

void CheckPodClaims(const Part& pod) {
  std::set<std::string> names;
  for (const Part& claim : pod["resourceClaims"].Items()) {
    names.emplace(claim["name"].Text());
    if (!claim["resourceClaimName"].present() && !claim["resourceClaimTemplateName"].present())
      claim.Warn("expected exactly one of resourceClaimName and resourceClaimTemplateName");
  }
  for (const char* list : {"initContainers", "containers"}) {
    for (const Part& container : pod[list].Items()) {
      for (const Part& claim : container["resources"]["claims"].Items()) {
        if (!names.contains(std::string(claim["name"].Text())))
          claim["name"].WarnExpected("a name from the pod's resourceClaims");
      }
    }
  }
}

class FieldChecker {
 public:
  void CheckMembers(const Part& part, const std::vector<Member>& members) {
    for (const Part& field : part.Members()) {
      const auto known = std::ranges::find(members, field.key(), &Member::name);
      if (known == members.end()) {
        CheckUnknown(field, members);
      } else if (field.present() && !known->shape.empty()) {
        CheckMember(field, *known);
      }
    }
    for (const Member& member : members) {
      if (member.required && part[member.name].json().empty()) part[member.name].Warn("is missing or empty");
    }
  }

  std::vector<std::string> unknown;

 private:
  void CheckUnknown(const Part& field, const std::vector<Member>& members) {
    const bool open = members.back().name == "...";
    if (open && members.size() == 1) return;
    for (const Member& member : members) {
      if (IsNearMiss(field.key(), member.name))
        return field.Warn("is no field; did you mean " + std::string(member.name) + "?");
    }
    if (open) return;
    if (const std::string_view home = HomeOf(field.key()); !home.empty())
      return field.Warn("is no field here; it belongs in " + std::string(home));
    unknown.push_back(field.Path());
  }

  void CheckMember(const Part& field, const Member& member) {
    if (member.form == Member::Form::kOne) return CheckShape(field, member.shape);
    for (const Part& entry : member.form == Member::Form::kList ? field.Items() : field.Members())
      CheckShape(entry, member.shape);
  }

  void CheckShape(const Part& part, std::string_view shape) {
    if (shape == "amount") return CheckResourceName(part);
    if (shape == "string") return part.present() ? CheckString(part) : void();
    if (!part.is_mapping()) return part.WarnExpected("a mapping");
    CheckMembers(part, MembersOf(shape));
    if (shape == "resources") CheckRequestsAgainstLimits(part);
    if (shape == "pod") CheckPodClaims(part);
  }
};

}  // namespace

std::vector<std::string> CheckFields(const Part& part, std::string_view members) {
  FieldChecker checker;
  checker.CheckMembers(part, ParseMembers(members));
  return std::move(checker.unknown);
}

}  // namespace cardroom::manifests
