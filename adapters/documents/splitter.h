// Internal: cuts a stream of YAML or JSON into pieces of JSON text that are small enough to parse.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "adapters/documents/input.h"
#include "adapters/documents/piece.h"

namespace cardroom::documents {

// An error from any call stops the splitting. A call may change the piece.
class PieceSink {
 public:
  virtual ~PieceSink() = default;

  // Whether the entries of a top-level sequence, or of a top-level `items`, come one by one.
  virtual bool WantsItems() const = 0;
  // Before a list's items: the document so far, closed, with `items` empty.
  virtual absl::Status OnListStart(Piece& head) = 0;
  virtual absl::Status OnItem(Piece& item) = 0;
  // A whole document, less the items that came by themselves.
  virtual absl::Status OnDocument(Piece& document) = 0;
};

// Splits all of `input`, telling JSON from YAML by how each document starts.
absl::Status Split(Input& input, PieceSink& sink);

// Splits the rest of `input`, which starts on `line`.
absl::Status SplitYaml(Input& input, int64_t line, PieceSink& sink);

}  // namespace cardroom::documents
