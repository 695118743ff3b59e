// The objects that only the rules of placement refer to, with the look-ups among them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "core/model/rule_objects.h"

namespace cardroom {

// Copyable; copies share the immutable objects.
class RuleStore {
 public:
  template <typename T>
  using Table = std::map<std::string, std::shared_ptr<const T>, std::less<>>;
  using Names = std::set<std::string>;
  enum class Link : uint8_t {
    kClaimsOfVolume,
    kAttachmentsOfVolume,
    kAttachmentsOfNode,
    kVolumesForClaim,     // Those that are set aside for it.
    kFreeVolumesOfClass,  // Those that any claim may take.
  };

  template <typename T>
  const Table<T>& All() const {
    return std::get<Table<T>>(tables_);
  }
  // Null if there is none.
  template <typename T>
  std::shared_ptr<const T> Find(std::string_view name) const {
    const auto found = All<T>().find(name);
    return found == All<T>().end() ? nullptr : found->second;
  }
  const Names& Linked(Link link, const std::string& from) const;
  bool Hides(std::string_view kind) const { return All<HiddenKind>().contains(kind); }

  // Puts `object` in the place of what has that name. Null removes it.
  template <typename T>
  void Put(const std::string& name, std::shared_ptr<const T> object) {
    auto& table = std::get<Table<T>>(tables_);
    if (const auto old = table.extract(name)) SetLinks(*old.mapped(), false);
    if (object == nullptr) return;
    SetLinks(*object, true);
    table.emplace(name, std::move(object));
  }

 private:
  template <typename... T>
  static std::tuple<Table<T>...> TablesFor(const std::variant<T...>&);

  void SetLink(Link link, const std::string& from, const std::string& to, bool present);
  void SetLinks(const VolumeClaim& claim, bool present);
  void SetLinks(const Volume& volume, bool present);
  void SetLinks(const VolumeAttachment& attachment, bool present);
  void SetLinks(const auto& /*object*/, bool /*present*/) {}

  decltype(TablesFor(RuleObject())) tables_;
  std::map<std::pair<Link, std::string>, Names> links_;
};

}  // namespace cardroom
