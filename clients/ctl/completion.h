// Completion scripts for shells, from the declared commands.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace cardroom::ctl {

// For a flag that takes one of a few words, which completion reads back.
// CLI11 keeps nothing of a validator but its name, so the words are kept there.
inline CLI::Validator OneOf(const std::vector<std::string>& words) {
  return CLI::IsMember(words).description("").name(CLI::detail::join(words, "|"));
}

// `shell` is "bash", "zsh" or "fish".
std::string CompletionScript(std::string_view shell, CLI::App& app);

}  // namespace cardroom::ctl
