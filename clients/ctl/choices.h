// Flags that take one of a few words, which completion can read back.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace cardroom::ctl {

// CLI11 keeps nothing of a validator but its name, so the words are kept there.
inline CLI::Validator OneOf(const std::vector<std::string>& words) {
  return CLI::IsMember(words).description("").name(CLI::detail::join(words, "|"));
}

inline std::vector<std::string> ChoicesOf(CLI::Option& option) {
  try {
    const std::string& name = option.get_validator(0)->get_name();
    return name.empty() ? std::vector<std::string>() : CLI::detail::split(name, '|');
  } catch (const CLI::OptionNotFound&) {
    return {};
  }
}

}  // namespace cardroom::ctl
