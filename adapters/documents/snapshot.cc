#include "adapters/documents/snapshot.h"

#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "adapters/documents/splitter.h"
#include "core/base/status.h"

namespace cardroom::documents {
namespace {

using simdjson::dom::element;

std::string_view StringAt(element object, std::string_view key) {
  std::string_view text;
  return object[key].get(text) ? std::string_view() : text;
}

// Items that wait for their list's kind: in memory while they are few, then in a temporary file.
class Spool {
 public:
  absl::Status Add(const Piece& piece) {
    constexpr size_t kMemoryBytes = size_t{16} << 20;
    if (!file_ && bytes_ < kMemoryBytes) {
      bytes_ += sizeof(Piece) + piece.json.size();
      pieces_.push_back(piece);
      return absl::OkStatus();
    }
    if (!file_) file_.reset(std::tmpfile());
    const Header header = {piece.line, static_cast<int64_t>(piece.json.size())};
    const bool written = file_ && std::fwrite(header.data(), sizeof(header), 1, file_.get()) == 1 &&
                         std::fwrite(piece.json.data(), piece.json.size(), 1, file_.get()) == 1;
    return written ? absl::OkStatus() : FileError();
  }

  absl::Status Replay(const std::function<absl::Status(Piece&)>& visit) {
    for (Piece& piece : pieces_) CARDROOM_RETURN_IF_ERROR(visit(piece));
    if (!file_) return absl::OkStatus();
    if (std::fseek(file_.get(), 0, SEEK_SET) != 0) return FileError();
    Piece piece;
    for (Header header; std::fread(header.data(), sizeof(header), 1, file_.get()) == 1;) {
      piece.line = header[0];
      piece.json.resize(static_cast<size_t>(header[1]));
      if (std::fread(piece.json.data(), piece.json.size(), 1, file_.get()) != 1) return FileError();
      CARDROOM_RETURN_IF_ERROR(visit(piece));
    }
    return std::ferror(file_.get()) ? FileError() : absl::OkStatus();
  }

 private:
  using Header = std::array<int64_t, 2>;

  static absl::Status FileError() {
    return absl::ErrnoToStatus(errno, "cannot keep a list's items in a temporary file");
  }

  std::vector<Piece> pieces_;
  size_t bytes_ = 0;
  File file_{nullptr, &std::fclose};
};

// The kind and version that a list gives to items without their own.
struct ListType {
  ListType() = default;
  explicit ListType(element list) : kind(StringAt(list, "kind")), api_version(StringAt(list, "apiVersion")) {}

  bool IsList() const { return kind.ends_with("List"); }
  std::string_view ItemKind() const {
    return std::string_view(kind).substr(0, IsList() ? kind.size() - 4 : 0);
  }

  std::string kind;
  std::string api_version;
};

absl::Status TableError() {
  return absl::InvalidArgumentError("this is kubectl's output for people, not a snapshot; save one with: " +
                                    std::string(kSnapshotCommand));
}

// Whether `text` starts as `kubectl get` without -o does, or as `kubectl describe`.
bool IsTable(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \r\n"), text.size()));
  return text.starts_with("NAME ") || text.starts_with("NAMESPACE ") || text.starts_with("Name:  ");
}

class SnapshotReader : public PieceSink {
 public:
  SnapshotReader(Input& input, const SnapshotHandler& handler) : input_(input), handler_(handler) {}

  absl::Status Run() {
    if (IsTable(input_.Peek(64))) return TableError();
    absl::Status status = Split(input_, *this);
    if (status.ok()) ReportProgress();
    return status;
  }

  bool stopped_by_handler() const { return stopped_by_handler_; }

  bool WantsItems() const override { return true; }

  absl::Status OnListStart(Piece& head) override {
    CARDROOM_ASSIGN(parsed, ParsePiece(head, parser_, tree_));
    list_ = ListType(parsed.root);
    kind_may_follow_ = parsed.root.is_object() && list_.kind.empty();
    return absl::OkStatus();
  }

  absl::Status OnItem(Piece& item) override {
    CARDROOM_ASSIGN(parsed, ParsePiece(item, parser_, tree_));
    if (kind_may_follow_ && StringAt(parsed.root, "kind").empty()) return spool_.Add(item);
    CARDROOM_RETURN_IF_ERROR(CheckKeys(parsed, item.line));
    return Deliver(parsed.root, list_, item.line);
  }

  absl::Status OnDocument(Piece& document) override {
    CARDROOM_ASSIGN(parsed, ParsePiece(document, parser_, tree_));
    const element root = parsed.root;
    if (root.is_null() || root.is_array()) return absl::OkStatus();
    list_ = ListType(root);
    if (!root.is_object()) {
      return ErrorAt(document.line,
                     "expected Kubernetes objects; save a snapshot with: " + std::string(kSnapshotCommand));
    }
    if (list_.kind == "Table") return TableError();
    const bool has_items = !root["items"].error();
    // kubectl prints a list's kind after its items, and YAML that is cut short is often still YAML.
    if (has_items && !list_.api_version.empty() && std::string_view("List").starts_with(list_.kind) &&
        !list_.IsList()) {
      return ErrorAt(document.line,
                     "the list that starts here ends without \"kind: List\"; was the file cut short?");
    }
    CARDROOM_RETURN_IF_ERROR(CheckKeys(parsed, document.line));
    if (!has_items || !list_.kind.empty()) CARDROOM_RETURN_IF_ERROR(Deliver(root, {}, document.line));
    kind_may_follow_ = false;
    return std::exchange(spool_, {}).Replay([this](Piece& item) { return OnItem(item); });
  }

 private:
  absl::Status Deliver(element value, const ListType& list, int64_t line) {
    if (!list.kind.empty() && !list.IsList()) return absl::OkStatus();  // A custom resource's own `items`.
    Object object{value, StringAt(value, "kind"), StringAt(value, "apiVersion"), line};
    if (object.kind.empty()) object.kind = list.ItemKind();
    if (object.api_version.empty() && !list.ItemKind().empty()) object.api_version = list.api_version;
    if (!value.is_object() || object.kind.empty()) {
      Warn(line, value.is_object() ? "skipped an object that has no kind"
                                   : "skipped an item that is not an object");
      return absl::OkStatus();
    }
    if (object.kind.ends_with("List")) return DeliverItems(value, line);
    ++object_count_;
    if (input_.bytes_read() - reported_bytes_ >= (1 << 20)) ReportProgress();
    absl::Status status = handler_.on_object(object);
    stopped_by_handler_ = !status.ok();
    return status;
  }

  // The items that were not split off: those of a list inside a list, or behind an alias.
  absl::Status DeliverItems(element list, int64_t line) {
    element items;
    if (list["items"].get(items) || items.is_null()) return absl::OkStatus();
    simdjson::dom::array entries;
    if (items.get(entries)) return ErrorAt(line, "the items of the list that starts here are not a sequence");
    const ListType type(list);
    for (const element item : entries) CARDROOM_RETURN_IF_ERROR(Deliver(item, type, line));
    return absl::OkStatus();
  }

  absl::Status CheckKeys(const ParsedPiece& parsed, int64_t line) {
    const std::string& key = parsed.repeated_key;
    if (key == R"("kind")" || key == R"("apiVersion")")
      return ErrorAt(line, "two objects run together here; put a line with --- between them");
    if (!key.empty())
      Warn(line, "the object that starts here repeats the key " + key + "; the last value counts");
    return absl::OkStatus();
  }

  void Warn(int64_t line, std::string_view cause) {
    constexpr int64_t kMaxWarnings = 100;
    if (!handler_.on_warning || ++warning_count_ > kMaxWarnings + 1) return;
    if (warning_count_ > kMaxWarnings) cause = "further skipped items and repeated keys are not reported";
    handler_.on_warning(std::string(ErrorAt(line, cause).message()));
  }

  void ReportProgress() {
    reported_bytes_ = input_.bytes_read();
    if (handler_.on_progress) handler_.on_progress({reported_bytes_, input_.bytes_total(), object_count_});
  }

  Input& input_;
  const SnapshotHandler& handler_;
  simdjson::dom::parser parser_;
  simdjson::dom::document tree_;
  ListType list_;
  bool kind_may_follow_ = false;
  Spool spool_;
  int64_t object_count_ = 0;
  int64_t warning_count_ = 0;
  int64_t reported_bytes_ = 0;
  bool stopped_by_handler_ = false;
};

}  // namespace

absl::Status ReadSnapshotFile(const std::string& path, const SnapshotHandler& handler) {
  absl::StatusOr<Input> input = Input::Open(path);
  if (!input.ok()) return InFile(path, input.status());
  SnapshotReader reader(*input, handler);
  const absl::Status status = reader.Run();
  return reader.stopped_by_handler() ? status : InFile(path, status);
}

absl::Status ReadSnapshotText(std::string_view text, const SnapshotHandler& handler) {
  Input input(text);
  return SnapshotReader(input, handler).Run();
}

}  // namespace cardroom::documents
