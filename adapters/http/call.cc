#include "adapters/http/call.h"

#include <exception>
#include <utility>

#include "core/base/status.h"

namespace cardroom::http {
namespace {

// A worker's stack, and what a call to the server takes.
constexpr size_t kBytesPerCall = size_t{64} << 10;
constexpr size_t kStreamBlockBytes = size_t{16} << 10;

MHD_Result Queue(MHD_Connection* connection, const Reply& reply, MHD_Response* response, bool last) {
  if (response == nullptr) return MHD_NO;
  MHD_add_response_header(response, "Content-Type", std::string(reply.content_type).c_str());
  MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
  if (!reply.allow.empty()) MHD_add_response_header(response, "Allow", reply.allow.c_str());
  if (last) MHD_add_response_header(response, "Connection", "close");
  const MHD_Result result = MHD_queue_response(connection, reply.status, response);
  MHD_destroy_response(response);
  return result;
}

MHD_Response* ResponseOf(const Reply& reply, MHD_ResponseMemoryMode mode) {
  return MHD_create_response_from_buffer(reply.body.size(), const_cast<char*>(reply.body.data()), mode);
}

}  // namespace

absl::Status Call::ExpectBody(size_t bytes) {
  const size_t wanted = kBytesPerCall + kGrantedCopies * bytes;
  CARDROOM_RETURN_IF_ERROR(memory_.Grow(wanted - memory_.bytes()));
  expected_ = bytes;
  body_.reserve(bytes + kBodyPadding);
  return absl::OkStatus();
}

absl::Status Call::Append(std::string_view piece) {
  if (const size_t size = body_.size() + piece.size(); size > expected_)
    CARDROOM_RETURN_IF_ERROR(ExpectBody(size));
  body_ += piece;
  return absl::OkStatus();
}

void Call::Suspend() { MHD_suspend_connection(connection_); }

void Call::Answer(const std::function<void()>& resumed) {
  Reply reply;
  try {
    reply = route_.handler({query_, body_, memory_});
  } catch (const std::exception& error) {
    reply = ErrorReply(500, error.what());
  }
  const auto stream = reply.stream;
  AnswerWith(std::move(reply));
  if (!stream) return;
  resumed();
  stream([&](std::string piece) {
    if (Send(std::move(piece))) resumed();
  });
  Send(std::nullopt);
}

void Call::AnswerWith(Reply reply) {
  reply_ = std::move(reply);
  std::string().swap(body_);
  memory_.ShrinkTo(kBytesPerCall + reply_.body.size());
  MHD_resume_connection(connection_);
}

MHD_Result Call::QueueReply(bool last) {
  MHD_Response* response = reply_.stream ? MHD_create_response_from_callback(
                                               MHD_SIZE_UNKNOWN, kStreamBlockBytes, ReadStream, this, nullptr)
                                         : ResponseOf(reply_, MHD_RESPMEM_PERSISTENT);
  return Queue(connection_, reply_, response, last);
}

void Call::End() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  taken_.notify_one();
}

bool Call::Send(std::optional<std::string> piece) {
  if (piece && piece->empty()) return false;
  std::unique_lock lock(mutex_);
  taken_.wait(lock, [&] { return unsent_.empty() || ended_; });
  written_ = !piece;
  piece_ = std::move(piece).value_or("");
  unsent_ = piece_;
  if (suspended_) MHD_resume_connection(connection_);
  return std::exchange(suspended_, false);
}

ssize_t Call::ReadStream(void* self, uint64_t /*position*/, char* into, size_t size) {
  Call& call = *static_cast<Call*>(self);
  const std::lock_guard lock(call.mutex_);
  if (call.written_) return MHD_CONTENT_READER_END_OF_STREAM;
  const size_t count = call.unsent_.copy(into, size);
  call.unsent_.remove_prefix(count);
  if (call.unsent_.empty()) call.taken_.notify_one();
  if (count == 0) {
    call.suspended_ = true;
    call.Suspend();
  }
  return static_cast<ssize_t>(count);
}

MHD_Result QueueReply(MHD_Connection* connection, const Reply& reply, bool last) {
  return Queue(connection, reply, ResponseOf(reply, MHD_RESPMEM_MUST_COPY), last);
}

}  // namespace cardroom::http
