// One small YAML or JSON text, such as a config file, as a simdjson tree.
#pragma once

#include <simdjson.h>

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cardroom::documents {

class Input;

// Owns its tree. Moving a Document leaves its elements valid. Reading is thread-safe.
//
// The text is UTF-8, or UTF-16 with a byte order mark. Unquoted YAML scalars follow YAML 1.2: `true`,
// `false`, `null`, `~` and decimal numbers of up to 64 bits are typed, and all else (`yes`, `010`, `30s`)
// is a string. Anchors and merge keys are resolved.
class Document {
 public:
  // An empty text gives a null root. InvalidArgument, as "line 3: cause", for broken syntax, a
  // repeated key, a second document, or a text beyond input.h's limits.
  static absl::StatusOr<Document> Parse(std::string_view text);

  // As Parse, with errors that start with the path. NotFound if there is no such file.
  static absl::StatusOr<Document> Load(const std::string& path);

  // Valid for as long as this Document.
  simdjson::dom::element root() const { return tree_->root(); }

 private:
  explicit Document(std::unique_ptr<simdjson::dom::document> tree) : tree_(std::move(tree)) {}
  static absl::StatusOr<Document> Read(Input& input);

  std::unique_ptr<simdjson::dom::document> tree_;
};

}  // namespace cardroom::documents
