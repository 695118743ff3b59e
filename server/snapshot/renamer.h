// Internal: replaces the names in one text, by its format.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "server/snapshot/code_book.h"
#include "server/snapshot/formats.h"
#include "server/snapshot/selector_book.h"

namespace cardroom::snapshot {

// Show it every text twice. Until AssignCodes it only learns, and what it appends is of no use. After that it
// no longer changes, so threads may share it.
class Renamer {
 public:
  explicit Renamer(const Vocabulary& vocabulary);

  void NoteNode(std::string_view name);
  // A selector or a toleration compares the values of this label or taint as numbers.
  void NoteCompared(std::string_view key);
  void NoteReservation();
  SelectorBook& selectors() { return selectors_; }
  void AssignCodes();
  bool learning() const { return learning_; }

  // For the formats of plain texts. Any other counts as kName.
  void Append(std::string_view text, Format format, std::string& out);
  void AppendLabelValue(std::string_view key, std::string_view value, std::string& out);
  void AppendResource(std::string_view name, std::string& out);

 private:
  void AppendName(std::string_view name, std::string& out);
  void AppendCardId(std::string_view id, std::string& out);
  void AppendCardRecords(std::string_view text, std::string& out);
  void AppendDeviceKey(std::string_view key, std::string& out);
  void AppendDriver(std::string_view driver, std::string& out);
  void AppendSemanticVersion(std::string_view version, std::string& out);
  void AppendPattern(std::string_view pattern, std::string& out);

  const Vocabulary& vocabulary_;
  CodeBook book_;
  SelectorBook selectors_;
  std::set<std::string> nodes_;
  absl::flat_hash_set<std::string> compared_;
  bool learning_ = true;
};

}  // namespace cardroom::snapshot
