#include "adapters/cel/parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adapters/cel/builder.h"
#include "adapters/cel/lexer.h"
#include "adapters/cel/text.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace cardroom::cel {
namespace {

// Each method reads one rule of the grammar, from the loosest binding to the tightest.
class Parser {
 public:
  Parser(std::vector<Token> tokens, Builder& builder) : tokens_(std::move(tokens)), builder_(builder) {}

  NodeOr Whole() {
    CARDROOM_ASSIGN(root, Expression());
    if (Peek().kind != Token::kEnd) return Expected("an operator");
    return root;
  }

 private:
  struct Bound {
    std::string_view name;
    const Node* value;
  };

  // The `target.name` that was read last, for `has`.
  struct Selection {
    const Node* node = nullptr;
    const Node* target = nullptr;
    const Token* name = nullptr;
  };

  const Token& Peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& Advance() { return tokens_[next_++]; }

  // A string's text has its quotes, so it is never mistaken for a symbol.
  bool Take(std::string_view text) {
    if (Peek().text != text) return false;
    ++next_;
    return true;
  }

  absl::Status Expected(std::string_view what) const {
    const std::string found = Peek().kind == Token::kEnd ? "the end" : Ticked(Peek().text);
    return builder_.Refuse(Peek(), absl::StrCat("expected ", Absl(what), " but found ", found));
  }

  absl::Status Expect(std::string_view symbol) {
    return Take(symbol) ? absl::OkStatus() : Expected(Ticked(symbol));
  }

  bool AtName() const {
    const std::string_view text = Peek().text;
    return Peek().kind == Token::kName && text != "in" && text != "true" && text != "false" && text != "null";
  }

  NodeOr Expression() {
    if (depth_ == kMaxDepth) return builder_.RefuseDepth(Peek());
    ++depth_;
    NodeOr node = Conditional();
    --depth_;
    return node;
  }

  NodeOr ExpressionBefore(std::string_view symbol) {
    CARDROOM_ASSIGN(node, Expression());
    CARDROOM_RETURN_IF_ERROR(Expect(symbol));
    return node;
  }

  NodeOr Conditional() {
    CARDROOM_ASSIGN(condition, Disjunction());
    if (Peek().text != "?") return condition;
    const Token& mark = Advance();
    CARDROOM_ASSIGN(chosen, Disjunction());
    CARDROOM_RETURN_IF_ERROR(Expect(":"));
    CARDROOM_ASSIGN(otherwise, Expression());
    return builder_.Choose(mark, condition, chosen, otherwise);
  }

  NodeOr Disjunction() { return Chain("||", &Parser::Conjunction); }
  NodeOr Conjunction() { return Chain("&&", &Parser::Relation); }

  // However long, it is one node.
  NodeOr Chain(std::string_view symbol, NodeOr (Parser::*operand)()) {
    CARDROOM_ASSIGN(first, (this->*operand)());
    const Token& mark = Peek();
    if (mark.text != symbol) return first;
    Nodes operands = {first};
    while (Take(symbol)) {
      CARDROOM_ASSIGN(next, (this->*operand)());
      operands.push_back(next);
    }
    return builder_.Logic(mark, std::move(operands));
  }

  NodeOr Relation() {
    static constexpr auto kRelations =
        std::to_array<std::string_view>({"==", "!=", "<", "<=", ">", ">=", "in"});
    CARDROOM_ASSIGN(left, Negation());
    while (std::ranges::find(kRelations, Peek().text) != kRelations.end()) {
      const Token& relation = Advance();
      CARDROOM_ASSIGN(right, Negation());
      CARDROOM_ASSIGN(result, builder_.Apply(relation, Notation::kOperator, {left, right}));
      left = result;
    }
    return left;
  }

  // As in Kubernetes, `!!x` is `x` whatever its type.
  NodeOr Negation() {
    const Token& first = Peek();
    bool negated = false;
    while (Take("!")) negated = !negated;
    CARDROOM_ASSIGN(operand, Member());
    if (Peek().text == "-") return RefuseMinus(Peek());
    if (!negated) return operand;
    return builder_.Apply(first, Notation::kOperator, {operand});
  }

  NodeOr Member() {
    NodeOr node = Primary();
    while (node.ok()) {
      if (Take(".")) {
        node = AfterDot(*node);
      } else if (Peek().text == "[") {
        node = Subscript(*node);
      } else {
        break;
      }
    }
    return node;
  }

  NodeOr AfterDot(const Node* target) {
    const bool optional = Take("?");
    if (!AtName()) return Expected("a name");
    const Token& name = Advance();
    if (!optional && Take("(")) return Arguments(name, Notation::kMethod, {target});
    CARDROOM_ASSIGN(node, builder_.Select(name, target, optional));
    if (!optional) selection_ = {node, target, &name};
    return node;
  }

  NodeOr Subscript(const Node* target) {
    const Token& bracket = Advance();
    const bool optional = Take("?");
    CARDROOM_ASSIGN(key, ExpressionBefore("]"));
    return builder_.Index(bracket, target, key, optional);
  }

  NodeOr Arguments(const Token& name, Notation notation, Nodes operands) {
    CARDROOM_RETURN_IF_ERROR(builder_.CheckKnown(name, notation));
    if (!Take(")")) {
      do {
        CARDROOM_ASSIGN(next, Expression());
        operands.push_back(next);
      } while (Take(","));
      CARDROOM_RETURN_IF_ERROR(Expect(")"));
    }
    return builder_.Apply(name, notation, std::move(operands));
  }

  NodeOr Primary() {
    const Token& token = Peek();
    if (token.kind == Token::kString) return builder_.String(Advance(), token.decoded);
    if (token.kind == Token::kInteger || token.text == "-") return Integer();
    if (Take("true") || Take("false")) return builder_.Literal(token, Type::kBool, token.text == "true");
    if (Take("null")) return builder_.Refuse(token, "`null` is not supported");
    if (Take("(")) return ExpressionBefore(")");
    if (Take("[")) return Items(token);
    if (!AtName()) return Expected("a value");
    Advance();
    if (!Take("(")) return Named(token);
    return token.text == "has" ? Presence(token) : Arguments(token, Notation::kGlobal, {});
  }

  absl::Status RefuseMinus(const Token& minus) const {
    return builder_.Refuse(minus, "the operator `-` is not supported");
  }

  NodeOr Integer() {
    const Token& first = Peek();
    const bool negative = Take("-");
    if (Peek().kind != Token::kInteger) return RefuseMinus(first);
    const std::string_view written = Advance().text;
    const bool hex = written.starts_with("0x");
    const std::string digits = absl::StrCat(negative ? "-" : "", Absl(written.substr(hex ? 2 : 0)));
    int64_t number = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number, hex ? 16 : 10).ec !=
        std::errc())
      return builder_.Refuse(first, absl::StrCat(Ticked(written), " is not an integer of 64 bits"));
    return builder_.Literal(first, Type::kInt, number);
  }

  NodeOr Items(const Token& bracket) {
    Nodes items;
    while (Peek().text != "]") {
      if (Peek().text == "?") return builder_.Refuse(Peek(), "optional list items are not supported");
      CARDROOM_ASSIGN(item, Expression());
      items.push_back(item);
      if (!Take(",")) break;
    }
    CARDROOM_RETURN_IF_ERROR(Expect("]"));
    return builder_.MakeList(bracket, items);
  }

  NodeOr Named(const Token& name) {
    const bool qualifies_call = Peek().text == "." && Peek(2).text == "(";
    if (qualifies_call && name.text == "cel" && Peek(1).text == "bind") {
      next_ += 3;
      return Binding(name);
    }
    const auto bound = std::ranges::find(bound_.rbegin(), bound_.rend(), name.text, &Bound::name);
    if (bound != bound_.rend())
      return builder_.Variable(name, bound->value, static_cast<int>(bound - bound_.rbegin()));
    if (name.text == "device") return builder_.Constant(name, Type::kDevice, Container{});
    if (!qualifies_call)
      return builder_.Refuse(name, absl::StrCat("the name ", Ticked(name.text), " is not known"));
    const std::string function = absl::StrCat(Absl(name.text), ".", Absl(Peek(1).text));
    return builder_.Refuse(name, absl::StrCat("the function ", Ticked(function), " is not supported"));
  }

  NodeOr Binding(const Token& at) {
    if (!AtName()) return Expected("a name");
    const Token& name = Advance();
    // It would hide the device.
    if (name.text == "device") return builder_.Refuse(name, "a variable named `device` is not supported");
    CARDROOM_RETURN_IF_ERROR(Expect(","));
    CARDROOM_ASSIGN(value, ExpressionBefore(","));
    bound_.push_back({name.text, value});
    CARDROOM_ASSIGN(body, ExpressionBefore(")"));
    bound_.pop_back();
    return builder_.Bind(at, value, body);
  }

  NodeOr Presence(const Token& has) {
    CARDROOM_ASSIGN(argument, ExpressionBefore(")"));
    if (argument != selection_.node)
      return builder_.Refuse(has, "`has` needs an argument that ends in `.NAME`");
    return builder_.Has(*selection_.name, selection_.target);
  }

  const std::vector<Token> tokens_;
  Builder& builder_;
  size_t next_ = 0;
  int depth_ = 0;
  std::vector<Bound> bound_;
  Selection selection_;
};

}  // namespace

absl::Status Parse(std::string_view expression, Program& program) {
  CARDROOM_ASSIGN(tokens, Tokenize(expression));
  Builder builder(expression, program);
  CARDROOM_ASSIGN(root, Parser(std::move(tokens), builder).Whole());
  return builder.SetRoot(root);
}

}  // namespace cardroom::cel
