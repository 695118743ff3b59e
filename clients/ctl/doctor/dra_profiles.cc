// Whether the profiles of the schedulers that call Cardroom fit what the server does about resource claims.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/kubeapi/json.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"

namespace cardroom::doctor {
namespace {

using kubeapi::Text;
using simdjson::dom::element;

constexpr std::string_view kDraPlugin = "DynamicResources";

struct Profile {
  std::string scheduler_name = "default-scheduler";
  bool allocates = true;          // The plugin is on at some extension point.
  bool lacks_plugin = false;      // It is off where it writes allocations.
  std::set<std::string> ignored;  // NodeResourcesFit's ignoredResources and ignoredResourceGroups.

  bool Ignores(const std::string& resource) const {
    return ignored.contains(resource) || ignored.contains(resource.substr(0, resource.find('/')));
  }
};

bool CoversDraPlugin(const kubeapi::MaybeElement& plugins) {
  return std::ranges::any_of(ItemsOf(plugins), [](element plugin) {
    return Text(plugin["name"]) == kDraPlugin || Text(plugin["name"]) == "*";
  });
}

bool HasDraPluginAt(element profile, const char* point) {
  for (const char* level : {point, "multiPoint"}) {
    if (CoversDraPlugin(profile["plugins"][level]["enabled"])) return true;
    if (CoversDraPlugin(profile["plugins"][level]["disabled"])) return false;
  }
  return true;
}

Profile ReadProfile(element given) {
  Profile profile;
  if (std::string name = Text(given["schedulerName"]); !name.empty())
    profile.scheduler_name = std::move(name);
  profile.lacks_plugin = !HasDraPluginAt(given, "preBind");
  profile.allocates = !profile.lacks_plugin || HasDraPluginAt(given, "filter");
  for (const element plugin : ItemsOf(given["pluginConfig"])) {
    if (Text(plugin["name"]) != "NodeResourcesFit") continue;
    for (const char* list : {"ignoredResources", "ignoredResourceGroups"}) {
      for (const element name : ItemsOf(plugin["args"][list])) profile.ignored.insert(Text(element(name)));
    }
  }
  return profile;
}

bool IsCardrooms(element extender) {
  const std::string url = Text(extender["urlPrefix"]);
  return url.ends_with("/extender") || url.ends_with("/extender/");
}

// Whether the verb makes sure that the server serves claims.
bool IsForClaims(element extender, const char* verb) { return Text(extender[verb]).starts_with("dra/"); }

class ProfileJudge {
 public:
  ProfileJudge(const PodSurvey& pods, const kube::Converter& converter, bool serving,
               const std::map<std::string, std::string>& classes)
      : pods_(pods), converter_(converter), serving_(serving), classes_(classes) {}

  // `gate` is its scheduler's DRAExtendedResource.
  void Read(const std::string& name, element config, bool gate) {
    const std::vector<element> extenders = ItemsOf(config["extenders"]);
    const auto ours = std::ranges::find_if(extenders, IsCardrooms);
    if (ours == extenders.end()) return;
    const bool managed = !ItemsOf((*ours)["managedResources"]).empty();
    if (serving_ && managed) managed_.push_back(name);
    const bool insists = IsForClaims(*ours, "filterVerb");
    const bool always_insists = insists && IsForClaims(*ours, "preemptVerb");

    std::vector<Profile> profiles;
    for (const element profile : ItemsOf(config["profiles"])) profiles.push_back(ReadProfile(profile));
    if (profiles.empty()) profiles.emplace_back();
    for (const Profile& profile : profiles) {
      const std::string about = absl::StrCat(name, ", profile ", profile.scheduler_name);
      scheduler_names_.insert(profile.scheduler_name);
      if (serving_) {
        if (profile.allocates) allocating_.push_back(about);
        if (!profile.allocates && !always_insists) trusting_.push_back(about);
        if (!managed) NoteCounted(about, profile);
        if (!gate) NoteUnknown(about, profile);
      } else if (profile.lacks_plugin || insists) {
        lacking_.push_back(about);
      } else if (gate) {
        NoteClasses(about);
      }
    }
  }

  ProfileSurvey Result() const {
    const std::string recipe = "The chart's dra.enabled does that, and examples/dra shows it.";
    std::vector<Finding> findings;
    AddIfAny(
        findings,
        {.severity = Severity::kProblem,
         .summary = "A scheduler that calls Cardroom allocates claims itself",
         .items = allocating_,
         .advice = "Disable DynamicResources under multiPoint, or nobody is evicted for a claim. " + recipe});
    AddIfAny(findings,
             {.severity = Severity::kProblem,
              .summary = "A scheduler does not ask Cardroom about pods that have only claims",
              .items = managed_,
              .advice = "Move the names of managedResources to NodeResourcesFit's ignoredResources, or those "
                        "pods are bound without devices. " +
                        recipe});
    AddIfAny(
        findings,
        {.severity = Severity::kWarning,
         .summary = "A scheduler would bind pods without their devices if the server lost kubernetes.dra",
         .items = trusting_,
         .advice =
             "Set its extender's filterVerb to dra/filter, and its preemptVerb to dra/preempt. " + recipe});
    AddIfAny(findings,
             {.severity = Severity::kProblem,
              .summary = "A scheduler counts resources that are Cardroom's to count",
              .items = counted_,
              .advice = "List them in NodeResourcesFit's ignoredResources, or it refuses nodes on which "
                        "their pods would fit."});
    AddIfAny(
        findings,
        {.severity = Severity::kWarning,
         .summary = "A scheduler's feature gate DRAExtendedResource is off, so it finds these on no node",
         .items = unknown_,
         .advice = "Turn that gate on, with the chart in kubeScheduler.featureGates. Until then their "
                   "pods stay pending."});
    AddIfAny(findings,
             {.severity = Severity::kProblem,
              .summary = "A scheduler leaves claims to Cardroom, which does not serve them",
              .items = lacking_,
              .advice = "Its GPU pods wait, or are bound without the devices that they claim. Give it the "
                        "config for a server without kubernetes.dra, or set that. If the server has it, give "
                        "its --config."});
    AddIfAny(findings,
             {.severity = HasSharingPods() ? Severity::kProblem : Severity::kWarning,
              .summary = "A scheduler refuses pods that share a card, saying \"cannot fit resource\"",
              .items = refusing_,
              .advice = "Turn its feature gate DRAExtendedResource off, as docs/kube-scheduler.md says, or "
                        "have Cardroom serve claims."});
    if (serving_ && scheduler_names_.empty()) {
      findings.push_back({.severity = Severity::kWarning,
                          .summary = "No scheduler that calls Cardroom was found, so no profile was checked",
                          .advice = "Compare your scheduler's config with examples/dra."});
    }
    return {.scheduler_names = scheduler_names_, .findings = std::move(findings)};
  }

 private:
  bool IsCards(const std::string& resource) const { return IsServedResource(converter_, resource); }

  void NoteCounted(const std::string& about, const Profile& profile) {
    std::set<std::string> names = {converter_.options().whole_gpu_resource};
    const auto asked = pods_.resources_by_scheduler.find(profile.scheduler_name);
    if (asked != pods_.resources_by_scheduler.end()) {
      for (const std::set<std::string>& of_pod : asked->second) names.insert(of_pod.begin(), of_pod.end());
    }
    std::erase_if(names, [&](const std::string& name) { return !IsCards(name) || profile.Ignores(name); });
    if (!names.empty()) counted_.push_back(absl::StrCat(about, ": ", absl::StrJoin(names, ", ")));
  }

  // Without the gate, NodeResourcesFit finds these on no node that has them only as devices.
  void NoteUnknown(const std::string& about, const Profile& profile) {
    std::set<std::string> names = pods_.class_resources;
    for (const auto& [resource, name] : classes_) {
      if (!IsCards(resource) && !profile.Ignores(resource)) names.insert(resource);
    }
    if (!names.empty()) unknown_.push_back(absl::StrCat(about, ": ", absl::StrJoin(names, ", ")));
  }

  void NoteClasses(const std::string& about) {
    for (const auto& [resource, name] : classes_) {
      if (IsCards(resource))
        refusing_.push_back(absl::StrCat(about, ": DeviceClass ", name, " stands for ", resource));
    }
  }

  // Whether some pod asks for a resource that a class stands for, and for another of Cardroom's.
  bool HasSharingPods() const {
    const auto has_class = [&](const std::string& name) { return classes_.contains(name); };
    const auto lacks_class = [&](const std::string& name) { return IsCards(name) && !has_class(name); };
    return std::ranges::any_of(pods_.resources_by_scheduler, [&](const auto& of_scheduler) {
      return std::ranges::any_of(of_scheduler.second, [&](const std::set<std::string>& asked) {
        return std::ranges::any_of(asked, has_class) && std::ranges::any_of(asked, lacks_class);
      });
    });
  }

  const PodSurvey& pods_;
  const kube::Converter& converter_;
  const bool serving_;
  const std::map<std::string, std::string>& classes_;
  std::set<std::string> scheduler_names_;
  std::vector<std::string> allocating_;
  std::vector<std::string> managed_;
  std::vector<std::string> trusting_;
  std::vector<std::string> counted_;
  std::vector<std::string> unknown_;
  std::vector<std::string> lacking_;
  std::vector<std::string> refusing_;
};

}  // namespace

absl::StatusOr<ProfileSurvey> SurveyProfiles(kubeapi::Client& api, const PodSurvey& pods,
                                             const kube::Converter& converter, bool serving,
                                             const std::map<std::string, std::string>& classes) {
  ProfileJudge judge(pods, converter, serving, classes);
  for (const auto& mounted : pods.profile_configs) {
    CARDROOM_RETURN_IF_ERROR(ForEachConfig(api, mounted.first, [&](const std::string& name, element config) {
      judge.Read(name, config, mounted.second);
    }));
  }
  return judge.Result();
}

}  // namespace cardroom::doctor
