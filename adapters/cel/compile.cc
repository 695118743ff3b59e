#include "adapters/cel/compile.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "adapters/cel/comparisons.h"
#include "adapters/cel/evaluate.h"
#include "adapters/cel/parser.h"
#include "core/base/status.h"

namespace cardroom::cel {
namespace {

class CompiledSelector final : public DeviceSelector {
 public:
  explicit CompiledSelector(std::string_view expression) : expression_(expression) {}

  absl::Status Build() {
    CARDROOM_RETURN_IF_ERROR(Parse(expression_, program_));
    compared_ = FindComparedTexts(program_);
    return absl::OkStatus();
  }

  const std::string& expression() const override { return expression_; }
  absl::StatusOr<bool> Matches(const PublishedDevice& device) const override {
    return Evaluate(program_, expression_, device);
  }
  bool MayRead(std::string_view attribute) const override {
    return program_.reads_any_attribute || program_.attributes_read.contains(attribute);
  }
  const std::vector<std::string>* TextsComparedWith(std::string_view attribute) const override {
    const auto found = compared_.find(attribute);
    return found == compared_.end() ? nullptr : &found->second;
  }

 private:
  const std::string expression_;
  Program program_;
  ComparedTexts compared_;
};

// The selectors that are in use. Each takes itself out as it goes.
class SelectorCache {
 public:
  DeviceSelectorPtr Find(std::string_view expression) {
    const std::lock_guard lock(mutex_);
    const auto found = selectors_.find(expression);
    return found == selectors_.end() ? nullptr : found->second.lock();
  }

  // Returns an equal one instead, if another thread was quicker.
  DeviceSelectorPtr Insert(std::unique_ptr<const DeviceSelector> built) {
    // Declared before the lock, which its deleter takes.
    const DeviceSelectorPtr selector(built.release(), [this](const DeviceSelector* last) { Drop(last); });
    const std::lock_guard lock(mutex_);
    if (const auto found = selectors_.find(selector->expression()); found != selectors_.end()) {
      if (DeviceSelectorPtr earlier = found->second.lock()) return earlier;
      selectors_.erase(found);
    }
    selectors_.emplace(selector->expression(), selector);
    return selector;
  }

 private:
  void Drop(const DeviceSelector* selector) {
    const std::unique_ptr<const DeviceSelector> owned(selector);
    const std::lock_guard lock(mutex_);
    const auto found = selectors_.find(selector->expression());
    if (found != selectors_.end() && found->second.expired()) selectors_.erase(found);
  }

  std::mutex mutex_;
  // Each key is its selector's own text.
  std::unordered_map<std::string_view, std::weak_ptr<const DeviceSelector>> selectors_;
};

}  // namespace

absl::StatusOr<DeviceSelectorPtr> Compile(std::string_view expression) {
  if (expression.size() > kMaxExpressionBytes)
    return absl::InvalidArgumentError(
        absl::StrCat("the expression is longer than ", kMaxExpressionBytes, " bytes"));
  static auto* const cache = new SelectorCache;  // It must outlive every selector.
  if (DeviceSelectorPtr known = cache->Find(expression)) return known;
  auto selector = std::make_unique<CompiledSelector>(expression);
  CARDROOM_RETURN_IF_ERROR(selector->Build());
  return cache->Insert(std::move(selector));
}

}  // namespace cardroom::cel
