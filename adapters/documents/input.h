// A file or a text as a stream of UTF-8. It may be UTF-16, if it has a byte order mark.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cardroom::documents {

// What a document or a snapshot may hold. Input beyond a limit is refused as soon as it is met.

// One object, as JSON with its aliases expanded. Kubernetes stores none above 1.5 MiB.
inline constexpr size_t kMaxObjectBytes = size_t{8} << 20;

// Mappings and sequences inside one another.
inline constexpr int kMaxDepth = 100;

// The values that one YAML document's anchors name, together.
inline constexpr size_t kMaxAnchorBytes = size_t{32} << 20;

// Aliases may expand to kMaxAnchorBytes plus this many times the bytes read so far.
inline constexpr size_t kMaxAliasExpansion = 100;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// InvalidArgument, as "line 3: cause".
absl::Status ErrorAt(int64_t line, std::string_view cause);
absl::Status TooLarge(int64_t line);
absl::Status TooDeep(int64_t line);

// `status` with the file's name before its message.
absl::Status InFile(const std::string& path, const absl::Status& status);

class Input {
 public:
  // `text` must outlive the Input.
  explicit Input(std::string_view text) : text_(text), bytes_total_(static_cast<int64_t>(text.size())) {}

  // "-" is standard input.
  static absl::StatusOr<Input> Open(const std::string& path);

  // The unread text that is at hand: `at_least` bytes or more, unless the input ends first. Valid
  // until the next call.
  std::string_view Peek(size_t at_least = 1);
  void Skip(size_t count) { position_ += count; }

  // Why the input ended early, if it did.
  const absl::Status& status() const { return status_; }

  int64_t bytes_read() const { return bytes_read_; }
  int64_t bytes_total() const { return bytes_total_; }

 private:
  void ReadChunk(std::string& buffer);
  void DecodeUtf16();
  void Fail(const std::string& cause);

  std::string_view text_;
  File file_{nullptr, nullptr};
  int64_t bytes_total_ = 0;
  int64_t bytes_read_ = 0;
  bool ended_ = false;
  bool utf16_ = false;
  bool swapped_ = false;  // Its byte order is not this machine's.
  std::string raw_;
  std::string decoded_;
  size_t position_ = 0;
  absl::Status status_;
};

}  // namespace cardroom::documents
