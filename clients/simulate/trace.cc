// Machines and tasks from CSV files.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/printable.h"
#include "clients/simulate/sheet.h"
#include "clients/simulate/workload.h"
#include "core/base/status.h"
#include "core/model/gpu.h"

namespace cardroom::simulate {
namespace {

constexpr int64_t kMaxHostAmount = 1'000'000'000;

// By name in lower case.
using Models = std::map<std::string, int>;

// If the column is there, every row must fill it in.
absl::StatusOr<int64_t> OptionalNumber(const Sheet& sheet, const Sheet::Row& row, std::string_view column,
                                       int64_t most, int64_t otherwise) {
  return sheet.Has(column) ? sheet.Number(row, column, most) : otherwise;
}

// A misspelt optional column would otherwise pass unseen.
void WarnOfMissing(const Sheet& sheet, const std::string& path, const std::string& column, const char* effect,
                   Workload& workload) {
  if (!sheet.Has(column))
    workload.warnings.push_back(
        absl::StrCat(documents::Printable(path), " has no column ", column, ", so ", effect));
}

absl::Status ReadMachines(const std::string& path, Models& models, Workload& workload) {
  CARDROOM_ASSIGN(sheet, Sheet::Read(path, {"gpu"}, {"cpu_milli", "memory_mib", "model"}));
  WarnOfMissing(sheet, path, "cpu_milli", "CPU never runs out", workload);
  WarnOfMissing(sheet, path, "memory_mib", "memory never runs out", workload);
  for (const Sheet::Row& row : sheet.rows()) {
    CARDROOM_ASSIGN(cpu, OptionalNumber(sheet, row, "cpu_milli", kMaxHostAmount, kMaxHostAmount));
    CARDROOM_ASSIGN(memory, OptionalNumber(sheet, row, "memory_mib", kMaxHostAmount, kMaxHostAmount));
    CARDROOM_ASSIGN(cards, sheet.Number(row, "gpu", kMaxCardsPerNode));
    Machine machine{cpu, memory, static_cast<int>(cards)};
    const std::string model = absl::AsciiStrToLower(std::string(sheet.Text(row, "model")));
    machine.model = models.try_emplace(model, static_cast<int>(models.size())).first->second;
    if (machine.model >= kMaxModels)
      return sheet.Error(row, "model", absl::StrCat("more than ", kMaxModels, " models"));
    workload.machines.push_back(machine);
  }
  if (CapacityOf(workload.machines) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(documents::Printable(path) + ": no node has a GPU");
}

// Adds the names that no node has to `unknown`.
uint64_t ModelsIn(std::string_view spec, const Models& models, std::set<std::string>& unknown) {
  const std::vector<std::string> names =
      absl::StrSplit(std::string(spec), absl::ByAnyChar("|,;"), absl::SkipWhitespace());
  uint64_t accepted = names.empty() ? kAnyModel : 0;
  for (const std::string& written : names) {
    const std::string name(absl::StripAsciiWhitespace(written));
    if (const auto found = models.find(absl::AsciiStrToLower(name)); found != models.end()) {
      accepted |= uint64_t{1} << found->second;
    } else {
      unknown.insert(name);
    }
  }
  return accepted;
}

absl::StatusOr<Task> ReadTask(const Sheet& sheet, const Sheet::Row& row) {
  CARDROOM_ASSIGN(cpu, OptionalNumber(sheet, row, "cpu_milli", kMaxHostAmount, 0));
  CARDROOM_ASSIGN(memory, OptionalNumber(sheet, row, "memory_mib", kMaxHostAmount, 0));
  CARDROOM_ASSIGN(cards, sheet.Number(row, "num_gpu", kMaxCardsPerNode));
  Task task{cpu, memory, static_cast<int>(cards)};
  if (task.cards > 0 || !sheet.Text(row, "gpu_milli").empty()) {
    CARDROOM_ASSIGN(share, OptionalNumber(sheet, row, "gpu_milli", kWholeCard, kWholeCard));
    task.share = static_cast<int>(share);
  }
  if (task.cards == 0 && task.share > 0)
    return sheet.Error(row, "gpu_milli", "expected 0, since num_gpu is 0");
  if (task.cards > 0 && task.share == 0)
    return sheet.Error(row, "gpu_milli", "expected 1 to 1000, since num_gpu is not 0");
  if (task.cards > 1 && task.share < kWholeCard)
    return sheet.Error(row, "gpu_milli", "expected 1000: only a pod with one GPU may take a part of it");
  return task;
}

absl::Status ReadTasks(const std::string& path, const Models& models, Workload& workload) {
  CARDROOM_ASSIGN(sheet,
                  Sheet::Read(path, {"num_gpu"}, {"gpu_milli", "cpu_milli", "memory_mib", "gpu_spec"}));
  WarnOfMissing(sheet, path, "gpu_milli", "pods take whole cards", workload);
  WarnOfMissing(sheet, path, "cpu_milli", "pods need no CPU", workload);
  WarnOfMissing(sheet, path, "memory_mib", "pods need no memory", workload);
  std::set<std::string> unknown;
  for (const Sheet::Row& row : sheet.rows()) {
    CARDROOM_ASSIGN(task, ReadTask(sheet, row));
    const bool first = unknown.empty();
    if (task.cards > 0) task.models = ModelsIn(sheet.Text(row, "gpu_spec"), models, unknown);
    if (first && !unknown.empty()) {
      const std::string problem = "no node has the model " + documents::Quoted(*unknown.begin());
      workload.warnings.emplace_back(sheet.Error(row, "gpu_spec", problem).message());
    }
    workload.tasks.push_back(task);
  }
  if (unknown.size() > 1)
    absl::StrAppend(&workload.warnings.back(), ", nor ", unknown.size() - 1, " more that pods name");
  if (std::ranges::any_of(workload.tasks, [](const Task& task) { return task.cards > 0; }))
    return absl::OkStatus();
  return absl::InvalidArgumentError(documents::Printable(path) + ": no pod asks for a GPU");
}

}  // namespace

absl::StatusOr<Workload> ReadWorkload(const std::string& nodes_path, const std::string& pods_path) {
  Workload workload;
  Models models;
  CARDROOM_RETURN_IF_ERROR(ReadMachines(nodes_path, models, workload));
  CARDROOM_RETURN_IF_ERROR(ReadTasks(pods_path, models, workload));
  return workload;
}

}  // namespace cardroom::simulate
