#include "server/live/lock_lines.h"

#include <algorithm>

namespace cardroom::server {

LockLines::Place::Place(LockLines& lines, const std::string& node, absl::Duration patience,
                        absl::Time deadline)
    : lines_(lines), patience_(patience), deadline_(deadline) {
  const std::lock_guard lock(lines_.mutex_);
  line_ = lines_.lines_.try_emplace(node).first;
  line_->second.places.push_back(this);
}

LockLines::Place::~Place() {
  const std::lock_guard lock(lines_.mutex_);
  std::list<Place*>& places = line_->second.places;
  places.remove(this);
  if (places.empty()) {
    lines_.lines_.erase(line_);
  } else {
    places.front()->wake_.notify_one();
  }
}

absl::Time LockLines::Place::Deadline() const {
  return std::min(deadline_, std::max(joined_, line_->second.moved) + patience_);
}

bool LockLines::Place::AwaitTurn(const std::stop_token& stop) {
  std::unique_lock lock(lines_.mutex_);
  const auto first = [&] { return line_->second.places.front() == this; };
  while (!wake_.wait_until(lock, stop, absl::ToChronoTime(Deadline()), first)) {
    if (stop.stop_requested() || absl::Now() >= Deadline()) return false;
  }
  return true;
}

bool LockLines::Place::AwaitRelease(absl::Duration at_most, const std::stop_token& stop) {
  std::unique_lock lock(lines_.mutex_);
  const absl::Time until = std::min(absl::Now() + at_most, Deadline());
  wake_.wait_until(lock, stop, absl::ToChronoTime(until), [&] { return released_; });
  released_ = false;
  return !stop.stop_requested() && absl::Now() < Deadline();
}

void LockLines::Place::NoteTaken() {
  const std::lock_guard lock(lines_.mutex_);
  line_->second.moved = absl::Now();
}

void LockLines::NoteUnlocked(const std::string& node) {
  const std::lock_guard lock(mutex_);
  const auto line = lines_.find(node);
  if (line == lines_.end()) return;
  Place& first = *line->second.places.front();
  first.released_ = true;
  first.wake_.notify_one();
}

}  // namespace cardroom::server
