#include "clients/ctl/json.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/functional/function_ref.h"
#include "clients/ctl/decision_text.h"

namespace cardroom::ctl {
namespace {

namespace pb = google::protobuf;
using Json = nlohmann::ordered_json;
using Field = pb::FieldDescriptor;

constexpr size_t kFlushBytes = size_t{64} << 10;

// The fields of features that the config turns on are left out while they are empty.
bool IsLeftOut(const pb::Message& message, const Field& field) {
  constexpr std::array<std::string_view, 4> kOptional = {"teams", "kept_rooms", "reclaims_for",
                                                         "reclaimed_from"};
  if (std::ranges::find(kOptional, field.name()) == kOptional.end()) return false;
  const pb::Reflection& read = *message.GetReflection();
  return field.is_repeated() ? read.FieldSize(message, &field) == 0 : !read.HasField(message, &field);
}

// Lays values out as they come: a large cluster's cards would take hundreds of megabytes as a tree.
class Printer {
 public:
  Printer(std::ostream& out, bool indented) : out_(out), indented_(indented) {}
  ~Printer() { out_ << text_ << '\n'; }

  // An object, with the `brackets` "{}", or an array.
  void Nest(std::string_view brackets, absl::FunctionRef<void()> write) {
    Word(brackets.substr(0, 1));
    next_ = Next::kFirstEntry;
    ++depth_;
    write();
    --depth_;
    if (std::exchange(next_, Next::kEntry) == Next::kEntry) BreakLine();
    text_ += brackets[1];
  }

  void Array(const auto& items, auto write) {
    Nest("[]", [&] { std::ranges::for_each(items, write); });
  }

  Printer& Key(const std::string& key) {
    String(key);
    text_ += indented_ ? ": " : ":";
    next_ = Next::kValue;
    return *this;
  }

  void String(const std::string& text) {
    if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; })) {
      Word("\"");
      text_.append(text) += '"';
    } else {
      Word(Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
    }
  }

  void Number(int64_t number) { Word(std::to_string(number)); }

  void Message(const pb::Message& message) {
    if (const auto* pod = pb::DynamicCastToGenerated<v1::PodRef>(&message)) return String(pod->name());
    if (const auto* time = pb::DynamicCastToGenerated<pb::Timestamp>(&message))
      return String(pb::util::TimeUtil::ToString(*time));
    if (const auto* duration = pb::DynamicCastToGenerated<pb::Duration>(&message))
      return String(pb::util::TimeUtil::ToString(*duration));
    const pb::Descriptor& type = *message.GetDescriptor();
    Nest("{}", [&] {
      for (int i = 0; i < type.field_count(); ++i) Member(message, *type.field(i));
    });
    if (text_.size() >= kFlushBytes) out_ << std::exchange(text_, "");
  }

  // The keys and the values of the named fields.
  void Members(const pb::Message& message, std::initializer_list<const char*> names) {
    for (const char* name : names) Member(message, *message.GetDescriptor()->FindFieldByName(name));
  }

 private:
  enum class Next { kValue, kFirstEntry, kEntry };

  void BreakLine() {
    if (indented_) text_.append(1, '\n').append(2 * depth_, ' ');
  }

  void Word(std::string_view word) {
    if (next_ == Next::kEntry) text_ += ',';
    if (next_ != Next::kValue) BreakLine();
    next_ = Next::kEntry;
    text_ += word;
  }

  void Member(const pb::Message& message, const Field& field) {
    if (IsLeftOut(message, field)) return;
    Key(field.json_name());
    if (!field.is_repeated()) return Value(message, field, -1);
    if (field.is_map()) return Map(message, field);
    Nest("[]", [&] {
      for (int i = 0; i < message.GetReflection()->FieldSize(message, &field); ++i) Value(message, field, i);
    });
  }

  // By key, since protobuf's own order differs from run to run.
  void Map(const pb::Message& of, const Field& field) {
    const pb::Descriptor& type = *field.message_type();
    std::map<std::string, const pb::Message*> entries;
    for (int i = 0; i < of.GetReflection()->FieldSize(of, &field); ++i) {
      const pb::Message& entry = of.GetReflection()->GetRepeatedMessage(of, &field, i);
      entries[entry.GetReflection()->GetString(entry, type.map_key())] = &entry;
    }
    Nest("{}", [&] {
      for (const auto& [key, entry] : entries) Key(key).Value(*entry, *type.map_value(), -1);
    });
  }

  // `index` is negative for a field that is not repeated. The API has no unsigned fields.
  void Value(const pb::Message& of, const Field& field, int index) {
    using R = pb::Reflection;
    const R& read = *of.GetReflection();
    const auto get = [&](auto single, auto repeated) {
      return index < 0 ? (read.*single)(of, &field) : (read.*repeated)(of, &field, index);
    };
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        return Word(std::to_string(get(&R::GetInt32, &R::GetRepeatedInt32)));
      case Field::CPPTYPE_INT64:
        return Word(std::to_string(get(&R::GetInt64, &R::GetRepeatedInt64)));
      case Field::CPPTYPE_FLOAT:
        return Word(Json(get(&R::GetFloat, &R::GetRepeatedFloat)).dump());
      case Field::CPPTYPE_DOUBLE:
        return Word(Json(get(&R::GetDouble, &R::GetRepeatedDouble)).dump());
      case Field::CPPTYPE_BOOL:
        return Word(get(&R::GetBool, &R::GetRepeatedBool) ? "true" : "false");
      case Field::CPPTYPE_STRING:
        return String(get(&R::GetString, &R::GetRepeatedString));
      case Field::CPPTYPE_ENUM:
        return String(EnumWord(*field.enum_type(), get(&R::GetEnumValue, &R::GetRepeatedEnumValue)));
      case Field::CPPTYPE_MESSAGE:
        if (index >= 0) return Message(read.GetRepeatedMessage(of, &field, index));
        return read.HasField(of, &field) ? Message(read.GetMessage(of, &field)) : Word("null");
      default:
        return Word("null");
    }
  }

  std::ostream& out_;
  const bool indented_;
  std::string text_;
  size_t depth_ = 0;
  Next next_ = Next::kValue;
};

void WriteCards(Printer& printer, const char* key,
                const google::protobuf::RepeatedPtrField<std::string>& ids) {
  printer.Key(key).Array(ids, [&](const std::string& card) { printer.String(card); });
}

void WriteReclaimedVictims(Printer& printer, const v1::Decision& decision) {
  printer.Key("reclaimedFrom").Nest("{}", [&] {
    for (const v1::Victim& victim : decision.victims()) {
      if (!victim.reclaimed_from().empty()) printer.Key(victim.pod().name()).String(victim.reclaimed_from());
    }
  });
}

void WriteDecision(Printer& printer, const v1::PlanBacklogResponse& entry, int index) {
  const v1::PodRef& pod = entry.pods(index);
  const v1::Decision& decision = entry.decision();
  const v1::Placement& placement = PlacementOf(decision, pod);
  printer.Key("pod").String(pod.name());
  printer.Members(decision, {"outcome"});
  printer.Members(placement, {"node"});
  WriteCards(printer, "cards", placement.card_ids());
  printer.Key("victims").Array(decision.victims(),
                               [&](const v1::Victim& victim) { printer.String(victim.pod().name()); });
  printer.Members(decision, {"proven_optimal", "reason", "reasons"});
  printer.Key("cost").Message(decision.cost());
  printer.Key("priority").Number(PriorityOf(entry, index));
  printer.Members(placement,
                  {"dialect", "shares", "whole_gpu_count", "device_counts", "claims", "awaited_pods"});
  printer.Members(decision, {"gang", "lower_bound", "needs_approval", "retry_time", "reclaims_for"});
  if (!decision.reclaims_for().empty()) WriteReclaimedVictims(printer, decision);
  if (entry.outcome_before() != v1::OUTCOME_UNSPECIFIED) printer.Members(entry, {"outcome_before"});
}

void WriteDecisions(Printer& printer, const char* key, const auto& entries) {
  printer.Key(key).Array(entries, [&](const v1::PlanBacklogResponse& entry) {
    for (int i = 0; i < entry.pods_size(); ++i) printer.Nest("{}", [&] { WriteDecision(printer, entry, i); });
  });
}

void WriteMove(Printer& printer, const v1::Move& move) {
  printer.Members(move, {"step"});
  printer.Members(move.victim(), {"pod"});
  printer.Key("from").String(move.victim().node());
  WriteCards(printer, "fromCards", move.victim().card_ids());
  printer.Members(move.placement(), {"node"});
  WriteCards(printer, "cards", move.placement().card_ids());
  printer.Members(move.placement(), {"shares", "whole_gpu_count", "device_counts", "claims"});
  printer.Members(move.victim(), {"priority", "gpu_share_millis", "gpu_hours_at_risk", "group"});
  printer.Members(move, {"needs_uncordon"});
}

}  // namespace

void PrintJson(std::ostream& out, const pb::Message& message) { Printer(out, true).Message(message); }

void PrintJsonLine(std::ostream& out, const pb::Message& message) { Printer(out, false).Message(message); }

void PrintPlanJson(std::ostream& out, std::span<const v1::PlanBacklogResponse> backlog,
                   const std::vector<v1::PlanBacklogResponse>* affected) {
  Printer printer(out, true);
  printer.Nest("{}", [&] {
    WriteDecisions(printer, "decisions", backlog);
    if (affected != nullptr) WriteDecisions(printer, "affected", *affected);
  });
}

void PrintDrainJson(std::ostream& out, const v1::DrainResponse& drain) {
  Printer printer(out, true);
  printer.Nest("{}", [&] {
    WriteDecisions(printer, "decisions", drain.entries());
    WriteDecisions(printer, "affected", drain.affected());
    printer.Members(drain, {"pods", "blocking_budgets"});
  });
}

void PrintDefragJson(std::ostream& out, const v1::DefragResponse& defrag) {
  const v1::Decision& decision = defrag.decision();
  const v1::Placement& room =
      decision.placements().empty() ? v1::Placement::default_instance() : decision.placements(0);
  Printer printer(out, true);
  printer.Nest("{}", [&] {
    printer.Key("outcome").String(
        defrag.moves().empty() ? EnumWord(*v1::Outcome_descriptor(), decision.outcome()) : "MOVE");
    printer.Members(room, {"node"});
    WriteCards(printer, "cards", room.card_ids());
    printer.Key("moves").Array(
        defrag.moves(), [&](const v1::Move& move) { printer.Nest("{}", [&] { WriteMove(printer, move); }); });
    printer.Members(defrag, {"cordoned_nodes"});
    printer.Members(decision, {"proven_optimal", "reason", "reasons"});
    printer.Key("cost").Message(decision.cost());
    printer.Members(decision, {"lower_bound", "gang", "placements"});
    printer.Members(defrag, {"fixed_pods"});
  });
}

}  // namespace cardroom::ctl
