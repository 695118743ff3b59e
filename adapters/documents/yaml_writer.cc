#include "adapters/documents/yaml_writer.h"

#include <yaml.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/text.h"

namespace cardroom::documents {
namespace {

// Whether it is a string to every reader of YAML, even without quotes.
bool IsPlainWord(std::string_view text) {
  constexpr std::array kTyped = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  return !text.empty() && absl::ascii_isalpha(text.front()) &&
         std::ranges::none_of(kTyped,
                              [&](const char* word) { return absl::EqualsIgnoreCase(Absl(text), word); });
}

class YamlEmitter {
 public:
  explicit YamlEmitter(std::string& out) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_width(&emitter_, -1);
    const auto append = [](void* text, unsigned char* bytes, size_t size) {
      static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
      return 1;
    };
    yaml_emitter_set_output(&emitter_, append, &out);
    Emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    Emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
  }
  YamlEmitter(const YamlEmitter&) = delete;
  YamlEmitter& operator=(const YamlEmitter&) = delete;
  ~YamlEmitter() {
    Emit(yaml_document_end_event_initialize, 1);
    yaml_emitter_delete(&emitter_);
  }

  void Write(simdjson::dom::element value) {
    if (simdjson::dom::object members; !value.get(members)) {
      Emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
      for (const auto [key, member] : members) {
        Scalar(key, IsPlainWord(key));
        Write(member);
      }
      Emit(yaml_mapping_end_event_initialize);
    } else if (simdjson::dom::array items; !value.get(items)) {
      Emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_SEQUENCE_STYLE);
      for (const simdjson::dom::element item : items) Write(item);
      Emit(yaml_sequence_end_event_initialize);
    } else if (std::string_view text; !value.get(text)) {
      Scalar(text, IsPlainWord(text));
    } else {
      std::string word = simdjson::minify(value);
      // YAML 1.1 has no number with an exponent but without a point.
      if (value.type() == simdjson::dom::element_type::DOUBLE && word.find('.') == std::string::npos)
        word.insert(std::min(word.find('e'), word.size()), ".0");
      Scalar(word, /*plain=*/true);
    }
  }

 private:
  void Emit(auto initialize, auto... arguments) {
    if (yaml_event_t event; initialize(&event, arguments...) != 0) yaml_emitter_emit(&emitter_, &event);
  }

  // The emitter adds the quotes that the syntax needs.
  void Scalar(std::string_view text, bool plain) {
    Emit(yaml_scalar_event_initialize, nullptr, nullptr, reinterpret_cast<const yaml_char_t*>(text.data()),
         static_cast<int>(text.size()), 1, 1,
         plain ? YAML_ANY_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
  }

  yaml_emitter_t emitter_{};
};

}  // namespace

void AppendYaml(simdjson::dom::element value, std::string& out) { YamlEmitter(out).Write(value); }

}  // namespace cardroom::documents
