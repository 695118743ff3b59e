#include "clients/ctl/completion.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"

namespace cardroom::ctl {
namespace {

// $0 is the program, $1 the cases for a flag's value, and $2 those for any other word. Bash splits
// --flag=value into three words.
constexpr const char* kBash = R"(_$0() {
  local word=$${COMP_WORDS[COMP_CWORD]} before=$${COMP_WORDS[COMP_CWORD - 1]} command= words=
  ((COMP_CWORD > 1)) && command=$${COMP_WORDS[1]}
  if [[ $$word == = ]]; then
    word=
  elif [[ $$before == = ]]; then
    before=$${COMP_WORDS[COMP_CWORD - 2]}
  fi
  case "$$command $$before" in
$1    *)
      case $$command in
$2      esac
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$$words" -- "$$word")
}
complete -F _$0 $0
)";

// $1 is the commands, $2 the program's own flags, and $3 a case for each command. It works from a folder of
// fpath, and sourced.
constexpr const char* kZsh = R"(#compdef $0
_$0() {
  if ((CURRENT == 2)); then
    local -a subcommands=($1
    )
    _describe command subcommands
    _arguments$2
    return
  fi
  shift words
  ((CURRENT--))
  case $$words[1] in
$3  esac
}
if [[ $$funcstack[1] == _$0 ]]; then _$0 "$$@"; else compdef _$0 $0; fi
)";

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

std::vector<std::string> ChoicesOf(CLI::Option& option) {
  try {
    const std::string& name = option.get_validator(0)->get_name();
    return name.empty() ? std::vector<std::string>() : CLI::detail::split(name, '|');
  } catch (const CLI::OptionNotFound&) {
    return {};
  }
}

Syntax SyntaxOf(CLI::App& app) {
  Syntax syntax{.name = app.get_name(), .help = app.get_description()};
  for (CLI::Option* option : app.get_options()) {
    const std::string& help = option->get_description();
    Parameter parameter{.help = help.substr(0, help.find('\n')),
                        .takes_value = option->get_expected_max() > 0 && option->get_type_size() > 0,
                        .is_file = option->get_type_name() == "FILE",
                        .choices = ChoicesOf(*option)};
    for (const std::string& name : option->get_snames()) parameter.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) parameter.names.push_back("--" + name);
    syntax.parameters.push_back(std::move(parameter));
  }
  for (CLI::App* command : app.get_subcommands({})) syntax.commands.push_back(SyntaxOf(*command));
  return syntax;
}

std::string Words(const std::vector<std::string>& words) { return absl::StrJoin(words, " "); }

std::string BashWords(const Syntax& command) {
  std::vector<std::string> words;
  words.reserve(command.commands.size() + command.parameters.size());
  for (const Syntax& inner : command.commands) words.push_back(inner.name);
  for (const Parameter& parameter : command.parameters) {
    const std::vector<std::string>& offered = parameter.names.empty() ? parameter.choices : parameter.names;
    words.insert(words.end(), offered.begin(), offered.end());
  }
  return "words='" + Words(words) + "' ;;\n";
}

std::string Bash(const Syntax& program) {
  std::string values;
  std::string others = "        '') " + BashWords(program);
  for (const Syntax& command : program.commands) {
    absl::StrAppend(&others, "        ", command.name, ") ", BashWords(command));
    for (const Parameter& flag : command.parameters) {
      if (flag.names.empty() || !flag.takes_value) continue;
      const auto pattern = [&](std::string* out, const std::string& name) {
        absl::StrAppend(out, "'", command.name, " ", name, "'");
      };
      // With no words, `default` makes readline complete a file's name.
      absl::StrAppend(&values, "    ", absl::StrJoin(flag.names, " | ", pattern), ") ",
                      flag.is_file ? "compopt -o default" : "words='" + Words(flag.choices) + "'", " ;;\n");
    }
  }
  return absl::Substitute(kBash, program.name, values, others);
}

std::string ZshQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string ZshArguments(const Syntax& command) {
  std::string specs;
  const auto add = [&](const std::string& spec) { absl::StrAppend(&specs, " \\\n      ", ZshQuoted(spec)); };
  for (const Parameter& parameter : command.parameters) {
    std::string action = parameter.is_file ? "_files" : " ";
    if (!parameter.choices.empty()) action = "(" + Words(parameter.choices) + ")";
    if (parameter.names.empty()) add("*:argument:" + action);
    const std::string help = absl::StrReplaceAll(parameter.help, {{"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
    for (const std::string& name : parameter.names) {
      const char* joint = name.starts_with("--") ? "=" : "+";
      add(parameter.takes_value ? absl::StrCat(name, joint, "[", help, "]:value:", action)
                                : absl::StrCat(name, "[", help, "]"));
    }
  }
  return specs;
}

std::string Zsh(const Syntax& program) {
  std::string commands;
  std::string cases;
  for (const Syntax& command : program.commands) {
    absl::StrAppend(&commands, "\n      ", ZshQuoted(command.name + ":" + command.help));
    absl::StrAppend(&cases, "    ", command.name, ") _arguments", ZshArguments(command), " ;;\n");
  }
  return absl::Substitute(kZsh, program.name, commands, ZshArguments(program), cases);
}

std::string FishHelp(const std::string& text) {
  return " -d '" + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}) + "'\n";
}

std::string FishParameters(const std::string& lead, const Syntax& command) {
  std::string lines;
  for (const Parameter& parameter : command.parameters) {
    if (parameter.names.empty() && parameter.choices.empty()) continue;
    lines += lead;
    for (const std::string& name : parameter.names) {
      lines += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    if (!parameter.names.empty() && parameter.takes_value) lines += parameter.is_file ? " -r -F" : " -x";
    if (!parameter.choices.empty()) lines += " -a '" + Words(parameter.choices) + "'";
    lines += FishHelp(parameter.help);
  }
  return lines;
}

std::string Fish(const Syntax& program) {
  const std::string complete = "complete -c " + program.name;
  const std::string at_start = complete + " -n __fish_use_subcommand";
  std::string script = complete + " -f\n" + FishParameters(at_start, program);
  for (const Syntax& command : program.commands) {
    absl::StrAppend(
        &script, at_start, " -a ", command.name, FishHelp(command.help),
        FishParameters(complete + " -n '__fish_seen_subcommand_from " + command.name + "'", command));
  }
  return script;
}

}  // namespace

std::string CompletionScript(std::string_view shell, CLI::App& app) {
  const Syntax program = SyntaxOf(app);
  if (shell == "bash") return Bash(program);
  return shell == "zsh" ? Zsh(program) : Fish(program);
}

}  // namespace cardroom::ctl
