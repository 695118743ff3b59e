#include "server/rpc/plan_messages.h"

namespace cardroom::server {

bool BacklogWriter::Add(const BacklogEntry& entry, bool wanted) {
  if (!entries_.empty() && entries_.front().decision != entry.decision) Flush();
  entries_.push_back(entry);
  wanted_ = wanted_ || wanted;
  return open_;
}

bool BacklogWriter::Flush() {
  if (std::exchange(wanted_, false) && open_) {
    v1::PlanBacklogResponse message;
    const BacklogEntry& first = entries_.front();
    Write(*first.decision, first.gang, message.mutable_decision());
    message.set_priority(first.priority);
    message.set_pending_count(pending_count_);
    if (first.outcome_before) message.set_outcome_before(ToProto(*first.outcome_before));
    for (const BacklogEntry& entry : entries_) {
      Write(*entry.pod, message.add_pods());
      message.add_priorities(entry.priority);
    }
    open_ = send_(message);
  }
  entries_.clear();
  return open_;
}

void WriteEntries(const std::vector<BacklogEntry>& entries,
                  google::protobuf::RepeatedPtrField<v1::PlanBacklogResponse>* out) {
  BacklogWriter writer([&](const v1::PlanBacklogResponse& entry) {
    *out->Add() = entry;
    return true;
  });
  for (const BacklogEntry& entry : entries) writer.Add(entry);
  writer.Flush();
}

}  // namespace cardroom::server
