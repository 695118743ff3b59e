#include "server/snapshot/anonymizer.h"

#include <span>
#include <thread>
#include <utility>

#include "adapters/kube/converter.h"
#include "server/snapshot/json_text.h"

namespace cardroom::snapshot {
namespace {

using simdjson::dom::element;

// Unset outside the spec and the status of an object of resource.k8s.io. Only its root has such a kind.
std::optional<Format> FormatInDeviceObject(std::string_view key, element value, Format of_mapping,
                                           element mapping) {
  if (of_mapping == Format::kDeviceMap) {
    if (!value.is_object()) return Format::kSetting;
    return DescriptiveFormat(key.substr(key.find('/') + 1)).value_or(Format::kOfSlice);
  }
  if (of_mapping == Format::kOfModel || of_mapping == Format::kOfProfile) {
    if (key != "string") return DeviceFieldFormat(key, Format::kOfSlice);
    return of_mapping == Format::kOfModel ? Format::kKept : Format::kProfile;
  }
  if (of_mapping == Format::kOfClaim && key == "requests" && value.is_object()) return Format::kDeviceMap;
  if (of_mapping == Format::kOfSlice || of_mapping == Format::kOfClaim)
    return DeviceFieldFormat(key, of_mapping);
  if (key != "spec" && key != "status") return std::nullopt;
  const std::string_view kind = TextOf(mapping["kind"]);
  if (kind == "ResourceSlice") return Format::kOfSlice;
  if (kind.starts_with("ResourceClaim") || kind == "DeviceClass" || kind == "DeviceTaintRule")
    return Format::kOfClaim;
  return std::nullopt;
}

// Copies a tree as JSON, with its texts passed through a Renamer.
class TreeRenamer {
 public:
  // `in_text` is for JSON that a string holds. Its own strings are never taken for JSON.
  TreeRenamer(Renamer& renamer, std::string& out, bool in_text = false)
      : renamer_(renamer), out_(out), in_text_(in_text) {}

  // `parent` is the mapping that holds the value, or its list.
  void Write(element value, Format format, element parent) {
    if (value.is_object()) {
      out_ += '{';
      for (const auto [key, member] : simdjson::dom::object(value)) WriteMember(key, member, format, value);
      out_ += '}';
    } else if (value.is_array()) {
      out_ += '[';
      for (const element item : simdjson::dom::array(value)) {
        AppendComma(out_);
        Write(item, format, parent);
      }
      out_ += ']';
    } else if (value.is_string() && format != Format::kKept) {
      RenameText(TextOf(value), format, parent);
      WriteRenamed();
    } else if (!renamer_.learning()) {
      AppendScalar(value, out_);
    }
  }

 private:
  void WriteMember(std::string_view key, element value, Format format, element mapping) {
    AppendComma(out_);
    if (format == Format::kLabels) {
      renamer_.Append(key, Format::kKey, text_);
    } else if (format == Format::kAmounts) {
      renamer_.AppendResource(key, text_);
    } else if (format == Format::kByName || format == Format::kDeviceMap) {
      renamer_.Append(key, format == Format::kByName ? Format::kName : Format::kDeviceKey, text_);
    } else if (!renamer_.learning()) {
      text_ = key;
    }
    WriteRenamed();
    out_ += ':';
    if (format == Format::kLabels && value.is_string()) {
      renamer_.AppendLabelValue(key, TextOf(value), text_);
      return WriteRenamed();
    }
    if (key == "operator" && (TextOf(value) == "Gt" || TextOf(value) == "Lt") && renamer_.learning())
      renamer_.NoteCompared(TextOf(mapping["key"]));
    Write(value, FormatOfMember(key, value, format, mapping), mapping);
  }

  static Format FormatOfMember(std::string_view key, element value, Format of_mapping, element mapping) {
    if (const std::optional<Format> format = FormatInDeviceObject(key, value, of_mapping, mapping))
      return *format;
    if (of_mapping == Format::kAnnotations) return AnnotationFormat(key).value_or(Format::kName);
    if ((of_mapping == Format::kAmounts || of_mapping == Format::kByName) && value.is_string())
      return Format::kKept;
    if (of_mapping == Format::kProfiles && key == "name") return Format::kProfile;
    return FieldFormat(key);
  }

  void RenameText(std::string_view text, Format format, element parent) {
    switch (format) {
      case Format::kLabelValue:
        // A PriorityClass has a `value` too.
        if (TextOf(parent["kind"]) == "PriorityClass") return renamer_.Append(text, Format::kKept, text_);
        return renamer_.AppendLabelValue(TextOf(parent["key"]), text, text_);
      case Format::kKind:
        return renamer_.Append(
            text, IsPublicApiVersion(TextOf(parent["apiVersion"])) ? Format::kKept : format, text_);
      case Format::kMessage:
        // An excerpt has nothing of a scheduler's message but the words that the converter looks for.
        if (!in_text_ && TextOf(parent["type"]) == "PodScheduled")
          return renamer_.Append(text, Format::kKept, text_);
        return RenameJson(text, Format::kName, Format::kName);
      case Format::kJson:
        return RenameJson(text, Format::kName, Format::kName);
      case Format::kJsonAmounts:
        return RenameJson(text, Format::kAmounts, Format::kName);
      case Format::kRegistration:
        return RenameJson(text, Format::kName,
                          text.find('{') == std::string_view::npos ? Format::kCardRecords : Format::kName);
      default:
        return renamer_.Append(text, format, text_);
    }
  }

  void RenameJson(std::string_view text, Format format, Format if_no_json) {
    element root;
    if (in_text_ || parser_.parse(text.data(), text.size()).get(root))
      return renamer_.Append(text, if_no_json, text_);
    TreeRenamer(renamer_, text_, /*in_text=*/true).Write(root, format, root);
  }

  void WriteRenamed() {
    if (!renamer_.learning()) documents::AppendJsonString(text_, out_);
    text_.clear();
  }

  Renamer& renamer_;
  std::string& out_;
  const bool in_text_;
  std::string text_;  // The one that is being renamed.
  simdjson::dom::parser parser_;
};

void LearnNames(const std::vector<std::string>& objects, Renamer& renamer) {
  std::string unused;
  TreeRenamer trees(renamer, unused);
  simdjson::dom::parser parser;
  for (const std::string& object : objects) {
    const element root = parser.parse(object);
    trees.Write(root, Format::kName, root);
    unused.clear();
    if (TextOf(root["kind"]) == "Node") renamer.NoteNode(TextOf(root["metadata"]["name"]));
    if (TextOf(root["kind"]) == "Reservation") renamer.NoteReservation();
  }
}

void LearnDevices(const std::vector<std::string>& objects, const kube::Converter& converter,
                  SelectorBook& selectors) {
  constexpr size_t kHeadSize = 100;  // An excerpt begins with its apiVersion and its kind.
  for (size_t i = 0; i < objects.size(); ++i) {
    if (std::string_view(objects[i]).substr(0, kHeadSize).find(R"("kind":"ResourceSlice")") ==
        std::string_view::npos)
      continue;
    auto conversions = converter.ConvertText(objects[i]);
    if (!conversions.ok() || conversions->size() != 1) continue;
    if (auto* slice = std::get_if<DeviceSlice>(std::get_if<DeviceObject>(&conversions->front().value)))
      selectors.Add(i, std::move(slice->devices));
  }
}

void ReplaceNames(std::span<std::string> objects, Renamer& renamer) {
  std::string renamed;
  TreeRenamer trees(renamer, renamed);
  simdjson::dom::parser parser;
  for (std::string& object : objects) {
    const element root = parser.parse(object);
    trees.Write(root, Format::kName, root);
    object = renamed;
    renamed.clear();
  }
}

}  // namespace

void Anonymizer::Learn(const std::string& object) {
  constexpr size_t kBatchSize = 1000;
  batch_.push_back(object);
  if (batch_.size() == kBatchSize) LearnBatch();
}

void Anonymizer::LearnBatch() {
  if (learning_.valid()) learning_.get();
  learning_ = std::async(std::launch::async,
                         [this, batch = std::exchange(batch_, {})] { LearnNames(batch, renamer_); });
}

void Anonymizer::Rename(std::vector<std::string>& objects, const kube::Converter& converter) {
  LearnBatch();
  learning_.get();
  LearnDevices(objects, converter, renamer_.selectors());
  renamer_.AssignCodes();
  const size_t half = objects.size() / 2;
  std::jthread helper([&] { ReplaceNames(std::span(objects).first(half), renamer_); });
  ReplaceNames(std::span(objects).subspan(half), renamer_);
  helper.join();
  renamer_.selectors().Mark(objects);
}

}  // namespace cardroom::snapshot
