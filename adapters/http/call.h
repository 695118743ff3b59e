// One request on its way from the serving thread to a worker, and its reply on the way back.
#pragma once

#include <microhttpd.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "adapters/http/routes.h"

namespace cardroom::http {

// `Answer` runs on the worker while the connection is suspended. The rest is for whoever runs the library.
class Call {
 public:
  Call(MHD_Connection* connection, const Route& route, std::string query, memory::Limit& limit)
      : connection_(connection), route_(route), query_(std::move(query)), memory_(limit) {}

  const Route& route() const { return route_; }
  size_t body_bytes() const { return body_.size(); }
  size_t granted_bytes() const { return memory_.bytes(); }

  // These ask for the memory first, and fail as Grant::Grow does.
  absl::Status ExpectBody(size_t bytes);
  absl::Status Append(std::string_view piece);

  void Suspend();
  // Runs the handler, resumes the connection, and then writes the reply's stream if it has one. The library
  // does not notice a resumed connection by itself, so it must be run afterwards, and whenever `resumed`
  // says.
  void Answer(const std::function<void()>& resumed);
  void AnswerWith(Reply reply);

  const Reply& reply() const { return reply_; }
  // The call must last until the request has ended.
  MHD_Result QueueReply(bool last);
  // The request has ended, whether or not the peer took the reply.
  void End();

 private:
  // nullopt ends the stream. True if it has resumed the connection.
  bool Send(std::optional<std::string> piece);
  static ssize_t ReadStream(void* self, uint64_t position, char* into, size_t size);

  MHD_Connection* const connection_;
  const Route& route_;
  const std::string query_;
  memory::Grant memory_;  // Before what it stands for, so that it ends last.
  std::string body_;
  size_t expected_ = 0;
  Reply reply_;

  std::mutex mutex_;  // Guards the rest, which serves a reply's stream.
  std::condition_variable taken_;
  std::string piece_;
  std::string_view unsent_;
  bool suspended_ = false;
  bool written_ = false;
  bool ended_ = false;
};

// Queues a reply that needs no handler. `last` closes the connection after it.
MHD_Result QueueReply(MHD_Connection* connection, const Reply& reply, bool last);

}  // namespace cardroom::http
