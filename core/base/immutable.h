// A value that never changes, and that its copies therefore share. It may be null.
#pragma once

#include <memory>
#include <utility>

namespace cardroom {

template <typename T>
class Immutable {
 public:
  Immutable() = default;
  explicit Immutable(T value) : value_(std::make_shared<const T>(std::move(value))) {}

  explicit operator bool() const { return value_ != nullptr; }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }
  bool operator==(const Immutable& other) const {
    return value_ == other.value_ || (value_ && other.value_ && *value_ == *other.value_);
  }

 private:
  std::shared_ptr<const T> value_;
};

}  // namespace cardroom
