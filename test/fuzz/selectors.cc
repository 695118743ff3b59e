#include <algorithm>

#include "adapters/cel/compile.h"
#include "test/fuzz/targets.h"

namespace cardroom::fuzz {
namespace {

PublishedDevice SelectedDevice() {
  return {.driver = "d",
          .attributes = {{"d", "b", true},
                         {"d", "i", int64_t{3}},
                         {"d", "k", std::string("i")},
                         {"d", "s", std::string("Größe 80Gi")},
                         {"e", "s", std::string("d")},
                         {"e", "v", DeviceVersion{"1.2.3-rc.1+x"}}},
          .capacity = {{.domain = "d", .name = "m", .text = "80Gi"}}};
}

void RequireShortAndPrintable(const absl::Status& status) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7F; };
  Require(status.message().size() < 500 && std::ranges::none_of(status.message(), is_control),
          "a message is short and printable");
}

// What the core assumes when it takes two devices to be alike.
void RequireOnlyComparedTextsToCount(const DeviceSelector& selector) {
  using Value = decltype(DeviceAttribute::value);
  // Among them is a text so long that reading it would use up the steps.
  static const std::vector<Value> kValues = {false,
                                             true,
                                             int64_t{0},
                                             int64_t{3},
                                             std::string(),
                                             std::string("d"),
                                             std::string("i"),
                                             std::string("80Gi"),
                                             std::string(1'000'000, 'a'),
                                             DeviceVersion{"0.0.0"},
                                             DeviceVersion{"1.2.3"}};
  const PublishedDevice original = SelectedDevice();
  const absl::StatusOr<bool> result = selector.Matches(original);
  for (size_t i = 0; i < original.attributes.size(); ++i) {
    const DeviceAttribute& attribute = original.attributes[i];
    const std::vector<std::string>* texts = selector.TextsComparedWith(attribute.name);
    if (texts == nullptr) continue;
    const auto is_listed = [&](const Value& value) {
      const auto* text = std::get_if<std::string>(&value);
      return text != nullptr && std::ranges::count(*texts, *text) > 0;
    };
    if (is_listed(attribute.value)) continue;
    PublishedDevice changed = original;
    const auto try_value = [&](const Value& value) {
      if (value.index() != attribute.value.index() || is_listed(value)) return;
      changed.attributes[i].value = value;
      Require(selector.Matches(changed) == result, "a value counts only by the compared text that it equals");
    };
    std::ranges::for_each(kValues, try_value);
    // Near misses, which an order or a search tells from other texts.
    for (const std::string& text : *texts) {
      try_value(text + "a");
      try_value("a" + text);
      try_value(text.substr(0, text.size() / 2));
    }
  }
}

}  // namespace

void Selector(std::string_view input) {
  const absl::StatusOr<DeviceSelectorPtr> compiled = cel::Compile(input);
  RequireShortAndPrintable(compiled.status());
  if (!compiled.ok()) return;
  const DeviceSelector& selector = **compiled;
  Require(cel::Compile(input).value() == *compiled, "equal expressions share a selector");
  RequireShortAndPrintable(selector.Matches({}).status());
  PublishedDevice device = SelectedDevice();
  const absl::StatusOr<bool> result = selector.Matches(device);
  RequireShortAndPrintable(result.status());
  for (DeviceAttribute& attribute : device.attributes) {
    if (!selector.MayRead(attribute.name)) attribute.value = false;
  }
  Require(selector.Matches(device) == result, "an attribute that is not read changes nothing");
  RequireOnlyComparedTextsToCount(selector);
}

}  // namespace cardroom::fuzz
