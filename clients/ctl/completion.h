// Completion scripts for shells, from a description of the commands.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cardroom::ctl {

// A flag, or without names a positional argument. Names and choices are plain words, which need no quoting.
struct Parameter {
  std::vector<std::string> names;  // As "-o" and "--output".
  std::string help;                // One line.
  bool takes_value = false;
  bool is_file = false;
  std::vector<std::string> choices;
};

struct Syntax {
  std::string name;
  std::string help;
  std::vector<Parameter> parameters;
  std::vector<Syntax> commands;  // Only one level is completed.
};

// `shell` is "bash", "zsh" or "fish".
std::string CompletionScript(std::string_view shell, const Syntax& program);

}  // namespace cardroom::ctl
