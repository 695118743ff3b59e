#include "adapters/documents/document.h"

#include <optional>

#include "adapters/documents/splitter.h"
#include "core/base/status.h"

namespace cardroom::documents {
namespace {

class SingleDocument : public PieceSink {
 public:
  bool WantsItems() const override { return false; }
  absl::Status OnListStart(Piece& /*head*/) override { return absl::OkStatus(); }
  absl::Status OnItem(Piece& /*item*/) override { return absl::OkStatus(); }
  absl::Status OnDocument(Piece& document) override {
    if (document.json == "null") return absl::OkStatus();
    if (piece) return ErrorAt(document.line, "expected one document, but a second starts here");
    piece = std::move(document);
    return absl::OkStatus();
  }

  std::optional<Piece> piece;
};

}  // namespace

absl::StatusOr<Document> Document::Read(Input& input) {
  SingleDocument sink;
  CARDROOM_RETURN_IF_ERROR(Split(input, sink));
  Piece piece = std::move(sink.piece).value_or(Piece{.json = "null"});
  simdjson::dom::parser parser;
  auto tree = std::make_unique<simdjson::dom::document>();
  CARDROOM_ASSIGN(parsed, ParsePiece(piece, parser, *tree));
  if (!parsed.repeated_key.empty())
    return absl::InvalidArgumentError("the key " + parsed.repeated_key + " is repeated");
  return Document(std::move(tree));
}

absl::StatusOr<Document> Document::Parse(std::string_view text) {
  Input input(text);
  return Read(input);
}

absl::StatusOr<Document> Document::Load(const std::string& path) {
  absl::StatusOr<Input> input = Input::Open(path);
  if (!input.ok()) return InFile(path, input.status());
  absl::StatusOr<Document> document = Read(*input);
  if (!document.ok()) return InFile(path, document.status());
  return document;
}

}  // namespace cardroom::documents
