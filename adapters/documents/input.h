// Internal: a file or a text as a stream of UTF-8. It may be UTF-16, if it has a byte order mark.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cardroom::documents {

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
