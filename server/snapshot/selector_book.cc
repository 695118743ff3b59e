#include "server/snapshot/selector_book.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "adapters/cel/compile.h"
#include "core/base/text.h"

namespace cardroom::snapshot {
namespace {

std::string MarkName(size_t selector) { return absl::StrCat("s", selector); }

}  // namespace

void SelectorBook::Add(std::string_view expression) {
  if (numbers_.try_emplace(Absl(expression), expressions_.size()).second)
    expressions_.emplace_back(expression);
}

void SelectorBook::Add(size_t position, std::vector<PublishedDevice> devices) {
  const size_t count = devices.size();
  slices_.push_back({position, std::move(devices), std::vector<std::vector<Exception>>(count)});
}

SelectorBook::Result SelectorBook::NoteExceptions(const DeviceSelector& selector, size_t number) {
  std::vector<Result> results;
  std::array<size_t, kError + 1> counts{};
  for (const Slice& slice : slices_) {
    for (const PublishedDevice& device : slice.devices) {
      const absl::StatusOr<bool> matches = selector.Matches(device);
      results.push_back(matches.ok() ? static_cast<Result>(*matches) : kError);
      ++counts[results.back()];
    }
  }
  const auto usual = static_cast<Result>(std::ranges::max_element(counts) - counts.begin());
  auto result = results.begin();
  for (Slice& slice : slices_) {
    for (std::vector<Exception>& exceptions : slice.exceptions) {
      if (*result != usual) exceptions.push_back({number, *result});
      ++result;
    }
  }
  return usual;
}

// A missing attribute is an error, and so is a result that is no boolean.
void SelectorBook::Evaluate() {
  const std::string marks = absl::StrCat("device.attributes['", kMarkDomain, "'].");
  for (size_t number = 0; number < expressions_.size(); ++number) {
    std::string& expression = expressions_[number];
    const absl::StatusOr<DeviceSelectorPtr> selector = cel::Compile(expression);
    if (!selector.ok()) {
      expression = "(";
    } else if (const Result usual = NoteExceptions(**selector, number); usual == kError) {
      expression = marks + MarkName(number);
    } else {
      expression =
          absl::StrCat(marks, "?", MarkName(number), ".orValue(", usual == kTrue ? "true" : "false", ")");
    }
  }
}

const std::string& SelectorBook::ReplacementOf(std::string_view expression) const {
  return expressions_[numbers_.at(Absl(expression))];
}

void SelectorBook::Mark(std::vector<std::string>& objects) const {
  using Json = nlohmann::ordered_json;
  for (const Slice& slice : slices_) {
    if (std::ranges::all_of(slice.exceptions, &std::vector<Exception>::empty)) continue;
    Json object = Json::parse(objects[slice.position]);
    for (size_t i = 0; i < slice.exceptions.size(); ++i) {
      Json& device = object["spec"]["devices"][i];
      if (!device.is_object() || (device.contains("attributes") && !device["attributes"].is_object()))
        continue;
      for (const auto& [selector, result] : slice.exceptions[i]) {
        device["attributes"][absl::StrCat(kMarkDomain, "/", MarkName(selector))] =
            result == kError ? Json{{"string", "error"}} : Json{{"bool", result == kTrue}};
      }
    }
    objects[slice.position] = object.dump();
  }
}

}  // namespace cardroom::snapshot
