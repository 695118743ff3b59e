// The binds that wait for their turn at a node.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/time/clock.h"

namespace cardroom::server {

// Packing sends a burst of pods to one node, which starts them one at a time. If each polled the node, the
// API server would have no time left for its plugin. So only the first in a node's line looks. Thread-safe.
class BindLines {
  struct Line;

 public:
  // A place at the end of the node's line, until it is destroyed.
  class Place {
   public:
    // It waits until `deadline` at most, and for `patience` while no bind before it has its turn.
    Place(BindLines& lines, const std::string& node, absl::Duration patience, absl::Time deadline);
    ~Place();
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    // Until it is the first. False if the time is up, or on a stop.
    bool AwaitFront(const std::stop_token& stop);
    absl::Duration TimeLeft() const;
    // The line has moved, so those behind it begin their patience anew.
    void NoteTurn();

   private:
    absl::Time Deadline() const;

    BindLines& lines_;
    std::map<std::string, Line>::iterator line_;
    const absl::Duration patience_;
    const absl::Time joined_ = absl::Now();
    const absl::Time deadline_;
    std::condition_variable_any wake_;
  };

 private:
  struct Line {
    std::list<Place*> places;
    absl::Time moved = absl::InfinitePast();
  };

  std::mutex mutex_;
  std::map<std::string, Line> lines_;  // None is empty.
};

}  // namespace cardroom::server
