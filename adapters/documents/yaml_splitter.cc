// Turns libyaml's events into JSON text, expanding aliases on the way.
#include <yaml.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "adapters/documents/input.h"
#include "adapters/documents/printable.h"
#include "adapters/documents/splitter.h"

namespace cardroom::documents {
namespace {

std::string_view View(const yaml_char_t* text) { return text ? reinterpret_cast<const char*>(text) : ""; }

// Each Write function starts on the first event of a node and stops on its last. The first error is
// kept in status_, and makes them all return false.
class YamlSplitter {
 public:
  YamlSplitter(Input& input, int64_t line, PieceSink& sink)
      : input_(input), sink_(sink), first_line_(line), read_line_(line) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_encoding(&parser_, YAML_UTF8_ENCODING);
    yaml_parser_set_input(&parser_, &Read, this);
  }
  YamlSplitter(const YamlSplitter&) = delete;
  YamlSplitter& operator=(const YamlSplitter&) = delete;
  ~YamlSplitter() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  absl::Status Run() {
    while (Next() && event_.type != YAML_STREAM_END_EVENT) {
      if (event_.type == YAML_DOCUMENT_START_EVENT && !(Next() && WriteDocument())) break;
    }
    return status_;
  }

 private:
  struct Anchored {
    std::string json;
    int height = 0;
  };

  // Hands libyaml whole lines where it can, without the byte order marks of files that were joined.
  static int Read(void* data, unsigned char* buffer, size_t size, size_t* size_read) {
    constexpr std::string_view kMark = "\xef\xbb\xbf";
    auto& self = *static_cast<YamlSplitter*>(data);
    // libyaml holds a whole scalar in memory before it gives an event.
    if (self.bytes_since_event_ > kMaxObjectBytes) return self.Fail(TooLarge(self.Line()));
    if (self.last_read_.ends_with('\n') && self.input_.Peek(3).starts_with(kMark)) self.input_.Skip(3);
    std::string_view text = self.input_.Peek(size).substr(0, size);
    if (const size_t end = std::min(text.find("\n\xef\xbb\xbf"), text.rfind('\n'));
        end != std::string_view::npos) {
      text = text.substr(0, end + 1);
    }
    self.read_line_ += std::count(self.last_read_.begin(), self.last_read_.end(), '\n');
    self.read_offset_ += self.last_read_.size();
    self.last_read_ = text;
    self.bytes_since_event_ += text.size();
    std::memcpy(buffer, text.data(), text.size());
    self.input_.Skip(text.size());
    *size_read = text.size();
    return 1;
  }

  int64_t Line(const yaml_mark_t& mark) const { return first_line_ + static_cast<int64_t>(mark.line); }
  int64_t Line() const { return Line(event_.start_mark); }

  bool Fail(const absl::Status& status) {
    status_.Update(status);
    return false;
  }
  bool Check(const absl::Status& status) { return status.ok() || Fail(status); }

  absl::Status SyntaxError() const {
    std::string cause = std::string("invalid YAML: ") + (parser_.problem ? parser_.problem : "out of memory");
    if (parser_.error == YAML_READER_ERROR) {
      const std::string before =
          last_read_.substr(0, std::max(parser_.problem_offset, read_offset_) - read_offset_);
      return ErrorAt(read_line_ + std::count(before.begin(), before.end(), '\n'), cause);
    }
    if (parser_.context) {
      cause += std::string(" ") + parser_.context + " that starts on line " +
               std::to_string(Line(parser_.context_mark));
    }
    return ErrorAt(Line(parser_.problem_mark), cause);
  }

  bool Next() {
    yaml_event_t next;
    if (!yaml_parser_parse(&parser_, &next)) return Fail(SyntaxError());
    yaml_event_delete(&event_);
    event_ = next;
    bytes_since_event_ = 0;
    return true;
  }

  std::string_view Scalar() const {
    return {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length};
  }

  void Restart(Piece& piece, std::string_view json) const {
    piece.json = json;
    piece.line = Line();
  }

  bool WriteDocument() {
    anchors_.clear();
    anchor_bytes_ = 0;
    Restart(document_, "");
    bool written = false;
    if (sink_.WantsItems() && event_.type == YAML_MAPPING_START_EVENT) {
      written = WriteTopMapping();
    } else if (sink_.WantsItems() && event_.type == YAML_SEQUENCE_START_EVENT) {
      written = WriteItems("");
    } else {
      written = WriteNode(document_, 1);
    }
    return written && Check(sink_.OnDocument(document_));
  }

  // Files joined without "---" read as one mapping. Its first key, coming again, starts the next.
  bool WriteTopMapping() {
    document_.json = "{";
    std::string first_key;
    while (Next() && event_.type != YAML_MAPPING_END_EVENT) {
      const std::string key(event_.type == YAML_SCALAR_EVENT ? Scalar() : "");
      if (document_.json == "{") {
        first_key = key;
      } else if (key == first_key && (key == "apiVersion" || key == "kind" || key == "items")) {
        document_.json += '}';
        if (!Check(sink_.OnDocument(document_))) return false;
        Restart(document_, "{");
      }
      if (!WriteKey(document_) || !Next()) return false;
      const bool is_list = key == "items" && event_.type == YAML_SEQUENCE_START_EVENT;
      if (!(is_list ? WriteItems("}") : WriteNode(document_, 2))) return false;
    }
    document_.json += '}';
    return status_.ok();
  }

  bool WriteItems(std::string_view closing) {
    document_.json += "[]";
    item_ = document_;
    item_.json += closing;
    if (!Check(sink_.OnListStart(item_))) return false;
    while (Next() && event_.type != YAML_SEQUENCE_END_EVENT) {
      Restart(item_, "");
      if (!WriteNode(item_, 1) || !Check(sink_.OnItem(item_))) return false;
    }
    return status_.ok();
  }

  bool WriteKey(Piece& piece) {
    if (piece.json.back() != '{') piece.json += ',';
    const size_t start = piece.json.size();
    if (event_.type == YAML_SCALAR_EVENT) {
      AppendJsonString(event_.data.scalar.plain_implicit && Scalar() == "<<" ? kMergeKey : Scalar(),
                       piece.json);
      if (event_.data.scalar.anchor && !Remember(View(event_.data.scalar.anchor), piece, start, 0))
        return false;
    } else if (event_.type != YAML_ALIAS_EVENT || !WriteAlias(piece, 1) || piece.json[start] != '"') {
      return Fail(ErrorAt(Line(), "a mapping's key must be a string"));
    }
    piece.json += ':';
    return true;
  }

  bool WriteNode(Piece& piece, int depth) {
    if (event_.type == YAML_ALIAS_EVENT) return WriteAlias(piece, depth);
    const bool is_mapping = event_.type == YAML_MAPPING_START_EVENT;
    const bool is_scalar = event_.type == YAML_SCALAR_EVENT;
    const std::string anchor(View(is_scalar    ? event_.data.scalar.anchor
                                  : is_mapping ? event_.data.mapping_start.anchor
                                               : event_.data.sequence_start.anchor));
    const size_t start = piece.json.size();
    const int deepest_before = std::exchange(deepest_, is_scalar ? depth - 1 : depth);
    if (deepest_ > kMaxDepth) return Fail(TooDeep(Line()));
    if (is_scalar) {
      WriteScalar(piece.json);
    } else if (!(is_mapping ? WriteMapping(piece, depth) : WriteSequence(piece, depth))) {
      return false;
    }
    const int height = deepest_ - depth + 1;
    deepest_ = std::max(deepest_, deepest_before);
    if (piece.json.size() > kMaxObjectBytes) return Fail(TooLarge(piece.line));
    return anchor.empty() || Remember(anchor, piece, start, height);
  }

  bool WriteMapping(Piece& piece, int depth) {
    piece.json += '{';
    while (Next() && event_.type != YAML_MAPPING_END_EVENT) {
      if (!WriteKey(piece) || !Next() || !WriteNode(piece, depth + 1)) return false;
    }
    piece.json += '}';
    return status_.ok();
  }

  bool WriteSequence(Piece& piece, int depth) {
    piece.json += '[';
    while (Next() && event_.type != YAML_SEQUENCE_END_EVENT) {
      if (piece.json.back() != '[') piece.json += ',';
      if (!WriteNode(piece, depth + 1)) return false;
    }
    piece.json += ']';
    return status_.ok();
  }

  void WriteScalar(std::string& json) const {
    const std::string_view text = Scalar();
    const std::string_view tag = View(event_.data.scalar.tag);
    const bool typed = tag.empty() ? event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE
                                   : tag == YAML_INT_TAG || tag == YAML_FLOAT_TAG || tag == YAML_BOOL_TAG ||
                                         tag == YAML_NULL_TAG;
    if (typed && (text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL")) {
      json += "null";
    } else if (typed && (text == "true" || text == "True" || text == "TRUE")) {
      json += "true";
    } else if (typed && (text == "false" || text == "False" || text == "FALSE")) {
      json += "false";
    } else if (typed && IsOrdinaryNumber(text)) {
      json += text;
    } else {
      AppendJsonString(text, json);
    }
  }

  bool Remember(std::string_view anchor, const Piece& piece, size_t start, int height) {
    constexpr size_t kEntryOverhead = 96;
    anchors_[std::string(anchor)] = {piece.json.substr(start), height};
    anchor_bytes_ += piece.json.size() - start + anchor.size() + kEntryOverhead;
    if (anchor_bytes_ <= kMaxAnchorBytes) return true;
    return Fail(ErrorAt(
        Line(), "anchors hold more than the limit of " + std::to_string(kMaxAnchorBytes >> 20) + " MiB"));
  }

  bool WriteAlias(Piece& piece, int depth) {
    const std::string name(View(event_.data.alias.anchor));
    const auto found = anchors_.find(name);
    if (found == anchors_.end())
      return Fail(ErrorAt(Line(), "the alias " + Quoted(name) + " has no anchor that ends before it"));
    const Anchored& value = found->second;
    deepest_ = std::max(deepest_, depth - 1 + value.height);
    if (deepest_ > kMaxDepth) return Fail(TooDeep(Line()));
    alias_bytes_ += value.json.size();
    if (piece.json.size() + value.json.size() > kMaxObjectBytes ||
        alias_bytes_ > kMaxAnchorBytes + kMaxAliasExpansion * read_offset_) {
      return Fail(ErrorAt(Line(), "aliases expand beyond the limit"));
    }
    piece.json += value.json;
    return true;
  }

  Input& input_;
  PieceSink& sink_;
  const int64_t first_line_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  absl::Status status_;
  Piece document_;
  Piece item_;

  // What libyaml was given last, and where that starts: it reports bad bytes by offset alone.
  std::string last_read_;
  int64_t read_line_;
  size_t read_offset_ = 0;
  size_t bytes_since_event_ = 0;

  std::unordered_map<std::string, Anchored> anchors_;
  size_t anchor_bytes_ = 0;
  size_t alias_bytes_ = 0;
  int deepest_ = 0;  // Within the node being written.
};

}  // namespace

absl::Status SplitYaml(Input& input, int64_t line, PieceSink& sink) {
  return YamlSplitter(input, line, sink).Run();
}

}  // namespace cardroom::documents
