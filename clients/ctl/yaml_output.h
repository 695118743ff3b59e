// What `-o yaml` prints.
#pragma once

#include <ostream>
#include <sstream>

namespace cardroom::ctl {

// While it lives, the JSON that is written to `stream` comes out as YAML. Each flush ends a document.
class YamlOutput final : private std::stringbuf {
 public:
  explicit YamlOutput(std::ostream& stream) : stream_(stream), target_(stream.rdbuf(this)) {}
  YamlOutput(const YamlOutput&) = delete;
  YamlOutput& operator=(const YamlOutput&) = delete;
  ~YamlOutput() override { stream_.rdbuf(target_); }

 private:
  int sync() override;

  std::ostream& stream_;
  std::streambuf* const target_;
  bool any_written_ = false;
};

}  // namespace cardroom::ctl
