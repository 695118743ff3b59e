#include "adapters/cel/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "adapters/cel/text.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace cardroom::cel {
namespace {

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }
bool IsQuote(char c) { return c == '\'' || c == '"'; }

void AppendUtf8(uint32_t code, std::string& out) {
  static constexpr std::array<uint32_t, 4> kLead = {0x00, 0xC0, 0xE0, 0xF0};
  const int following = int{code >= 0x80} + int{code >= 0x800} + int{code >= 0x10000};
  out += static_cast<char>(kLead[following] | code >> 6 * following);
  for (int i = following - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

class Lexer {
 public:
  explicit Lexer(std::string_view expression) : expression_(expression) {}

  absl::StatusOr<Token> Next() {
    SkipBlanks();
    const size_t start = at_;
    Token token{.offset = static_cast<int>(start)};
    if (at_ < expression_.size()) {
      CARDROOM_ASSIGN(kind, Scan(token.decoded));
      token.kind = kind;
    }
    token.text = expression_.substr(start, at_ - start);
    return token;
  }

 private:
  char Peek(size_t ahead = 0) const {
    return at_ + ahead < expression_.size() ? expression_[at_ + ahead] : '\0';
  }

  bool Take(std::string_view text) {
    if (!expression_.substr(at_).starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  template <typename Predicate>
  std::string_view TakeWhile(Predicate predicate) {
    const size_t start = at_;
    while (at_ < expression_.size() && predicate(expression_[at_])) ++at_;
    return expression_.substr(start, at_ - start);
  }

  void SkipBlanks() {
    for (;;) {
      TakeWhile([](char c) { return absl::ascii_isspace(c) && c != '\v'; });
      if (!Take("//")) return;
      TakeWhile([](char c) { return c != '\n'; });
    }
  }

  absl::StatusOr<Token::Kind> Scan(std::string& decoded) {
    const size_t start = at_;
    if (absl::ascii_isdigit(Peek()) || (Peek() == '.' && absl::ascii_isdigit(Peek(1)))) return ScanNumber();
    const std::string_view name = TakeWhile(IsNameCharacter);
    if (IsQuote(Peek())) {
      const std::string prefix = absl::AsciiStrToLower(Absl(name));
      if (prefix.empty() || prefix == "r") return ScanString(start, !prefix.empty(), decoded);
      if (prefix == "b" || prefix == "br" || prefix == "rb")
        return ErrorAt(expression_, start, "bytes are not supported");
    }
    if (name.empty()) return ScanSymbol();
    return Token::kName;
  }

  absl::StatusOr<Token::Kind> ScanNumber() {
    const size_t start = at_;
    if (Take("0x")) {
      TakeWhile(absl::ascii_isxdigit);
    } else {
      TakeWhile(absl::ascii_isdigit);
      const bool fraction = Peek() == '.' && absl::ascii_isdigit(Peek(1));
      const bool exponent = absl::ascii_tolower(Peek()) == 'e' && !absl::ascii_isalpha(Peek(1));
      if (fraction || exponent)
        return ErrorAt(expression_, start, "floating-point numbers are not supported");
    }
    if (absl::ascii_tolower(Peek()) == 'u')
      return ErrorAt(expression_, start, "unsigned integers are not supported");
    return Token::kInteger;
  }

  absl::StatusOr<Token::Kind> ScanSymbol() {
    static constexpr auto kSymbols = std::to_array<std::string_view>(
        {"==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "?", ":", ".", ",", "(", ")", "[", "]", "-"});
    if (std::ranges::any_of(kSymbols, [&](std::string_view symbol) { return Take(symbol); }))
      return Token::kSymbol;
    const size_t start = at_++;
    TakeWhile([](char c) { return !StartsCharacter(c); });
    const std::string_view found = expression_.substr(start, at_ - start);
    if (found == "{") return ErrorAt(expression_, start, "map and message literals are not supported");
    if (found == "+" || found == "*" || found == "/" || found == "%")
      return ErrorAt(expression_, start, absl::StrCat("the operator ", Ticked(found), " is not supported"));
    return ErrorAt(expression_, start, absl::StrCat("unexpected character ", Ticked(found)));
  }

  absl::StatusOr<Token::Kind> ScanString(size_t start, bool raw, std::string& decoded) {
    const bool triple = Peek(1) == Peek() && Peek(2) == Peek();
    const std::string_view quote = expression_.substr(at_, triple ? 3 : 1);
    at_ += quote.size();
    while (!Take(quote)) {
      const bool line_ends = Peek() == '\n' || Peek() == '\r';
      if (at_ == expression_.size() || (line_ends && !triple))
        return ErrorAt(expression_, start, "the string is not closed");
      if (Take("\r\n") || Take("\r")) {
        decoded += '\n';
      } else if (!raw && Take("\\")) {
        CARDROOM_RETURN_IF_ERROR(ScanEscape(decoded));
      } else {
        decoded += expression_[at_++];
      }
    }
    return Token::kString;
  }

  // After the backslash. A number names a character, not a byte.
  absl::Status ScanEscape(std::string& decoded) {
    const size_t start = at_ - 1;
    const char kind = Peek();
    if (const size_t plain = std::string_view("abfnrtv\\'\"`?").find(kind); plain != std::string_view::npos) {
      decoded += std::string_view("\a\b\f\n\r\t\v\\'\"`?")[plain];
      ++at_;
      return absl::OkStatus();
    }
    const bool octal = kind >= '0' && kind <= '3';
    const size_t length = octal ? 3 : Take("U") ? 8 : Take("u") ? 4 : Take("x") || Take("X") ? 2 : 0;
    const std::string_view digits = expression_.substr(at_, length);
    uint32_t code = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16);
    if (error != std::errc() || static_cast<size_t>(end - digits.data()) != length || code > 0x10FFFF ||
        (code >= 0xD800 && code <= 0xDFFF))
      return ErrorAt(expression_, start, "the escape sequence is not valid");
    at_ += length;
    AppendUtf8(code, decoded);
    return absl::OkStatus();
  }

  const std::string_view expression_;
  size_t at_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(std::string_view expression) {
  Lexer lexer(expression);
  std::vector<Token> tokens;
  do {
    CARDROOM_ASSIGN(token, lexer.Next());
    tokens.push_back(std::move(token));
  } while (tokens.back().kind != Token::kEnd);
  return tokens;
}

}  // namespace cardroom::cel
