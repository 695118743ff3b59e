// Writes what core/plan answers into the API's messages.
#pragma once

#include <functional>
#include <vector>

#include "cardroom/v1/cluster.pb.h"
#include "core/plan/backlog.h"
#include "core/plan/explain.h"
#include "server/rpc/messages.h"

namespace cardroom::server {

// Gathers the entries that share a decision into one message.
class BacklogWriter {
 public:
  // `send` returns false if it wants no more.
  explicit BacklogWriter(std::function<bool(const v1::PlanBacklogResponse&)> send, int64_t pending_count = 0)
      : send_(std::move(send)), pending_count_(pending_count) {}

  // Both return false once `send` has. A message is sent only if one of its entries is `wanted`.
  bool Add(const BacklogEntry& entry, bool wanted = true);
  bool Flush();

 private:
  const std::function<bool(const v1::PlanBacklogResponse&)> send_;
  const int64_t pending_count_;
  std::vector<BacklogEntry> entries_;
  bool wanted_ = false;
  bool open_ = true;
};

void WriteEntries(const std::vector<BacklogEntry>& entries,
                  google::protobuf::RepeatedPtrField<v1::PlanBacklogResponse>* out);

// The first 1,000, as ProtectedPod or IgnoredCheckpoint.
void WriteNoted(const std::vector<NotedPod>& pods, auto* out) {
  constexpr int kMaxNotedPods = 1000;
  for (const NotedPod& noted : pods) {
    if (out->size() == kMaxNotedPods) break;
    auto* written = out->Add();
    Write(*noted.pod, written->mutable_pod());
    written->set_node(noted.pod->node);
    written->set_reason(Utf8(noted.reason));
  }
}

}  // namespace cardroom::server
