// Both kinds of ElasticQuota, as the teams that they declare.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"
#include "core/model/mig_size.h"

namespace cardroom::kube {
namespace {

// More than any cluster has. Koordinator's own quotas say "unlimited" with far larger numbers.
constexpr int64_t kMostCardThousandths = int64_t{1000} << 20;

// A name that says a number of cards.
struct CardCount {
  std::string_view vendor;
  // Names of one spelling stand for different cards, and add up. Other spellings say the same once more.
  std::string_view spelling;
  std::pair<int32_t, int32_t> part = {1, 1};  // Of a card, for each one of it.
};

bool HasAnyPart(std::string_view name, std::initializer_list<std::string_view> parts) {
  const std::string lower = absl::AsciiStrToLower(Absl(name));
  return std::ranges::any_of(parts,
                             [&](std::string_view part) { return absl::StrContains(lower, Absl(part)); });
}

std::optional<CardCount> AsCardCount(std::string_view name, const Context& context) {
  if (name.starts_with(kClassResourcePrefix)) {
    const std::string_view device_class = name.substr(kClassResourcePrefix.size());
    if (!IsCardDriver(context.options, device_class)) return std::nullopt;
    return CardCount{VendorOf(device_class), kClassResourcePrefix};
  }
  if (!context.IsGpuResource(name)) return std::nullopt;
  const std::string_view domain = name.substr(0, name.find('/'));
  const std::string_view word = name.substr(domain.size() + 1);
  if (domain == "koordinator.sh" || domain == "kubernetes.io") {
    if (word != "gpu" && word != "gpu-core" && word != "gpu-memory-ratio") return std::nullopt;
    return CardCount{VendorOf(name), name, {1, 100}};
  }
  if (HasAnyPart(word, {"mem", "core", ".shared", "priority"})) return std::nullopt;
  if (word.starts_with("mig-")) return CardCount{VendorOf(name), domain, PartByProfile("", word.substr(4))};
  return CardCount{VendorOf(name), domain};
}

// By vendor. An unreadable amount is zero. A name that seems to be about cards and counts none is a slip,
// which would otherwise leave the team without a guarantee or a limit. Memory and cores may stand beside a
// count.
std::vector<NamedAmount> ReadCards(const Field& list, const Context& context, std::string& problem) {
  std::map<std::string_view, std::map<std::string_view, int64_t>> sums;
  const std::vector<Field> entries = list.Members();
  for (const Field& entry : entries) {
    const std::optional<CardCount> count = AsCardCount(entry.key(), context);
    if (!count) continue;
    const auto [part, whole] = count->part;
    const int64_t stated = entry.Thousandths(kMostCardThousandths * whole).value_or(0);
    if (!entry.present()) entry.WarnExpected("a quantity");
    sums[count->vendor][count->spelling] += DivideUp(stated * part, whole);
  }
  for (const Field& entry : entries) {
    const std::string_view name = entry.key();
    const bool known = context.IsGpuResource(name);
    // Replicas are further cards, but of no known number.
    const bool replicas = name.ends_with(".shared") && context.names.RoleOf(name).counted;
    const bool beside_count = known && !replicas && sums.contains(VendorOf(name));
    if (!problem.empty() || beside_count || AsCardCount(name, context) ||
        !(known || HasAnyPart(name, {"gpu"})))
      continue;
    problem = entry.Describe("this is no number of cards; state one, such as " +
                             documents::Printable(context.options.whole_gpu_resource) + ": 2");
  }
  std::vector<NamedAmount> cards;
  for (const auto& [vendor, spellings] : sums) {
    const auto lowest = std::ranges::min_element(spellings, {}, [](const auto& sum) { return sum.second; });
    cards.push_back({documents::Printable(vendor), lowest->second});
  }
  return cards;
}

std::vector<NamedAmount> ReadStated(const Field& list) {
  std::vector<NamedAmount> stated;
  for (const auto& [name, amount] : ReadAmounts(list, 0)) stated.push_back({std::string(name), amount});
  return stated;
}

// `read_more` may warn too.
TeamQuota ReadTeam(const Field& object, const Context& context,
                   absl::FunctionRef<void(TeamQuota&)> read_more) {
  TeamQuota quota{.object = NamespaceOf(object) + "/" + object["metadata"]["name"].String()};
  const std::optional<std::string> warning = object.reader().FirstWarningOf([&] {
    const Field spec = object["spec"];
    quota.min = ReadCards(spec["min"], context, quota.problem);
    quota.max = ReadCards(spec["max"], context, quota.problem);
    for (const Field& field : spec.Members()) {
      if (field.key() != "min" && field.key() != "max") field.Warn("unknown field; there are min and max");
    }
    if (!spec["min"].present() && !spec["max"].present()) spec.Warn("it has neither min nor max");
    read_more(quota);
  });
  if (warning) quota.problem = *warning;
  return quota;
}

}  // namespace

KindReader TeamKind() {
  const auto read = [](const Field& object, const Context& context) {
    return ReadTeam(object, context, [&](TeamQuota& quota) {
      quota.team = NamespaceOf(object);
      quota.namespaces = {quota.team};
      quota.stated_min = ReadStated(object["spec"]["min"]);
      quota.stated_max = ReadStated(object["spec"]["max"]);
      // To CapacityScheduling a list without these allows none of them, and a missing `max` allows all.
      for (const char* name : {"cpu", "memory", "ephemeral-storage"}) {
        if (object["spec"]["max"].present() && !object["spec"]["max"][name].present())
          quota.stated_max.push_back({name, 0});
      }
    });
  };
  return {{std::string(kPluginsApi) + "/v1alpha1", "ElasticQuota", "elasticquotas", /*namespaced=*/true,
           /*optional=*/true},
          read};
}

TeamQuota ReadKoordinatorTeam(const Field& object, const ElasticQuota& quota, const Context& context) {
  // koord-scheduler makes these itself, for the top of its tree and for the pods of no team.
  const auto is_built_in = [](std::string_view name) {
    return name == "koordinator-root-quota" || name == "koordinator-system-quota" ||
           name == "koordinator-default-quota";
  };
  if (is_built_in(quota.name)) return {.object = quota.ns + "/" + quota.name, .of_koordinator = true};
  return ReadTeam(object, context, [&](TeamQuota& team) {
    const Field metadata = object["metadata"];
    team.of_koordinator = true;
    team.team = quota.name;
    team.parent = metadata["labels"]["quota.scheduling.koordinator.sh/parent"].String();
    if (is_built_in(team.parent)) team.parent.clear();
    const Field list = metadata["annotations"]["quota.scheduling.koordinator.sh/namespaces"];
    // The namespaces that a malformed list names belong to a broken team, so that nothing is evicted by it.
    if (!list.Text().empty() &&
        !list.ReadJsonOrWarn([&](const Field& names) { team.namespaces = names.Strings(); }))
      team.namespaces =
          absl::StrSplit(Absl(list.Text()), absl::ByAnyChar("[]{}'\",; \t\n"), absl::SkipEmpty());
    if (quota.name == quota.ns) team.namespaces.push_back(quota.ns);
  });
}

}  // namespace cardroom::kube
