#include "clients/ctl/yaml_output.h"

#include <utility>

#include "adapters/documents/yaml_writer.h"

namespace cardroom::ctl {

int YamlOutput::sync() {
  if (view().empty()) return 0;
  const simdjson::padded_string json(view());
  str("");
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (parser.parse(json).get(root) != simdjson::SUCCESS) return -1;
  std::string yaml = std::exchange(any_written_, true) ? "---\n" : "";
  documents::AppendYaml(root, yaml);
  return target_->sputn(yaml.data(), std::ssize(yaml)) == std::ssize(yaml) ? target_->pubsync() : -1;
}

}  // namespace cardroom::ctl
