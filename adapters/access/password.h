// The password of HTTP's basic authentication, from a file that may be replaced at any time. It is the
// credential for schedulers that can be given a URL and nothing else: Go's client sends the password of a
// URL, and leaves it out of its errors.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "adapters/access/secret_file.h"

namespace cardroom::access {

using Digest = std::array<unsigned char, 32>;

// Thread-safe. No status holds any part of the file's text.
class Password : private Reloaded<Digest> {
 public:
  // The file holds one URL-safe password of 16 or more characters, and perhaps white space around it.
  // InvalidArgument names the file and says what is wrong with it.
  static absl::StatusOr<std::shared_ptr<Password>> Open(const std::string& file, Listener listener = nullptr);

  // The time taken says nothing of the password. It reads the file again at most once a second.
  bool Matches(std::string_view given);

 private:
  Password(std::string file, Listener listener) : Reloaded(std::move(listener)), file_(std::move(file)) {}
  absl::StatusOr<Digest> Read(const Digest& old) const override;

  const std::string file_;
};

}  // namespace cardroom::access
