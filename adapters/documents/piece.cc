#include "adapters/documents/piece.h"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "adapters/documents/input.h"
#include "adapters/documents/printable.h"

namespace cardroom::documents {
namespace {

using simdjson::dom::element;

// RapidJSON's output stream concept, over a std::string.
struct StringOutput {
  using Ch = char;
  void Put(char c) { text.push_back(c); }
  void Flush() {}
  std::string& text;
};
using Writer = rapidjson::Writer<StringOutput>;

// simdjson says neither where a text is broken nor accepts numbers beyond 64 bits. RapidJSON reads
// such a text again, and this handler copies it with those numbers as strings.
struct Recopier : Writer {
  using Writer::Writer;
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return IsOrdinaryNumber({text, size}) ? RawValue(text, size, rapidjson::kNumberType) : String(text, size);
  }
};

rapidjson::ParseResult Recopy(const std::string& json, std::string& copy) {
  StringOutput output{copy};
  Recopier recopier(output);
  rapidjson::MemoryStream stream(json.data(), json.size());
  return rapidjson::Reader()
      .Parse<rapidjson::kParseValidateEncodingFlag | rapidjson::kParseNumbersAsStringsFlag>(stream, recopier);
}

absl::Status SyntaxError(const Piece& piece, const rapidjson::ParseResult& result) {
  const std::string_view before = std::string_view(piece.json).substr(0, result.Offset());
  std::string cause = rapidjson::GetParseError_En(result.Code());
  if (cause.ends_with('.')) cause.pop_back();
  return ErrorAt(piece.line + piece.skipped_lines + std::count(before.begin(), before.end(), '\n'),
                 "invalid JSON: " + cause);
}

// Whether a mapping anywhere in `value` has a merge key or a repeated key. `keys` is scratch space.
bool NeedsResolving(element value, std::vector<std::string_view>& keys) {
  if (simdjson::dom::array array; !value.get(array)) {
    for (const element entry : array) {
      if (NeedsResolving(entry, keys)) return true;
    }
  } else if (simdjson::dom::object object; !value.get(object)) {
    const size_t first = keys.size();
    for (const auto [key, member] : object) {
      if (key == kMergeKey || (!member.is_string() && NeedsResolving(member, keys))) return true;
      keys.push_back(key);
    }
    const auto begin = keys.begin() + static_cast<ptrdiff_t>(first);
    std::sort(begin, keys.end(),
              [](auto a, auto b) { return a.size() != b.size() ? a.size() < b.size() : a < b; });
    if (std::adjacent_find(begin, keys.end()) != keys.end()) return true;
    keys.resize(first);
  }
  return false;
}

// Writes a tree out again with each key once.
class Resolver {
 public:
  void Write(element value, const std::string& path) {
    if (simdjson::dom::array array; !value.get(array)) {
      json += '[';
      size_t index = 0;
      for (const element entry : array) {
        if (index > 0) json += ',';
        Write(entry, path + '[' + std::to_string(index++) + ']');
      }
      json += ']';
    } else if (simdjson::dom::object object; !value.get(object)) {
      json += '{';
      for (const auto& [key, member] : Members(object, path)) {
        if (json.back() != '{') json += ',';
        AppendJsonString(key, json);
        json += ':';
        Write(member, Join(path, key));
      }
      json += '}';
    } else {
      json += simdjson::minify(value);
    }
  }

  std::string json;
  std::string repeated_key;
  bool bad_merge = false;

 private:
  using MemberMap = std::map<std::string_view, element>;

  // Paths only name things in messages, so a long one is not worth copying for each member.
  static std::string Join(const std::string& path, std::string_view key) {
    return (path.empty() ? "" : path.substr(0, 256) + '.') + std::string(key.substr(0, 256));
  }

  // A mapping's own keys beat merged ones, and earlier merged mappings beat later ones.
  MemberMap Members(simdjson::dom::object object, const std::string& path) {
    MemberMap members;
    MemberMap merged;
    for (const auto [key, member] : object) {
      if (key != kMergeKey) {
        const bool repeated = !members.insert_or_assign(key, member).second;
        if (repeated && repeated_key.empty()) repeated_key = Quoted(Join(path, key));
      } else if (simdjson::dom::array sources; !member.get(sources)) {
        for (const element source : sources) Merge(source, path, merged);
      } else {
        Merge(member, path, merged);
      }
    }
    members.merge(merged);
    return members;
  }

  void Merge(element source, const std::string& path, MemberMap& into) {
    if (simdjson::dom::object object; !source.get(object)) {
      into.merge(Members(object, path));
    } else {
      bad_merge = true;
    }
  }
};

simdjson::error_code Parse(std::string& json, simdjson::dom::parser& parser, simdjson::dom::document& tree,
                           element& root) {
  json.reserve(json.size() + simdjson::SIMDJSON_PADDING);
  return parser.parse_into_document(tree, json.data(), json.size(), /*realloc_if_needed=*/false).get(root);
}

}  // namespace

absl::StatusOr<ParsedPiece> ParsePiece(Piece& piece, simdjson::dom::parser& parser,
                                       simdjson::dom::document& tree) {
  ParsedPiece parsed;
  simdjson::error_code error = Parse(piece.json, parser, tree, parsed.root);
  if (error) {
    std::string copy;
    if (const auto result = Recopy(piece.json, copy); result.IsError()) return SyntaxError(piece, result);
    // RapidJSON takes a NUL for the end of the text.
    if (piece.json.find('\0') == std::string::npos) error = Parse(copy, parser, tree, parsed.root);
  }
  if (std::vector<std::string_view> keys; !error && NeedsResolving(parsed.root, keys)) {
    Resolver resolver;
    resolver.Write(parsed.root, "");
    if (resolver.bad_merge)
      return ErrorAt(piece.line, "a merge key (<<) takes a mapping or a list of mappings");
    parsed.repeated_key = std::move(resolver.repeated_key);
    error = Parse(resolver.json, parser, tree, parsed.root);
  }
  if (error) return ErrorAt(piece.line, std::string("invalid JSON: ") + simdjson::error_message(error));
  return parsed;
}

absl::Status FirstFault(const Piece& piece, const absl::Status& otherwise) {
  // An error in the last few bytes is a word or an escape that lost its end.
  constexpr size_t kLongestToken = 12;
  std::string copy;
  const rapidjson::ParseResult result = Recopy(piece.json, copy);
  const bool hidden = result.IsError() && result.Code() != rapidjson::kParseErrorStringMissQuotationMark &&
                      result.Offset() + kLongestToken < piece.json.size();
  return hidden ? SyntaxError(piece, result) : otherwise;
}

void AppendJsonString(std::string_view text, std::string& out) {
  if (std::any_of(text.begin(), text.end(),
                  [](unsigned char c) { return c < 0x20 || c == '"' || c == '\\'; })) {
    StringOutput output{out};
    Writer(output).String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
  } else {
    out.append(1, '"').append(text).append(1, '"');
  }
}

bool IsOrdinaryNumber(std::string_view text) {
  const auto is_digit = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  const size_t first = text.starts_with('-') ? 1 : 0;
  if (!is_digit(first) || (text[first] == '0' && is_digit(first + 1))) return false;
  const auto reads_as = [&](auto number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size();
  };
  const size_t mark = text.find_first_of(".eE");
  if (mark == std::string_view::npos) return reads_as(int64_t{});
  return (text[mark] != '.' || is_digit(mark + 1)) && reads_as(double{});
}

}  // namespace cardroom::documents
