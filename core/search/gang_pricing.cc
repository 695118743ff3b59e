// The part of GangProgram that turns the program's prices into new columns and a bound.
#include <algorithm>
#include <tuple>

#include "core/fit/fit.h"
#include "core/search/bounds.h"
#include "core/search/gang_program.h"

namespace cardroom {
namespace {

constexpr double kWorthAColumn = 1e-5;
constexpr double kMostTicks = 0x1p36;
constexpr int64_t kMostCells = 4'000'000;  // Of the tableau, at 8 bytes each.

}  // namespace

// Rounded down, and capped so that sums stay within a key. Neither can raise a bound.
int64_t GangProgram::Ticks(double price) const {
  return static_cast<int64_t>(std::min(price * ticks_, kMostTicks));
}

double GangProgram::WorthOf(ClassSpan classes) const {
  double worth = 0;
  for (const MemberClass* member_class : classes) worth += program_.Price(class_rows_[member_class->id]);
  return worth;
}

double GangProgram::PricedCost(const Host& host, ClassSpan classes, absl::Span<const int32_t> picks) const {
  double cost = -WorthOf(classes);
  for (const int32_t pick : picks) cost += ties_.Price(host.pods[pick]);
  return cost;
}

void GangProgram::Reprice(Host& host) {
  prices_.clear();
  for (const int pod : host.pods) {
    const double price = pod < 0 ? LinearProgram::kInfinity : ties_.Price(pod);
    prices_.push_back(price == LinearProgram::kInfinity ? PricedSet::kNotForSale : Ticks(price));
  }
  host.incumbent = std::ranges::any_of(host.choices, &Choice::yes) ? LinearProgram::kInfinity : 0;
  for (const Column& column : host.columns) {
    if (program_.upper(column.variable) > 0)
      host.incumbent = std::min(host.incumbent, PricedCost(host, column.node_plan.classes, column.picks));
  }
  host.sunk = 0;
  for (const Choice& choice : host.choices) {
    if (choice.kind != Choice::Kind::kPicks) continue;
    if (choice.yes) host.sunk += ties_.Price(host.pods[choice.what]);
    prices_[choice.what] = choice.yes ? 0 : PricedSet::kNotForSale;
  }
  host.priced.SetPrices(search_.node(host.priced.node()), prices_);
  search_.Spend(1 + std::ssize(prices_) / 32 + std::ssize(host.columns) / 8 +
                std::ssize(host.priced.fillings()) / 16);
}

// With the bound on its cost. Nothing if it goes against a choice.
std::optional<GangProgram::Lead> GangProgram::LeadOf(int host, int filling) const {
  const PricedNode::Filling& own = hosts_[host].priced.fillings()[filling];
  for (const Choice& choice : hosts_[host].choices) {
    if (choice.kind == Choice::Kind::kTakes && choice.AnswerOf(own.classes, {}) != choice.yes)
      return std::nullopt;
  }
  return Lead{hosts_[host].sunk + static_cast<double>(own.least) / ticks_ - WorthOf(own.classes), host,
              filling};
}

// What the hosts add to the bound: for each, the least priced cost of any column that it could have.
double GangProgram::HostTerms() const {
  double sum = 0;
  for (int host = 0; host < std::ssize(hosts_); ++host) {
    double least = hosts_[host].incumbent;
    for (int filling = 0; filling < std::ssize(hosts_[host].priced.fillings()); ++filling) {
      if (const std::optional<Lead> lead = LeadOf(host, filling)) least = std::min(least, lead->cost);
    }
    sum += least;
  }
  return sum;
}

GangProgram::Column GangProgram::ColumnOf(int host, Packing packing) const {
  Column column{.host = host, .node_plan = std::move(packing.node_plan), .picks = std::move(packing.picks)};
  for (const Choice& choice : hosts_[host].choices) {
    if (choice.kind == Choice::Kind::kPicks && choice.yes && !choice.AnswerOf({}, column.picks))
      column.picks.push_back(choice.what);
  }
  return column;
}

// For a filling whose search has found victims.
GangProgram::Column GangProgram::ColumnOf(const Lead& lead) const {
  const PricedNode& priced = hosts_[lead.host].priced;
  const PricedNode::Filling& filling = priced.fillings()[lead.filling];
  return ColumnOf(lead.host,
                  {{priced.node(), filling.classes, filling.result->cards}, filling.result->picks});
}

void GangProgram::AddColumn(Column column) {
  Host& host = hosts_[column.host];
  if (host.row < 0) {
    host.row = program_.AddRow(1, {}, 1);
    used_hosts_.push_back(column.host);
  }
  LinearProgram::Terms rows = {{host.row}};
  for (const MemberClass* member_class : column.node_plan.classes) {
    if (rows.back().id != class_rows_[member_class->id]) rows.push_back({class_rows_[member_class->id], 0});
    --rows.back().factor;
  }
  double cost = 0;
  for (const int32_t pick : column.picks) cost += ties_.Pick(host.pods[pick], rows);
  column.variable = program_.AddVariable(cost, 1, std::move(rows));
  host.columns.push_back(std::move(column));
}

// The most valuable first: in every other round, for the part of the node that one member takes.
std::vector<Wish> GangProgram::WishesOn(const Host& host) const {
  const NodeState& node = search_.node(host.priced.node());
  std::vector<std::pair<double, Wish>> ranked;
  const Room empty = node.EmptyRoom();
  for (const MemberClass* const& member_class : host.classes) {
    const ClassSpan alone(&member_class, 1);
    Wish wish{member_class, WorthOf(alone) * ticks_, 0, member_class->most};
    for (const Choice& choice : host.choices) {
      if (choice.kind != Choice::Kind::kTakes || choice.what != member_class->id) continue;
      if (choice.yes) wish.least = std::max(wish.least, choice.count);
      if (!choice.yes) wish.most = std::min(wish.most, choice.count - 1);
    }
    if (wish.worth <= 0 && wish.least == 0) continue;
    double part =
        static_cast<double>(CardMemoryFor(node, alone) + 1) / static_cast<double>(CardMemoryIn(empty) + 1);
    if (node.card_count() == 0) part = 1e-3;
    for (const NodeNeed& need : NodeNeedsOn(node, alone))
      part = std::max(
          part, static_cast<double>(need.amount) / static_cast<double>(std::max<int64_t>(need.In(empty), 1)));
    ranked.emplace_back(wish.worth / (round_ % 2 == 0 ? part : 1), wish);
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, Wish>::first);
  std::vector<Wish> wishes;
  for (const auto& [value, wish] : ranked) wishes.push_back(wish);
  return wishes;
}

// Nothing if it is worth no column.
std::optional<GangProgram::Column> GangProgram::Pack(int at) {
  Host& host = hosts_[at];
  Reprice(host);
  const double to_beat = host.incumbent - kWorthAColumn;
  std::optional<Packing> packing = PackNode(search_, host.priced.node(), goal_.horizon, WishesOn(host),
                                            prices_, (host.sunk - to_beat) * ticks_);
  if (!packing) return std::nullopt;
  Column column = ColumnOf(at, *std::move(packing));
  if (PricedCost(host, column.node_plan.classes, column.picks) >= to_beat) return std::nullopt;
  return column;
}

size_t GangProgram::ColumnsWanted() const { return std::max<size_t>(16, used_hosts_.size() / 8); }

// It goes round the hosts that are packed until it has enough to choose from, and returns the columns that
// gain the most.
std::vector<GangProgram::Column> GangProgram::PackSome() {
  std::vector<std::pair<double, Column>> found;
  for (size_t tried = 0; tried < hosts_.size() && found.size() < 2 * ColumnsWanted() && search_.left() > 0;
       ++tried) {
    next_host_ = (next_host_ + 1) % hosts_.size();
    const Host& host = hosts_[next_host_];
    std::optional<Column> column = host.packs ? Pack(static_cast<int>(next_host_)) : std::nullopt;
    if (!column) continue;
    const double change = PricedCost(host, column->node_plan.classes, column->picks) - host.incumbent;
    found.emplace_back(change, *std::move(column));
  }
  std::ranges::stable_sort(found, {}, &std::pair<double, Column>::first);
  found.resize(std::min(found.size(), ColumnsWanted()));
  std::vector<Column> columns;
  for (auto& [change, column] : found) columns.push_back(std::move(column));
  return columns;
}

bool GangProgram::Promises(const Lead& lead) const {
  return lead.cost < hosts_[lead.host].incumbent - kWorthAColumn;
}

void GangProgram::UpdatePrices() {
  ++round_;
  ties_.UpdatePrices();
  // As fine as the most valuable members allow. A change makes every node's prices new, so it is by much.
  double worth_of_all = 0;
  for (const MemberClass& member_class : search_.classes())
    worth_of_all += member_class.most * program_.Price(class_rows_[member_class.id]);
  for (ticks_ = 0x1p24; worth_of_all * ticks_ > kMostTicks / 4;) ticks_ /= 256;
}

// Passes the program's prices on to the hosts. Returns the fillings whose bounds leave hope.
std::vector<GangProgram::Lead> GangProgram::FindLeads(bool packed) {
  std::vector<Lead> leads;
  for (int at = 0; at < std::ssize(hosts_); ++at) {
    Host& host = hosts_[at];
    if (host.packs && (packed || !all_listed_)) continue;
    Reprice(host);
    for (int filling = 0; filling < std::ssize(host.priced.fillings()); ++filling) {
      if (const std::optional<Lead> lead = LeadOf(at, filling); lead && Promises(*lead))
        leads.push_back(*lead);
    }
  }
  return leads;
}

// The lead with its cost in place of its bound. Nothing if it is worth no column.
std::optional<GangProgram::Lead> GangProgram::Follow(Lead lead) {
  Host& host = hosts_[lead.host];
  const PricedNode::Filling& filling = host.priced.fillings()[lead.filling];
  // It looks a little further than it must, so that the answer outlasts small changes of the prices.
  const double too_much = 1.1 * (WorthOf(filling.classes) - host.sunk + host.incumbent);
  if (!filling.searched)
    host.priced.Search(search_, priced_set_, goal_.horizon, lead.filling, Ticks(too_much) + 1);
  if (filling.result == nullptr) return std::nullopt;
  lead.cost = PricedCost(host, filling.classes, ColumnOf(lead).picks);
  return Promises(lead) ? std::optional(lead) : std::nullopt;
}

// Those that would lower the cost the most, at most one of each host.
std::vector<GangProgram::Lead> GangProgram::BestOf(std::vector<Lead> leads) {
  const auto later = [&](const Lead& a, const Lead& b) {
    return std::tuple(a.cost - hosts_[a.host].incumbent, a.host, a.filling) >
           std::tuple(b.cost - hosts_[b.host].incumbent, b.host, b.filling);
  };
  std::ranges::make_heap(leads, later);
  std::vector<Lead> best;
  std::vector<bool> served(hosts_.size());
  while (!leads.empty() && best.size() < ColumnsWanted() && search_.left() > 0) {
    std::ranges::pop_heap(leads, later);
    const Lead hoped = leads.back();
    leads.pop_back();
    const std::optional<Lead> found = served[hoped.host] ? std::nullopt : Follow(hoped);
    if (found && found->cost > hoped.cost + kWorthAColumn) {
      leads.push_back(*found);
      std::ranges::push_heap(leads, later);
    } else if (found) {
      served[best.emplace_back(*found).host] = true;
    }
  }
  return best;
}

GangProgram::Pricing GangProgram::AddColumns(double cutoff) {
  UpdatePrices();
  Pricing pricing;
  std::vector<Column> columns = PackSome();
  // To try every filling takes far longer than to pack, but only that gives a bound. Violations need deep
  // trees, so for them it is done only at the root.
  const bool deep = goal_.criterion == Criterion::kBudgetViolations && !choices_.empty();
  const bool packed = !columns.empty() || (deep && std::ranges::any_of(hosts_, &Host::packs));
  for (const Lead& lead : BestOf(FindLeads(packed))) columns.push_back(ColumnOf(lead));
  if (all_listed_ && !packed) {
    pricing.bound = ties_.DualTerms() + HostTerms();
    for (const int id : minimums_) pricing.bound += program_.DualTerm(id);
  }
  if (pricing.bound > cutoff || program_.cells() > kMostCells) return pricing;
  pricing.added = !columns.empty();
  for (Column& column : columns) AddColumn(std::move(column));
  return pricing;
}

}  // namespace cardroom
