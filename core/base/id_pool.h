// Hands out dense ids, and those that were given back before new ones.
#pragma once

#include <cstdint>
#include <vector>

namespace cardroom {

class IdPool {
 public:
  int32_t Take() {
    if (free_.empty()) return size_++;
    const int32_t id = free_.back();
    free_.pop_back();
    return id;
  }
  void GiveBack(int32_t id) { free_.push_back(id); }
  int32_t size() const { return size_; }

 private:
  std::vector<int32_t> free_;
  int32_t size_ = 0;
};

}  // namespace cardroom
