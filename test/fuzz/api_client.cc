#include <simdjson.h>

#include "adapters/kubeapi/reply.h"
#include "adapters/kubeapi/watch.h"
#include "test/fuzz/targets.h"

namespace cardroom::fuzz {
namespace {

// Answers once with the text, and streams it in pieces of `piece` bytes.
class Playback final : public kubeapi::Client {
 public:
  Playback(std::string_view text, size_t piece) : text_(text), piece_(piece) {}

  absl::StatusOr<std::string> Send(const kubeapi::Request& /*request*/) override {
    if (std::exchange(sent_, true)) return absl::UnavailableError("no more");
    return std::string(text_);
  }

  absl::Status Stream(const kubeapi::Request& /*request*/, const kubeapi::ChunkHandler& on_chunk) override {
    absl::Status status;
    for (size_t at = 0; at < text_.size() && status.ok(); at += piece_)
      status = on_chunk(text_.substr(at, piece_));
    return status;
  }

 private:
  std::string_view text_;
  size_t piece_;
  bool sent_ = false;
};

struct Transcript final : kubeapi::Sink {
  void OnListBegin(const kubeapi::Resource& /*resource*/) override {}
  void OnListEnd(const kubeapi::Resource& /*resource*/) override {}
  void OnBatchEnd(const kubeapi::Resource& /*resource*/) override {}
  void OnUpsert(const kubeapi::Resource& /*resource*/, simdjson::dom::element object) override {
    text += "+" + simdjson::minify(object);
  }
  void OnDelete(const kubeapi::Resource& /*resource*/, simdjson::dom::element object) override {
    text += "-" + simdjson::minify(object);
  }

  std::string text;
};

std::string Read(std::string_view input, size_t piece) {
  const kubeapi::Source source{.versions = {"v1"}, .plural = "pods", .kind = "Pod"};
  Playback client(input, piece);
  Transcript transcript;
  kubeapi::List(client, source, transcript).IgnoreError();
  kubeapi::Listed position{source.At("v1"), "1"};
  kubeapi::Watch(client, source, transcript, {.on_progress = [] {}}, position).IgnoreError();
  return transcript.text + position.resource_version;
}

}  // namespace

void ApiReply(std::string_view input) {
  Require(Read(input, 7) == Read(input, 1 << 20), "where the network cuts a stream does not matter");
  Require(!kubeapi::StatusFromReply(429, input).ok(), "a refusal is an error");
}

void Kubeconfig(std::string_view input) {
  const auto config = kubeapi::LoadKubeconfig(AsFile(input));
  Require(!config.ok() || !config->server.empty(), "a kubeconfig names a server");
}

}  // namespace cardroom::fuzz
