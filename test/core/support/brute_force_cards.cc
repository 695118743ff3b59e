#include "test/core/support/brute_force_cards.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace cardroom::testing {
namespace {

using Triple = std::array<int64_t, 3>;  // Memory, cores, slots.

const Card* CardNamed(const Node& node, const std::string& id) {
  const auto found = std::ranges::find(node.gpus.cards, id, &Card::id);
  return found == node.gpus.cards.end() ? nullptr : &*found;
}

Triple TakenBy(const CardUse& use, const Card& card) {
  if (card.sharing == Sharing::kSlots) return {card.memory / card.slots, 0, 1};
  if (card.sharing == Sharing::kComputeUnits)
    return {use.memory, std::max(card.cores * use.cores / 100, 1), 1};
  return {use.memory, use.cores, 1};
}

// The most that a new record needs of the card while any init container runs, or afterwards.
Triple PeakOn(const Card& card, const std::vector<CardUse>& record) {
  Triple peak = {};
  for (int moment = -1; moment < 8; ++moment) {
    Triple sum = {};
    for (const CardUse& use : record) {
      const bool runs = moment < 0 ? use.kind != ContainerKind::kInit
                                   : (use.kind == ContainerKind::kInit && use.position == moment) ||
                                         (use.kind == ContainerKind::kSidecar && use.position < moment);
      if (!runs || use.card_id != card.id) continue;
      const Triple taken = TakenBy(use, card);
      const bool alone = use.cores == 100 && card.sharing == Sharing::kAmounts;
      sum = {sum[0] + taken[0], sum[1] + taken[1], sum[2] + (alone ? card.slots : 1)};
    }
    for (int i = 0; i < 3; ++i) peak[i] = std::max(peak[i], sum[i]);
  }
  return peak;
}

// An entry without an instance takes them all, and an init container's are another container's.
void TakeCounters(const Card& card, const std::vector<CardUse>& record, std::vector<int64_t>& taken) {
  for (const CardUse& use : record) {
    if (use.card_id != card.id || use.kind == ContainerKind::kInit) continue;
    for (size_t i = 0; !use.instance && i < taken.size(); ++i) taken[i] += card.geometry->counters()[i];
    if (!use.instance) continue;
    for (const CounterUse& counter : use.instance->counters) taken[counter.counter] += counter.amount;
  }
}

bool CountersHold(const Card& card, const std::vector<const Pod*>& staying, const Records& records) {
  if (!card.geometry) return true;
  std::vector<int64_t> added(card.geometry->counters().size());
  for (const std::vector<CardUse>& record : records) TakeCounters(card, record, added);
  std::vector<int64_t> all = added;
  for (const Pod* pod : staying) TakeCounters(card, pod->gpu.cards, all);
  for (size_t i = 0; i < all.size(); ++i) {
    if (added[i] > 0 && all[i] > card.geometry->counters()[i]) return false;
  }
  return true;
}

int64_t MemoryFor(const ContainerRequest& wanted, const Card& card) {
  return wanted.memory > 0 ? wanted.memory : card.memory / kMiB * wanted.memory_percent / 100 * kMiB;
}

// The rules among the entries of one pod. With `whole`, the last entry's container has all of its cards.
bool KeepsLayout(const Node& node, const GpuRequest& request, const std::vector<CardUse>& record,
                 bool whole) {
  const CardUse& last = record.back();
  const Card& card = *CardNamed(node, last.card_id);
  std::set<int32_t> indexes = {card.index};
  for (size_t i = 0; i + 1 < record.size(); ++i) {
    const CardUse& other = record[i];
    const bool same_card = other.card_id == last.card_id;
    if (request.unequal_apart && same_card && (other.memory != last.memory || other.cores != last.cores))
      return false;
    if (other.position != last.position) continue;
    if (same_card && !card.geometry) return false;
    if (request.same_numa && CardNamed(node, other.card_id)->numa != card.numa) return false;
    indexes.insert(CardNamed(node, other.card_id)->index);
  }
  const auto has_mate = [&](int32_t index) { return indexes.contains(index ^ 1); };
  return card.family == request.filter.family &&
         (!whole || !request.in_pairs || indexes.size() % 2 != 0 || std::ranges::all_of(indexes, has_mate));
}

class Assigning {
 public:
  Assigning(const Node& node, const std::vector<const Pod*>& staying, const std::vector<const Pod*>& members)
      : node_(node), staying_(staying), records_(members.size()) {
    for (size_t i = 0; i < members.size(); ++i) {
      const GpuRequest* request = RequestOn(node, *members[i]);
      if (request == nullptr) continue;
      for (const ContainerRequest& wanted :
           TakesInstances(node, *request) ? InstancesOf(*request) : request->containers) {
        for (int card = 1; card <= wanted.cards; ++card) wishes_.push_back({i, request, wanted, card});
      }
    }
  }

  // The cards of one container are tried in ascending order only.
  bool Run(size_t next = 0, size_t from = 0) {
    if (next == wishes_.size()) return true;
    const Wish& wish = wishes_[next];
    std::vector<CardUse>& record = records_[wish.member];
    for (size_t at = wish.nth == 1 ? 0 : from; at < node_.gpus.cards.size(); ++at) {
      for (CardUse& use : ChoicesOn(node_.gpus.cards[at], wish.wanted)) {
        record.push_back(std::move(use));
        if (KeepsLayout(node_, *wish.request, record, wish.nth == wish.wanted.cards) &&
            CardsHold(node_, staying_, records_) && Run(next + 1, at))
          return true;
        record.pop_back();
      }
    }
    return false;
  }

 private:
  struct Wish {
    size_t member;
    const GpuRequest* request;
    ContainerRequest wanted;
    int nth;  // Of the container's cards, from 1.
  };

  static std::vector<CardUse> ChoicesOn(const Card& card, const ContainerRequest& wanted) {
    const CardUse asked{card.id, card.index,  wanted.position, wanted.kind, MemoryFor(wanted, card),
                        0,       wanted.cores};
    if (!card.geometry) return {asked};
    std::vector<CardUse> choices;
    for (const Instance& instance : card.geometry->instances()) {
      if (instance.memory < asked.memory) continue;
      CardUse& use = choices.emplace_back(asked);
      use.memory = instance.memory;
      use.cores = instance.cores;
      use.instance = Immutable(instance);
    }
    return choices;
  }

  const Node& node_;
  const std::vector<const Pod*>& staying_;
  std::vector<Wish> wishes_;
  Records records_;
};

bool IsEnough(const CardUse& use, const ContainerRequest& wanted, const Card& card) {
  if (!card.geometry)
    return !use.instance && use.memory >= MemoryFor(wanted, card) && use.cores == wanted.cores;
  return use.instance && std::ranges::count(card.geometry->instances(), *use.instance) > 0 &&
         use.memory == use.instance->memory && use.cores == use.instance->cores &&
         use.memory >= MemoryFor(wanted, card);
}

}  // namespace

const CountedDevices* CountedAs(const Node& node, const std::string& resource) {
  const auto found = std::ranges::find(node.gpus.counted, resource, &CountedDevices::resource);
  return found == node.gpus.counted.end() ? nullptr : &*found;
}

const GpuRequest* RequestOn(const Node& node, const Pod& pod) {
  for (const DialectId dialect : {&kPlainGpus, node.gpus.dialect}) {
    const auto request = std::ranges::find(pod.pending->gpu, dialect, &GpuRequest::dialect);
    if (request == pod.pending->gpu.end()) continue;
    std::vector<std::string> names = request->counted;
    if (request->whole_gpus > 0) names.emplace_back(kCountResource);
    if (!std::ranges::all_of(names,
                             [&](const std::string& name) { return CountedAs(node, name) != nullptr; }))
      continue;
    const auto refused = [&](const std::string& name) {
      return CountedAs(node, name)->one_per_container && std::ranges::count(request->several, name) > 0;
    };
    return std::ranges::any_of(names, refused) ? nullptr : &*request;
  }
  return nullptr;
}

bool TakesInstances(const Node& node, const GpuRequest& request) {
  return std::ranges::any_of(node.gpus.cards, [&](const Card& card) {
    return card.geometry && card.family == request.filter.family;
  });
}

std::vector<ContainerRequest> InstancesOf(const GpuRequest& request) {
  std::vector<ContainerRequest> left = request.containers;
  std::ranges::stable_sort(left, std::greater(), [](const ContainerRequest& c) {
    return std::tuple(c.kind != ContainerKind::kInit, c.memory, c.memory_percent, c.cards);
  });
  std::vector<ContainerRequest> instances;
  for (const ContainerRequest& container : left) {
    const auto hosts = [&](const ContainerRequest& one) {
      return container.kind == ContainerKind::kInit && one.kind != ContainerKind::kSidecar &&
             (one.memory == 0) == (container.memory == 0) &&
             std::ranges::count(instances, one.position, &ContainerRequest::position) >= container.cards;
    };
    const auto first = std::ranges::find_if(instances, hosts) - instances.begin();
    const bool own = first == std::ssize(instances);
    for (int i = 0; i < container.cards; ++i) {
      if (own) instances.push_back({container.position, container.kind});
      ContainerRequest& one = instances[first + i];
      one = {one.position,
             one.kind,
             1,
             std::max(one.memory, container.memory),
             std::max(one.memory_percent, container.memory_percent),
             std::max(one.cores, container.cores)};
    }
  }
  for (ContainerRequest& one : instances) one.kind = ContainerKind::kApp;
  return instances;
}

bool CardsHold(const Node& node, const std::vector<const Pod*>& staying, const Records& records) {
  for (const Card& card : node.gpus.cards) {
    Triple added = {};
    for (const std::vector<CardUse>& record : records) {
      const Triple peak = PeakOn(card, record);
      for (int i = 0; i < 3; ++i) added[i] += peak[i];
    }
    if (added == Triple{}) continue;
    Triple old = {};
    for (const Pod* pod : staying) {
      for (const CardUse& use : pod->gpu.cards) {
        for (int i = 0; i < 3 && use.card_id == card.id; ++i) old[i] += TakenBy(use, card)[i];
      }
    }
    if (!card.healthy || old[1] >= card.cores || old[0] + added[0] > card.memory ||
        old[1] + added[1] > card.cores || old[2] + added[2] > card.slots ||
        !CountersHold(card, staying, records))
      return false;
  }
  return true;
}

bool Overflows(const Card& card, const Records& records) {
  Triple used = {};
  for (const std::vector<CardUse>& record : records) {
    for (int i = 0; i < 2; ++i) used[i] += PeakOn(card, record)[i];
  }
  return used[0] > card.memory || used[1] > card.cores || !CountersHold(card, {}, records);
}

bool CardsCanBeAssigned(const Node& node, const std::vector<const Pod*>& staying,
                        const std::vector<const Pod*>& members) {
  return Assigning(node, staying, members).Run();
}

bool GetsWhatItAsksFor(const Node& node, const Pod& pod, const std::vector<CardUse>& record) {
  const GpuRequest* request = RequestOn(node, pod);
  if (request == nullptr) return record.empty();
  std::vector<CardUse> so_far;
  for (const ContainerRequest& wanted : request->containers) {
    int cards = 0;
    for (const CardUse& use : record) {
      if (use.position != wanted.position) continue;
      so_far.push_back(use);
      const auto hosts = [&](const CardUse& other) {
        return other.kind == ContainerKind::kApp && other.card_id == use.card_id &&
               other.instance == use.instance;
      };
      if (!IsEnough(use, wanted, *CardNamed(node, use.card_id)) ||
          !KeepsLayout(node, *request, so_far, ++cards == wanted.cards) ||
          (use.instance && use.kind == ContainerKind::kInit && std::ranges::none_of(record, hosts)))
        return false;
    }
    if (cards != wanted.cards) return false;
  }
  return so_far.size() == record.size();
}

int64_t ShareOf(const Pod& pod, const Node& node) {
  int64_t share = 0;
  for (const NamedAmount& held : pod.requests.devices) {
    if (const CountedDevices* devices = CountedAs(node, held.name))
      share += (1000 * held.amount * devices->parts + devices->whole - 1) / devices->whole;
  }
  for (const CardUse& use : pod.gpu.cards) {
    if (const Card* card = CardNamed(node, use.card_id))
      share += std::max<int64_t>((1000 * TakenBy(use, *card)[0] + card->memory - 1) / card->memory,
                                 10 * use.cores);
  }
  return share;
}

}  // namespace cardroom::testing
