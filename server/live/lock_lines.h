// The binds that wait for a node's lock.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/time/clock.h"

namespace cardroom::server {

// Packing sends a burst of pods to one node, which starts them one at a time. If each polled the lock, the
// API server would have no time left for the plugin that releases it. So only the first in a node's line
// looks, and the watch tells it when. Thread-safe.
class LockLines {
  struct Line;

 public:
  // A place at the end of the node's line, until it is destroyed.
  class Place {
   public:
    // It waits until `deadline` at most, and for `patience` while no bind before it gets the lock.
    Place(LockLines& lines, const std::string& node, absl::Duration patience, absl::Time deadline);
    ~Place();
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    // Until it is the first. Both return false if the time is up, or on a stop.
    bool AwaitTurn(const std::stop_token& stop);
    // Until the watch has shown the node unlocked since the last wait, or for `at_most`.
    bool AwaitRelease(absl::Duration at_most, const std::stop_token& stop);
    void NoteTaken();

   private:
    friend LockLines;
    absl::Time Deadline() const;

    LockLines& lines_;
    std::map<std::string, Line>::iterator line_;
    const absl::Duration patience_;
    const absl::Time joined_ = absl::Now();
    const absl::Time deadline_;
    bool released_ = false;
    std::condition_variable_any wake_;
  };

  void NoteUnlocked(const std::string& node);

 private:
  struct Line {
    std::list<Place*> places;
    absl::Time moved = absl::InfinitePast();
  };

  std::mutex mutex_;
  std::map<std::string, Line> lines_;  // None is empty.
};

}  // namespace cardroom::server
