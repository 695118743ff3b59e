// The memory that parsing a request takes, and parsers that keep theirs between calls.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

namespace cardroom::shim {

// At least what simdjson's DOM of `json` takes besides the texts, whether or not it is valid.
size_t DomBytes(std::string_view json);

// A parser for one call. A few are kept for later calls, since a new one has to fault its pages in.
template <typename Parser>
class BorrowedParser {
 public:
  explicit BorrowedParser(size_t body_bytes) : keep_(body_bytes <= kKeptBodyBytes) {
    if (const std::lock_guard lock(mutex); keep_ && !kept.empty()) {
      parser_ = std::move(kept.back());
      kept.pop_back();
    }
    if (!parser_) parser_ = std::make_unique<Parser>();
  }
  BorrowedParser(const BorrowedParser&) = delete;
  BorrowedParser& operator=(const BorrowedParser&) = delete;

  ~BorrowedParser() {
    const std::lock_guard lock(mutex);
    if (keep_ && kept.size() < kKeptParsers) kept.push_back(std::move(parser_));
  }

  Parser& operator*() const { return *parser_; }
  Parser* operator->() const { return parser_.get(); }

 private:
  static constexpr size_t kKeptBodyBytes = size_t{256} << 10;
  static constexpr size_t kKeptParsers = 16;  // As many as Volcano makes calls at once.
  static inline std::mutex mutex;
  static inline std::vector<std::unique_ptr<Parser>> kept;  // Guarded by mutex.

  const bool keep_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace cardroom::shim
