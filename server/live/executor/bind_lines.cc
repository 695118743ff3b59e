#include "server/live/executor/bind_lines.h"

#include <algorithm>

namespace cardroom::server {

BindLines::Place::Place(BindLines& lines, const std::string& node, absl::Duration patience,
                        absl::Time deadline)
    : lines_(lines), patience_(patience), deadline_(deadline) {
  const std::lock_guard lock(lines_.mutex_);
  line_ = lines_.lines_.try_emplace(node).first;
  line_->second.places.push_back(this);
}

BindLines::Place::~Place() {
  const std::lock_guard lock(lines_.mutex_);
  std::list<Place*>& places = line_->second.places;
  places.remove(this);
  if (places.empty()) {
    lines_.lines_.erase(line_);
  } else {
    places.front()->wake_.notify_one();
  }
}

absl::Time BindLines::Place::Deadline() const {
  return std::min(deadline_, std::max(joined_, line_->second.moved) + patience_);
}

bool BindLines::Place::AwaitFront(const std::stop_token& stop) {
  std::unique_lock lock(lines_.mutex_);
  const auto first = [&] { return line_->second.places.front() == this; };
  while (!wake_.wait_until(lock, stop, absl::ToChronoTime(Deadline()), first)) {
    if (stop.stop_requested() || absl::Now() >= Deadline()) return false;
  }
  return true;
}

absl::Duration BindLines::Place::TimeLeft() const {
  const std::lock_guard lock(lines_.mutex_);
  return Deadline() - absl::Now();
}

void BindLines::Place::NoteTurn() {
  const std::lock_guard lock(lines_.mutex_);
  line_->second.moved = absl::Now();
}

}  // namespace cardroom::server
