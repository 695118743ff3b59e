// Internal: replaces the names in a snapshot's objects, so that the decisions stay the same.
#pragma once

#include <future>
#include <string>
#include <vector>

#include "server/snapshot/renamer.h"

namespace cardroom::snapshot {

// Objects are excerpts, as JSON.
class Anonymizer {
 public:
  explicit Anonymizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}

  // Its names are learnt on another thread, while the caller reads on.
  void Learn(const std::string& object);
  // Call it once, with objects that it has learnt.
  void Rename(std::vector<std::string>& objects, const kube::Converter& converter);

 private:
  void LearnBatch();

  const Vocabulary vocabulary_;
  Renamer renamer_{vocabulary_};
  std::vector<std::string> batch_;
  std::future<void> learning_;  // Of the batch before. It has `renamer_` to itself.
};

}  // namespace cardroom::snapshot
