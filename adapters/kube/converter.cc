#include "adapters/kube/converter.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "adapters/documents/document.h"
#include "adapters/documents/printable.h"
#include "adapters/documents/snapshot.h"
#include "adapters/kube/readers.h"
#include "core/base/status.h"

namespace cardroom::kube {
namespace {

// The kinds that belong to no dialect. To read another, add it here, to Value, and to apply.cc.
std::vector<KindReader> CommonKinds() {
  return {
      {{"v1", "Node", "nodes"}, ReadNode},
      {{"v1", "Pod", "pods", /*namespaced=*/true}, ReadPod},
      {{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", /*namespaced=*/true},
       [](const Field& object, const Context&) { return ReadBudget(object); }},
      {{"scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"},
       [](const Field& object, const Context&) { return ReadPriorityClass(object); }},
      {{"cardroom.io/v1alpha1", "PreemptionPolicy", "preemptionpolicies", /*namespaced=*/false,
        /*optional=*/true},
       [](const Field& object, const Context&) { return ReadPreemptionPolicy(object); }},
  };
}

std::string_view Group(std::string_view api_version) {
  const size_t slash = api_version.find('/');
  return api_version.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// Other API groups have kinds named Node or Pod too. No group at all is taken for a slip of the pen.
bool IsOfKind(const documents::Object& object, const Kind& kind) {
  const std::string_view group = Group(object.api_version);
  return object.kind == kind.name && (group.empty() || group == Group(kind.api_version));
}

bool IsOtherVersion(const documents::Object& object, const KindReader& reader) {
  const auto version = [](std::string_view api_version) {
    return api_version.substr(api_version.find('/') + 1);
  };
  return reader.read_other_version && !object.api_version.empty() &&
         version(object.api_version) != version(reader.kind.api_version);
}

// Unknown kinds pass in silence, but a mistyped "pod" would leave its cards looking free.
Conversion Ignore(const documents::Object& object, const std::vector<KindReader>& readers) {
  std::string letters;
  std::ranges::copy_if(object.kind, std::back_inserter(letters), absl::ascii_isalnum);
  for (const KindReader& reader : readers) {
    if (object.kind == reader.kind.name || !absl::EqualsIgnoreCase(letters, reader.kind.name)) continue;
    return {.warnings = {"line " + std::to_string(object.line) + ": the kind " +
                         documents::Quoted(object.kind) +
                         " is unknown, so the object is ignored; did you mean " + reader.kind.name + "?"}};
  }
  return {};
}

// A pod without a name still takes room, and one sent by hand still deserves an answer.
void CompleteIdentity(Pod& pod, int64_t line) {
  if (pod.name.empty()) {
    pod.name = !pod.uid.empty() ? pod.uid : line > 0 ? "unnamed-at-line-" + std::to_string(line) : "unnamed";
    pod.unreadable = pod.unreadable || !pod.node.empty();
  }
  if (pod.uid.empty()) pod.uid = pod.Key();
}

// "Pod ml/a", or "Pod at line 7".
std::string Title(const Kind& kind, const Field& root, int64_t line) {
  const std::string name = root["metadata"]["name"].String();
  if (name.empty()) return line > 0 ? kind.name + " at line " + std::to_string(line) : kind.name;
  return kind.name + " " + documents::Printable(kind.namespaced ? NamespaceOf(root) + "/" + name : name);
}

}  // namespace

const Dialect* Context::Find(DialectId id, std::string_view family) const {
  const auto found = std::ranges::find_if(
      dialects, [&](const auto& dialect) { return dialect->id() == id && dialect->family() == family; });
  return found == dialects.end() ? nullptr : found->get();
}

Resources Context::ToResources(const Amounts& amounts, int64_t most) const {
  Resources resources;
  for (const auto& [name, stated] : amounts) {
    const int64_t amount = std::min(stated, most);
    if (name == "cpu") {
      resources.cpu_millis = amount;
    } else if (name == "memory") {
      resources.memory = amount;
    } else if (name == "ephemeral-storage") {
      resources.ephemeral_storage = amount;
    } else if (IsGpuResource(name)) {
      resources.devices.push_back({std::string(name), amount});
    } else if (amount > 0 && name != "pods") {
      resources.extended.push_back({std::string(name), amount});
    }
  }
  return resources;
}

struct Converter::State {
  Context context;
  std::vector<KindReader> readers;
};

Converter::Converter(Options options, std::vector<std::shared_ptr<const Dialect>> dialects) {
  State state{{std::move(options), std::move(dialects)}, CommonKinds()};
  Context& context = state.context;
  context.names.Add(context.options.whole_gpu_resource, {.counted = true});
  for (const std::string& name : context.options.counted_resources)
    context.names.Add(name, {.counted = true});
  for (size_t i = 0; i < context.dialects.size(); ++i) {
    for (const std::string& name : context.dialects[i]->resource_names())
      context.names.Add(name, {.owners = uint64_t{1} << i});
  }
  AddUnservedVendors(context.names);
  for (const auto kinds : {GroupKinds, StorageKinds, TopologyKinds})
    std::ranges::move(kinds(), std::back_inserter(state.readers));
  for (const auto& dialect : state.context.dialects) {
    for (const Kind& kind : dialect->kinds()) {
      const auto read = [dialect, kind](const Field& object, const Context& shared) {
        Value value = dialect->ReadObject(kind, object);
        if (auto* quota = std::get_if<ElasticQuota>(&value); quota != nullptr && shared.options.teams)
          quota->team = ReadKoordinatorTeam(object, *quota, shared);
        return value;
      };
      state.readers.push_back({kind, read});
    }
  }
  if (context.options.teams) state.readers.push_back(TeamKind());
  if (context.options.claims) std::ranges::move(DeviceKinds(), std::back_inserter(state.readers));
  state_ = std::make_shared<const State>(std::move(state));
}

Conversion Converter::Convert(const documents::Object& object) const {
  return Convert(object, [](const Field&) {});
}

Conversion Converter::Convert(const documents::Object& object,
                              absl::FunctionRef<void(const Field&)> inspect) const {
  const auto reader =
      std::ranges::find_if(state_->readers, [&](const KindReader& r) { return IsOfKind(object, r.kind); });
  if (reader == state_->readers.end()) return Ignore(object, state_->readers);
  FieldReader fields(object.root);
  const Field root = fields.root();
  const Field name = root["metadata"]["name"];
  const bool named = !name.Text().empty();
  if (!named) name.WarnExpected("a name");

  Conversion conversion;
  // Even without a name, a pod takes room and a policy was meant to forbid something.
  if (named || object.kind == "Pod" || object.kind == "PreemptionPolicy")
    conversion.value =
        (IsOtherVersion(object, *reader) ? reader->read_other_version : reader->read)(root, state_->context);
  if (auto* pod = std::get_if<Pod>(&conversion.value)) CompleteIdentity(*pod, object.line);
  if (auto* devices = std::get_if<Devices>(&conversion.value)) Normalize(devices->gpus, root);
  const std::string title = fields.warnings().empty() ? "" : Title(reader->kind, root, object.line);
  for (const std::string& warning : fields.warnings()) conversion.warnings.push_back(title + ": " + warning);
  if (!conversion.ignored()) inspect(root);
  return conversion;
}

absl::StatusOr<std::vector<Conversion>> Converter::ConvertText(std::string_view text) const {
  std::vector<Conversion> conversions;
  const auto on_object = [&](const documents::Object& object) {
    conversions.push_back(Convert(object));
    return absl::OkStatus();
  };
  const auto on_warning = [&](const std::string& warning) { conversions.push_back({.warnings = {warning}}); };
  CARDROOM_RETURN_IF_ERROR(documents::ReadSnapshotText(text, {on_object, on_warning}));
  return conversions;
}

absl::StatusOr<Conversion> Converter::ConvertOne(std::string_view kind, std::string_view text) const {
  CARDROOM_ASSIGN(document, documents::Document::Parse(text));
  const simdjson::dom::element root = document.root();
  if (!root.is_object()) return absl::InvalidArgumentError("expected a " + std::string(kind) + " object");
  if (std::string_view stated; !root["kind"].get(stated) && !stated.empty() && stated != kind) {
    return absl::InvalidArgumentError("expected a " + std::string(kind) + ", found the kind " +
                                      documents::Quoted(stated));
  }
  Conversion conversion = Convert({.root = root, .kind = kind});
  if (conversion.ignored()) return absl::InvalidArgumentError(conversion.warnings.front());
  return conversion;
}

Converter Converter::Changed(absl::FunctionRef<void(State&)> change) const {
  auto state = std::make_shared<State>(*state_);
  change(*state);
  Converter converter = *this;
  converter.state_ = std::move(state);
  return converter;
}

Converter Converter::ForRequests() const {
  return Changed([](State& state) { state.context.for_requests = true; });
}

Converter Converter::WithReplacements() const {
  return Changed([](State& state) { state.context.with_replacements = true; });
}

const Options& Converter::options() const { return state_->context.options; }

std::vector<Kind> Converter::kinds() const {
  std::vector<Kind> kinds;
  for (const KindReader& reader : state_->readers) kinds.push_back(reader.kind);
  return kinds;
}

std::vector<std::string> Converter::GpuResourceNames() const { return state_->context.names.All(); }

ResourceRole Converter::RoleOf(std::string_view resource) const {
  return state_->context.names.RoleOf(resource);
}

const Dialect* Converter::dialect(DialectId id) const { return state_->context.Find(id); }

Record Converter::WriteRecord(const Allocation& allocation) const {
  if (allocation.cards.empty()) return {};
  const Dialect* writer = state_->context.Find(allocation.inventory.dialect, allocation.cards.front().family);
  return writer == nullptr ? Record{} : writer->WriteRecord(allocation);
}

}  // namespace cardroom::kube
