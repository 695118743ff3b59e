#include "server/snapshot/renamer.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "adapters/kube/converter.h"
#include "adapters/kube/text.h"
#include "core/base/text.h"

namespace cardroom::snapshot {
namespace {

// The counters by which NVIDIA's driver says where on its card a MIG instance lies.
bool IsMemorySlice(std::string_view counter) {
  static const re2::LazyRE2 kName = {R"(memory-slice-\d\d?)"};
  return RE2::FullMatch(counter, *kName);
}

constexpr std::string_view kLeftOut = "(left out)";

// Calls `append` with each piece, and copies the separators between them.
void AppendPieces(std::string_view text, std::string_view separators, std::string& out, auto append) {
  for (size_t end = 0; (end = text.find_first_of(separators)) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    append(text.substr(0, end));
    out += text[end];
  }
  append(text);
}

}  // namespace

Renamer::Renamer(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
  book_.Keep("default");  // The namespace of an object that names none.
}

void Renamer::NoteNode(std::string_view name) { nodes_.emplace(name); }
void Renamer::NoteCompared(std::string_view key) { compared_.emplace(key); }
// The namespace of the pod that stands for it.
void Renamer::NoteReservation() { book_.Keep("reservations.koordinator.sh"); }

void Renamer::AssignCodes() {
  book_.AssignCodes();
  selectors_.Evaluate();
  learning_ = false;
}

void Renamer::Append(std::string_view text, Format format, std::string& out) {
  const auto keep_if = [&](bool kept) { kept ? void(out += text) : AppendName(text, out); };
  switch (format) {
    case Format::kKept:
      return keep_if(true);
    case Format::kSetting:
      return keep_if(IsSetting(text));
    case Format::kProfile:
      return keep_if(IsMigProfile(text));
    case Format::kKey:
      return keep_if(vocabulary_.IsPublicKey(text));
    case Format::kApiVersion:
      return keep_if(IsPublicApiVersion(text));
    case Format::kKind:
      return keep_if(IsCommonKind(text));
    case Format::kVersion:
      out += text.substr(0, text.find_first_not_of("v.0123456789"));
      return;
    case Format::kReason:
      out += std::ranges::all_of(text, absl::ascii_isalpha) ? text : kLeftOut;
      return;
    case Format::kFreeText:
      out += kLeftOut;
      return;
    case Format::kPattern:
      return AppendPattern(text, out);
    case Format::kCardId:
      return AppendCardId(text, out);
    case Format::kCardIds:
      return AppendPieces(text, ",", out, [&](std::string_view id) { AppendCardId(id, out); });
    case Format::kCardRecords:
      return AppendCardRecords(text, out);
    case Format::kResource:
      return AppendResource(text, out);
    case Format::kDeviceKey:
      return AppendDeviceKey(text, out);
    case Format::kDriver:
      return AppendDriver(text, out);
    case Format::kSemanticVersion:
      return AppendSemanticVersion(text, out);
    case Format::kExpression:
      if (learning_) return selectors_.Add(text);
      out += selectors_.ReplacementOf(text);
      return;
    default:
      return AppendName(text, out);
  }
}

void Renamer::AppendLabelValue(std::string_view key, std::string_view value, std::string& out) {
  int64_t number = 0;
  if (compared_.contains(Absl(key)) && absl::SimpleAtoi(Absl(value), &number)) {
    out += value;
  } else if (key.ends_with("kubernetes.io/zone") || key.ends_with("kubernetes.io/region")) {
    // A volume lists several with "__" between them.
    AppendPieces(value, "_", out, [&](std::string_view zone) { AppendName(zone, out); });
  } else {
    Append(value, LabelValueFormat(key), out);
  }
}

void Renamer::AppendResource(std::string_view name, std::string& out) {
  if (vocabulary_.IsPublicResource(name)) return void(out += name);
  const auto keep = [&](std::string_view prefix) {
    if (!name.starts_with(prefix)) return false;
    out += prefix;
    name.remove_prefix(prefix.size());
    return true;
  };
  if (!keep("requests.")) keep("limits.");
  // In a team's quota, a class's name says whose cards it stands for, as a driver's does.
  if (keep(kube::kClassResourcePrefix)) return AppendDriver(name, out);
  AppendName(name, out);
}

void Renamer::AppendName(std::string_view name, std::string& out) {
  if (IsPublicDriver(name)) return void(out += name);
  if (!learning_) return book_.AppendRenamed(name, out);
  if (vocabulary_.IsReserved(name)) return book_.Keep(name);
  book_.Add(name);
}

// The converter itself gives a card without an id one such as "3" or "minor-3".
void Renamer::AppendCardId(std::string_view id, std::string& out) {
  constexpr std::string_view kStandIn = "minor-";
  const std::string_view index = id.substr(id.starts_with(kStandIn) ? kStandIn.size() : 0);
  if (index.size() <= 4 && kube::ParseCount(index)) return void(out += id);
  AppendName(id, out);
}

void Renamer::AppendCardRecords(std::string_view text, std::string& out) {
  AppendPieces(text, ":;", out, [&](std::string_view record) {
    const bool well_formed = std::ranges::count(record, ',') >= 3;
    const size_t id_size = well_formed ? record.find(',') : record.size();
    AppendCardId(record.substr(0, id_size), out);
    out += record.substr(id_size);
  });
}

void Renamer::AppendDeviceKey(std::string_view key, std::string& out) {
  const std::string_view name = key.substr(key.find('/') + 1);
  if (learning_ && (DescriptiveFormat(name) || IsMemorySlice(name))) book_.Keep(name);
  AppendName(key, out);
}

void Renamer::AppendDriver(std::string_view driver, std::string& out) {
  if (learning_) {
    for (const std::string_view name : vocabulary_.KeptFor(driver)) book_.Keep(name);
  }
  AppendName(driver, out);
}

// What follows its numbers may be any text.
void Renamer::AppendSemanticVersion(std::string_view version, std::string& out) {
  const size_t numbers = std::min(version.find_first_not_of(".0123456789"), version.size());
  out += version.substr(0, numbers);
  AppendName(version.substr(numbers), out);
}

// One that lists the new names of the nodes that it matched.
void Renamer::AppendPattern(std::string_view pattern, std::string& out) {
  if (learning_) return;
  const RE2 expression(std::string(pattern), RE2::Quiet);
  if (!expression.ok()) return void(out += '(');
  out += "^(";
  for (const std::string& node : nodes_) {
    if (!RE2::PartialMatch(node, expression)) continue;
    std::string renamed;
    AppendName(node, renamed);
    out.append(out.back() == '(' ? "" : "|").append(RE2::QuoteMeta(renamed));
  }
  out += ")$";
}

}  // namespace cardroom::snapshot
