#include "adapters/manifests/files.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "adapters/documents/printable.h"
#include "adapters/documents/snapshot.h"
#include "adapters/manifests/check_fields.h"
#include "adapters/manifests/spelling.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace cardroom::manifests {
namespace {

using documents::Printable;

// Every release that Cardroom supports serves these groups' kinds as v1 alone. Of DRA's only v1 is read.
bool HasOneVersion(const KnownKind& kind) {
  if (kind.group == kube::kDraApi) return kind.name != "DeviceTaintRule";
  return kind.group.empty() || kind.group == "apps" || kind.group == "batch" || kind.group == "policy";
}

absl::Status WrongApiVersion(const Object& object, const KnownKind& kind) {
  return object.Error(absl::StrCat("apiVersion: expected ", kind.group, kind.group.empty() ? "" : "/",
                                   HasOneVersion(kind) ? "v1" : "VERSION", ", found ",
                                   documents::Quoted(object.api_version)));
}

// Kinds such as Service and StatefulSet recur in other projects' groups, whose names have a dot.
absl::Status CheckUnknownKind(const Object& object, const std::vector<KnownKind>& kinds) {
  const std::string_view group = ApiGroup(object.api_version);
  const bool built_in = group.find('.') == std::string_view::npos;
  for (const KnownKind& kind : kinds) {
    if (kind.name == object.kind && (built_in || IsNearMiss(group, kind.group))) {
      return WrongApiVersion(object, kind);
    }
    if ((built_in || kind.group == group) && kind.name != object.kind && IsNearMiss(object.kind, kind.name))
      return object.Error("kind: is unknown; did you mean " + kind.name + "?");
  }
  return absl::OkStatus();
}

// The reader's advice is on how to save a snapshot.
std::string ForManifests(std::string message) {
  constexpr std::string_view kNoObject = "expected Kubernetes objects";
  if (const size_t at = message.find(kNoObject); at != std::string::npos)
    message.replace(at + kNoObject.size(), std::string::npos,
                    ", each a mapping with apiVersion, kind and metadata");
  return message;
}

class FileReader {
 public:
  FileReader(const std::string& default_namespace, const kube::Converter& converter)
      : default_namespace_(default_namespace), kinds_(KnownKinds(converter.kinds())) {}

  absl::Status Read(const File& file) {
    const std::string name = Printable(file.name);
    absl::Status failure;
    const auto on_object = [&](const documents::Object& object) {
      if (failure.ok()) failure = Take(name, object);
      return failure;
    };
    const auto on_warning = [&](const std::string& warning) {
      std::string message = absl::StrCat(name, ": ", warning);
      if (absl::StrReplaceAll({{": skipped an ", ": found an "}}, &message) == 0)
        return contents_.remarks.warnings.push_back(std::move(message));
      failure.Update(absl::InvalidArgumentError(message));
    };
    const absl::Status status = documents::ReadSnapshotText(file.text, {on_object, on_warning});
    if (!failure.ok() || status.ok()) return failure;
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", ForManifests(std::string(status.message()))));
  }

  // `files` is what to call them.
  absl::StatusOr<Contents> Finish(const std::string& files) {
    if (contents_.workloads.empty() && contents_.cluster_objects.empty()) {
      const std::string found = kinds_seen_.empty() ? "" : ", only " + absl::StrJoin(kinds_seen_, ", ");
      return absl::InvalidArgumentError(absl::StrCat(
          files, ": found no workload that Cardroom can expand, and no object that bears on a plan",
          Printable(found)));
    }
    if (!without_bearing_.empty()) {
      contents_.remarks.notes.push_back(
          "These kinds have no bearing on a plan: " + absl::StrJoin(without_bearing_, ", ") + ".");
    }
    return std::move(contents_);
  }

 private:
  absl::Status Take(const std::string& file, const documents::Object& read) {
    kube::FieldReader fields(read.root);
    const kube::Field metadata = fields.root()["metadata"];
    Object object{.file = file,
                  .line = read.line,
                  .api_version = Printable(read.api_version),
                  .kind = Printable(read.kind),
                  .name = Printable(metadata["name"].Text())};
    if (++object_count_ > kMaxObjects)
      return object.Error(absl::StrCat("the files have more than the limit of ", kMaxObjects, " objects"));
    if (object.api_version.empty()) return object.Error("apiVersion: is missing");
    kinds_seen_.insert(object.kind);
    const auto kind = std::ranges::find_if(kinds_, [&](const KnownKind& known) {
      return known.name == object.kind && known.group == ApiGroup(object.api_version);
    });
    if (kind == kinds_.end()) return PassOver(object);
    if (kind->bearing == Bearing::kNone) {
      without_bearing_.insert(object.kind);
      return absl::OkStatus();
    }
    if (HasOneVersion(*kind) && !object.api_version.ends_with("v1")) return WrongApiVersion(object, *kind);
    if (kind->namespaced) {
      const std::string_view stated = metadata["namespace"].Text();
      object.ns = Printable(stated.empty() ? default_namespace_ : stated);
    }
    CARDROOM_RETURN_IF_ERROR(ReadBody(read, object));
    CARDROOM_RETURN_IF_ERROR(Check(*kind, object));
    Keep(*kind, std::move(object));
    return absl::OkStatus();
  }

  absl::Status PassOver(const Object& object) {
    CARDROOM_RETURN_IF_ERROR(CheckUnknownKind(object, kinds_));
    contents_.remarks.warnings.push_back(
        absl::StrCat(object.Place(), ": Cardroom does not know what this kind of ", object.api_version,
                     " does, so the plan leaves it out"));
    return absl::OkStatus();
  }

  absl::Status ReadBody(const documents::Object& read, Object& object) {
    const std::string text = simdjson::minify(read.root);
    if (text.size() > kMaxBytesOfOne) return object.Error("it is larger than the limit of 1.5 MiB");
    bytes_ += text.size();
    if (bytes_ > kMaxBytesOfAll) return object.Error("the objects are larger than the limit of 32 MiB");
    Json& body = object.body = Json::parse(text);
    body["apiVersion"] = object.api_version;
    body["kind"] = object.kind;
    Json& metadata = body["metadata"];
    if (!metadata.is_null() && !metadata.is_object()) return absl::OkStatus();
    if (!object.ns.empty() && At(metadata, {"namespace"}).is_primitive()) metadata["namespace"] = object.ns;
    if (const std::string prefix = TextAt(metadata, {"generateName"});
        object.name.empty() && !prefix.empty()) {
      const int earlier = generated_[prefix]++;
      object.name = Printable(absl::StrCat(prefix, "new", earlier == 0 ? "" : absl::StrCat("-", earlier)));
      object.generated_name = true;
      metadata["name"] = object.name;
    }
    return absl::OkStatus();
  }

  absl::Status Check(const KnownKind& kind, const Object& object) {
    constexpr size_t kMaxUnknownFields = 8;
    Reading reading(object.body);
    std::vector<std::string> unknown =
        CheckFields(reading.root(), "apiVersion kind metadata=metadata status " + std::string(kind.members));
    reading.root()["metadata"]["name"].Name();
    if (kind.namespaced) reading.root()["metadata"]["namespace"].Name();
    unknown.resize(std::min(unknown.size(), kMaxUnknownFields));
    for (const std::string& path : unknown) {
      contents_.remarks.warnings.push_back(absl::StrCat(
          object.Place(), ": ", path, ": Cardroom does not know this field, so the plan leaves it out"));
    }
    return reading.StatusFor(object);
  }

  void Keep(const KnownKind& kind, Object object) {
    std::vector<Object>& list = kind.bearing == Bearing::kWorkload  ? contents_.workloads
                                : kind.bearing == Bearing::kRuntime ? contents_.runtimes
                                                                    : contents_.cluster_objects;
    const auto [position, added] = positions_.try_emplace(kind.group + " " + object.Title(), list.size());
    if (added) return list.push_back(std::move(object));
    Object& earlier = list[position->second];
    contents_.remarks.warnings.push_back(
        absl::StrCat(object.Place(), ": it replaces the one at line ", earlier.line, " of ", earlier.file));
    earlier = std::move(object);
  }

  const std::string& default_namespace_;
  const std::vector<KnownKind> kinds_;
  Contents contents_;
  std::map<std::string, size_t> positions_;
  std::map<std::string, int> generated_;  // How many objects have each generateName.
  std::set<std::string> kinds_seen_;
  std::set<std::string> without_bearing_;
  int64_t object_count_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<Contents> ReadFiles(const std::vector<File>& files, const std::string& default_namespace,
                                   const kube::Converter& converter) {
  FileReader reader(default_namespace, converter);
  for (const File& file : files) CARDROOM_RETURN_IF_ERROR(reader.Read(file));
  return reader.Finish(files.size() == 1 ? Printable(files.front().name)
                                         : Counted(std::ssize(files), "file"));
}

}  // namespace cardroom::manifests
