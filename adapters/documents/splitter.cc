#include "adapters/documents/splitter.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/status.h"

namespace cardroom::documents {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

// The first position from `at` on that holds a quote, a backslash, a line end, a bracket or a comma.
size_t SkipPlain(std::string_view text, size_t at) {
  static constexpr auto kMatters = [] {
    std::array<bool, 256> matters{};
    for (const unsigned char c : std::string_view("\"\\\n{}[],")) matters[c] = true;
    return matters;
  }();
  while (at < text.size() && !kMatters[static_cast<unsigned char>(text[at])]) ++at;
  return at;
}

// Finds where JSON values end by counting brackets outside strings. It copies them without their
// indentation but with their line ends, and leaves all other checking to the parser.
class JsonSplitter {
 public:
  JsonSplitter(Input& input, PieceSink& sink) : input_(input), sink_(sink) {}

  int64_t line() const { return line_; }

  // Moves to the next document and returns true if that is JSON. YAML keeps its indentation.
  bool FindDocument() {
    constexpr size_t kLookAhead = 4096;
    for (;;) {
      const std::string_view text = input_.Peek(kLookAhead).substr(0, kLookAhead);
      const size_t line_end = text.find('\n');
      const std::string_view first_line = text.substr(0, line_end);
      const size_t marker = first_line.starts_with("---") ? 3 : 0;
      if (text.starts_with("\xef\xbb\xbf")) {
        input_.Skip(3);
      } else if (!text.empty() && first_line.find_first_not_of(kSpace, marker) == std::string_view::npos) {
        input_.Skip(std::min(first_line.size() + 1, text.size()));
        line_ += line_end != std::string_view::npos;
      } else {
        // YAML's flow style starts with brackets too, but seldom quotes its first key.
        const size_t start = text.find_first_not_of(kSpace);
        if (start == std::string_view::npos || (text[start] != '{' && text[start] != '[')) return false;
        const size_t key = text.find_first_not_of(" \t\r\n[{", start);
        return key == std::string_view::npos || text[key] == '"' || text[key] == '}' || text[key] == ']';
      }
    }
  }

  absl::Status ReadDocument() {
    SkipSpace();
    Restart(document_);
    int depth = 0;
    for (;;) {
      CARDROOM_RETURN_IF_ERROR(Copy(document_, depth, sink_.WantsItems()));
      if (depth == 0) return sink_.OnDocument(document_);
      CARDROOM_RETURN_IF_ERROR(ReadItems(depth));
    }
  }

 private:
  void Restart(Piece& piece) const {
    piece.json.clear();
    piece.line = line_;
    piece.skipped_lines = 0;
  }

  // Returns the next character without taking it, or 0 at the end.
  char SkipSpace() {
    for (std::string_view text; !(text = input_.Peek()).empty();) {
      const size_t count = std::min(text.find_first_not_of(kSpace), text.size());
      line_ += std::count(text.begin(), text.begin() + count, '\n');
      input_.Skip(count);
      if (count < text.size()) return text[count];
    }
    return 0;
  }

  absl::Status CutShort(const Piece& piece) const {
    return ErrorAt(line_, "the text ends inside the value that starts on line " + std::to_string(piece.line) +
                              "; was the file cut short?");
  }

  // Reads from after a list's "[" to before its "]".
  absl::Status ReadItems(int depth) {
    item_ = document_;
    item_.json += depth == 1 ? "]" : "]}";
    CARDROOM_RETURN_IF_ERROR(sink_.OnListStart(item_));
    const int64_t first_line = line_;
    for (char next = SkipSpace(); next != ']';) {
      Restart(item_);
      int item_depth = 0;
      CARDROOM_RETURN_IF_ERROR(Copy(item_, item_depth, false));
      CARDROOM_RETURN_IF_ERROR(sink_.OnItem(item_));
      next = SkipSpace();
      if (next == ']') break;
      if (input_.Peek().empty()) return CutShort(document_);
      if (next != ',') return ErrorAt(line_, "expected a comma or \"]\" after a list's item");
      input_.Skip(1);
      if (SkipSpace() == ']') return ErrorAt(line_, "expected another item after the comma");
    }
    document_.skipped_lines += line_ - first_line;
    return absl::OkStatus();
  }

  static bool OpensItems(std::string_view json, int depth) {
    if (depth == 1) return true;
    if (depth != 2 || json.front() != '{') return false;
    return json.substr(0, json.find_last_not_of("[: \t\r\n") + 1).ends_with("\"items\"");
  }

  // Copies to the end of a value, or, if `stop_at_items`, through the "[" of a list.
  absl::Status Copy(Piece& piece, int& depth, bool stop_at_items) {
    bool in_string = false;
    for (std::string_view text; !(text = input_.Peek(2)).empty();) {
      size_t copied = 0;
      size_t at = 0;
      const auto flush = [&] {
        piece.json.append(text.data() + copied, at - copied);
        copied = at;
      };
      const auto finish = [&] {
        flush();
        input_.Skip(at);
        return piece.json.size() > kMaxObjectBytes ? TooLarge(piece.line) : absl::OkStatus();
      };
      // The last byte waits for the next round, so that a backslash always has its partner at hand.
      for (const size_t end = std::max<size_t>(text.size() - 1, 1); at < end;) {
        at = SkipPlain(text.substr(0, end), at);
        if (at == end) break;
        const char c = text[at++];
        if (c == '"') {
          in_string = !in_string;
        } else if (c == '\n') {
          if (in_string) return ErrorAt(line_, "a string is missing its closing quotation mark");
          ++line_;
          flush();
          while (at + 4 <= end && std::memcmp(text.data() + at, "    ", 4) == 0) at += 4;
          copied = at;
        } else if (in_string) {
          if (c == '\\' && at < text.size()) ++at;
        } else if (c == '{' || c == '[') {
          if (++depth > kMaxDepth) return TooDeep(line_);
          if (c == '[' && stop_at_items) {
            flush();
            if (OpensItems(piece.json, depth)) return finish();
          }
        } else if (depth == 0 && c != '\\') {
          --at;  // The end of an item that is a scalar.
          return finish();
        } else if ((c == '}' || c == ']') && --depth == 0) {
          return finish();
        }
      }
      if (absl::Status status = finish(); !status.ok()) return FirstFault(piece, status);
    }
    return FirstFault(piece, CutShort(piece));
  }

  Input& input_;
  PieceSink& sink_;
  int64_t line_ = 1;
  Piece document_;
  Piece item_;
};

}  // namespace

absl::Status Split(Input& input, PieceSink& sink) {
  JsonSplitter json(input, sink);
  absl::Status status;
  while (status.ok() && json.FindDocument()) status = json.ReadDocument();
  if (status.ok() && !input.Peek().empty()) status = SplitYaml(input, json.line(), sink);
  return input.status().ok() ? status : input.status();
}

}  // namespace cardroom::documents
