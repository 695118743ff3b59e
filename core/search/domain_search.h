// The search for a gang whose members, or some of them, belong into one rack, block or zone.
//
// It keeps them to one domain after the other and runs the usual search (gang_search.h) there. For victims it
// first bounds each domain's cost, and stops where no bound is below the best plan. Where several groups of
// members each need a domain, it begins with a guess (domain_guess.h) and then tries their combinations. All
// of it shares one step limit.
#pragma once

#include <vector>

#include "core/search/candidate_plan.h"

namespace cardroom {

// Without such members it only passes the calls on. After a call that has found a plan, the search stays
// confined to that plan's domains.
class DomainSearch {
 public:
  explicit DomainSearch(SearchContext& search);

  // In the narrowest level that has room: the domain that is liked the best, and then the fullest.
  SearchResult FindRoom(Horizon horizon);
  // The cheapest over all domains. A level that is only preferred counts if it costs no more.
  SearchResult FindVictims();

 private:
  struct Group {
    std::vector<int> classes;
    Gathering gathering;
  };
  class Combiner;

  void AddGroupsByAffinity();

  SearchContext& search_;
  std::vector<Group> groups_;
  size_t last_level_ = 0;  // From this one on, each group has only what it requires.
};

}  // namespace cardroom
