// A table of immutable values by dense id that is cheap to copy: copies share chunks of 64 entries, and
// Set copies the one chunk that it changes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace cardroom {

template <typename T>
class Chunked {
 public:
  // One more than the highest id ever set.
  int32_t size() const { return size_; }

  // Null where nothing is set. `id` must be below size().
  const T* operator[](int32_t id) const { return (*chunks_[id / kChunk])[id % kChunk].get(); }
  const T* Find(int32_t id) const { return id >= 0 && id < size_ ? (*this)[id] : nullptr; }

  void Set(int32_t id, std::shared_ptr<const T> value) {
    while (static_cast<int32_t>(chunks_.size()) * kChunk <= id) chunks_.push_back(std::make_shared<Chunk>());
    auto chunk = std::make_shared<Chunk>(*chunks_[id / kChunk]);
    (*chunk)[id % kChunk] = std::move(value);
    chunks_[id / kChunk] = std::move(chunk);
    if (id >= size_) size_ = id + 1;
  }

 private:
  static constexpr int32_t kChunk = 64;
  using Chunk = std::array<std::shared_ptr<const T>, kChunk>;

  std::vector<std::shared_ptr<const Chunk>> chunks_;
  int32_t size_ = 0;
};

}  // namespace cardroom
