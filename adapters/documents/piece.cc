#include "adapters/documents/piece.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "adapters/documents/input.h"
#include "adapters/documents/printable.h"

namespace cardroom::documents {
namespace {

namespace ondemand = simdjson::ondemand;
using simdjson::dom::element;

// Reads all of `value`, and stops at its first fault. Returns what that is, or null, and sets `at` to it.
const char* Fault(ondemand::document& text, ondemand::value value, const char*& at) {
  at = value.raw_json_token().data();
  if (ondemand::object object; !value.get(object)) {
    for (auto member : object) {
      if (member.error()) {
        if (text.current_location().get(at)) return "Missing a \"}\"";
        const char* before = at - 1;
        while (absl::ascii_isspace(static_cast<unsigned char>(*before))) --before;
        return *before == '{' || *before == ',' ? "Missing a name in quotes"
                                                : "Missing a colon, a comma or \"}\"";
      }
      if (member.unescaped_key().error()) return "Invalid name";
      if (const char* fault = Fault(text, member.value().value_unsafe(), at)) return fault;
    }
  } else if (ondemand::array array; !value.get(array)) {
    for (auto entry : array) {
      if (entry.error())
        return text.current_location().get(at) ? "Missing a \"]\"" : "Missing a comma or \"]\"";
      if (const char* fault = Fault(text, entry.value_unsafe(), at)) return fault;
    }
  } else if (*at == '"') {
    if (value.get_string().error()) return "Invalid escape in a string";
  } else if (*at == '-' || absl::ascii_isdigit(static_cast<unsigned char>(*at))) {
    if (value.get_number().error()) return "Invalid number, or one beyond 64 bits; put it in quotes";
  } else if (bool null = false; value.get_bool().error() && (value.is_null().get(null) || !null)) {
    return "Invalid value";
  }
  return nullptr;
}

// Where and why the first `size` bytes of `piece` are broken. A tree's error code tells neither.
absl::Status Diagnose(const Piece& piece, size_t size, const absl::Status& otherwise) {
  // A root that is not closed would be refused unread.
  const simdjson::padded_string padded('[' + piece.json.substr(0, size) + ']');
  ondemand::parser parser;
  ondemand::document text;
  ondemand::value root;
  if (parser.iterate(padded).get(text) || text.get_value().get(root)) return otherwise;
  const char* at = nullptr;
  const char* const fault = Fault(text, root, at);
  if (!fault || at > padded.data() + size) return otherwise;
  return ErrorAt(piece.line + piece.skipped_lines + std::count(padded.data(), at, '\n'),
                 std::string("invalid JSON: ") + fault);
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
  if (std::vector<std::string_view> keys; !error && NeedsResolving(parsed.root, keys)) {
    Resolver resolver;
    resolver.Write(parsed.root, "");
    if (resolver.bad_merge)
      return ErrorAt(piece.line, "a merge key (<<) takes a mapping or a list of mappings");
    parsed.repeated_key = std::move(resolver.repeated_key);
    error = Parse(resolver.json, parser, tree, parsed.root);
  }
  if (!error) return parsed;
  return Diagnose(piece, piece.json.size(),
                  ErrorAt(piece.line, std::string("invalid JSON: ") + simdjson::error_message(error)));
}

absl::Status FirstFault(const Piece& piece, const absl::Status& otherwise) {
  // The last line may stop in the middle of a word.
  return Diagnose(piece, piece.json.rfind('\n') + 1, otherwise);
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
