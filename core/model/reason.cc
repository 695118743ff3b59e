#include "core/model/reason.h"

#include "core/base/text.h"

namespace cardroom {

std::string Reason::InWords() const {
  std::string text;
  std::string_view rest = wording;
  for (const auto& value : values) {
    const size_t open = rest.find('{');
    const std::string_view noun = rest.substr(open + 1, rest.find('}') - open - 1);
    text += rest.substr(0, open);
    rest.remove_prefix(open + noun.size() + 2);
    const int64_t* number = std::get_if<int64_t>(&value);
    text += number == nullptr ? std::get<std::string>(value)
            : noun.empty()    ? std::to_string(*number)
                              : Counted(*number, noun);
  }
  return text.append(rest);
}

std::string InWords(const Reasons& reasons) {
  std::string text;
  for (const Reason& reason : reasons) {
    if (!text.empty() && !text.ends_with(' ') && !reason.wording.starts_with(' ')) text += "; ";
    text += reason.InWords();
  }
  return text;
}

Reasons WithoutAges(Reasons reasons) {
  std::erase_if(reasons, [](const Reason& reason) { return reason.code == "AT_RISK"; });
  return reasons;
}

Reasons WithoutNumbers(Reasons reasons) {
  for (Reason& reason : reasons) {
    for (auto& value : reason.values) {
      if (auto* number = std::get_if<int64_t>(&value)) *number = 0;
    }
  }
  return reasons;
}

}  // namespace cardroom
