#include "clients/simulate/preemption.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "clients/simulate/objects.h"
#include "core/base/status.h"
#include "core/plan/planner.h"

namespace cardroom::simulate {
namespace {

// In seconds.
constexpr int64_t kRound = 10;
constexpr int64_t kLongestPause = 160;
constexpr int64_t kExitTime = 30;

struct Totals {
  double lost_gpu_hours = 0;
  double finished_gpu_hours = 0;
  double victims = 0;
  double evicted_cards = 0;
  std::vector<double> urgent_waits;
};

// One job's present attempt.
struct Attempt {
  enum class State : uint8_t { kPending, kHeld, kRunning, kEvicted };

  State state = State::kPending;
  std::vector<Pod> pods;
  std::vector<Spot> spots;  // Beside `pods`, once started.
  int64_t next_try = 0;
  int64_t pause = kRound;
  int64_t unsaved_since = 0;
  int64_t exit = 0;
};

class Timeline {
 public:
  // Without a baseline, core chooses the victims.
  Timeline(std::vector<Machine> machines, std::vector<Job> jobs, const Settings& settings,
           std::optional<Baseline> baseline, int64_t checkpoint_seconds)
      : machines_(std::move(machines)),
        jobs_(std::move(jobs)),
        baseline_(baseline),
        checkpoint_seconds_(checkpoint_seconds),
        cluster_(ClusterOf(machines_, settings)),
        vacancies_(machines_.begin(), machines_.end()),
        attempts_(jobs_.size()),
        saved_(jobs_.size()) {}

  absl::StatusOr<Totals> Run(int64_t end, RunProgress& progress) {
    for (int next = 0; now_ <= end && status_.ok(); now_ += kRound) {
      while (!exits_.empty() && exits_.begin()->first <= now_)
        Exit(exits_.extract(exits_.begin()).value().second);
      while (!checkpoints_.empty() && checkpoints_.begin()->first <= now_)
        SaveCheckpoint(checkpoints_.extract(checkpoints_.begin()).value().second);
      for (; next < std::ssize(jobs_) && jobs_[next].arrival_seconds <= now_; ++next) {
        jobs_[next].arrival_seconds = now_;
        Submit(next);
      }
      for (auto at = queue_.begin(); at != queue_.end();)
        at = Schedule(at->second) ? queue_.erase(at) : std::next(at);
      cluster_.TakeEvents();
      progress = static_cast<double>(now_) / static_cast<double>(end);
    }
    if (!status_.ok()) return status_;
    now_ = end;
    for (const auto& [rank, id] : queue_) NoteWait(jobs_[id]);
    return totals_;
  }

 private:
  absl::Time Now() const { return absl::FromUnixSeconds(now_); }
  static double CardsOf(const Job& job) {
    return static_cast<double>(job.members * job.task.demand()) / kWholeCard;
  }

  void NoteWait(const Job& job) {
    if (job.priority == kUrgentPriority)
      totals_.urgent_waits.push_back(static_cast<double>(now_ - job.arrival_seconds));
  }

  void Submit(int id) {
    const Job& job = jobs_[id];
    const std::string name = absl::StrCat("job-", id, "-at-", now_);
    Attempt& attempt = attempts_[id] = {};
    for (int member = 0; member < job.members; ++member) {
      Pod& pod = attempt.pods.emplace_back(PendingPod(job.task, absl::StrCat(name, "-", member)));
      pod.priority = job.priority;
      pod.created = Now();
      pod.grace_period = absl::Seconds(kExitTime);
      if (job.members > 1)
        pod.groups = {{.key = name, .name = name, .declared = GangSpec{.key = name, .minimum = job.members}}};
      job_of_[pod.uid] = id;
      cluster_.Apply(pod);
    }
    queue_.emplace(-job.priority, id);
  }

  // Returns whether the job has started.
  bool Schedule(int id) {
    Attempt& attempt = attempts_[id];
    if (attempt.state == Attempt::State::kPending) {
      if (now_ < attempt.next_try) return false;
      attempt.next_try = now_ + attempt.pause;
      if (jobs_[id].priority != kUrgentPriority) attempt.pause = std::min(2 * attempt.pause, kLongestPause);
      if (!Reserve(id)) return false;
    }
    const ViewPtr view = cluster_.Publish(Now());
    const ReservationPtr reservation = cluster_.ledger().FindByPod(attempt.pods.front().uid);
    attempt.state = reservation == nullptr ? Attempt::State::kPending : Attempt::State::kHeld;
    if (reservation == nullptr || !reservation->ready()) return false;
    Start(id, *reservation, *view);
    return true;
  }

  bool Reserve(int id) {
    const Job& job = jobs_[id];
    if (!FitsOnceAllLowerAreGone(*cluster_.Publish(Now()), machines_, job)) return false;
    const PodPtr pod = cluster_.store().FindPodByUid(attempts_[id].pods.front().uid);
    Request request;
    const auto decide = [&] {
      request = cluster_.RequestFor(pod, Now());
      if (baseline_) request.ForbidEviction({});  // It chooses the victims.
      return Decide(request);
    };
    Decision decision = decide();
    if (baseline_ && !decision.has_plan()) {
      for (const PodPtr& victim : ChooseVictims(*baseline_, *request.view, machines_, job))
        Evict(*victim, job);
      decision = decide();
    }
    if (!decision.has_plan() || !cluster_.Commit(request, decision, Now()).ok()) return false;
    for (const Victim& victim : decision.victims) Evict(*victim.pod, job);
    return true;
  }

  void Start(int id, const Reservation& reservation, const View& view) {
    const Job& job = jobs_[id];
    Attempt& attempt = attempts_[id];
    for (Pod& pod : attempt.pods) {
      const Spot& spot = attempt.spots.emplace_back(SpotOf(reservation.Find(pod.uid)->placement, view));
      if (!vacancies_[spot.machine].FitsOn(job.task, spot.cards))
        status_.Update(absl::InternalError("a node was over-committed"));
      vacancies_[spot.machine].Take(job.task, spot.cards);
      pod = BoundPod(std::move(pod), job.task, spot);
      pod.started = Now();
      cluster_.Apply(pod);
    }
    attempt.state = Attempt::State::kRunning;
    WorkFromNow(id);
    ExitAt(now_ + job.lifetime_seconds - saved_[id], id);
    NoteWait(job);
  }

  void WorkFromNow(int id) {
    attempts_[id].unsaved_since = now_;
    if (checkpoint_seconds_ > 0) checkpoints_.emplace(now_ + checkpoint_seconds_, id);
  }

  void SaveCheckpoint(int id) {
    Attempt& attempt = attempts_[id];
    // It may have been due for an earlier attempt.
    if (attempt.state != Attempt::State::kRunning || now_ < attempt.unsaved_since + checkpoint_seconds_)
      return;
    saved_[id] += now_ - attempt.unsaved_since;
    for (Pod& pod : attempt.pods) {
      pod.checkpoint = Now();
      cluster_.Apply(pod);
    }
    WorkFromNow(id);
  }

  void ExitAt(int64_t time, int id) {
    exits_.erase({attempts_[id].exit, id});
    exits_.emplace(attempts_[id].exit = time, id);
  }

  void Evict(const Pod& victim, const Job& preemptor) {
    const int id = job_of_.at(victim.uid);
    const Job& job = jobs_[id];
    Attempt& attempt = attempts_[id];
    if (job.priority >= preemptor.priority)
      status_.Update(absl::InternalError("a victim was not of lower priority"));
    if (std::exchange(attempt.state, Attempt::State::kEvicted) == Attempt::State::kEvicted) return;
    for (Pod& pod : attempt.pods) {
      pod.deadline = Now() + pod.grace_period;
      cluster_.Apply(pod);
    }
    ExitAt(now_ + kExitTime, id);
    totals_.victims += job.members;
    totals_.evicted_cards += CardsOf(job);
    totals_.lost_gpu_hours += CardsOf(job) * static_cast<double>(now_ - attempt.unsaved_since) / 3600;
  }

  void Exit(int id) {
    const Job& job = jobs_[id];
    const Attempt attempt = std::exchange(attempts_[id], {});
    for (const Spot& spot : attempt.spots) vacancies_[spot.machine].Take(job.task, spot.cards, -1);
    for (const Pod& pod : attempt.pods) {
      cluster_.RemovePod(pod.ns, pod.name);
      job_of_.erase(pod.uid);
    }
    if (attempt.state == Attempt::State::kEvicted) {
      Submit(id);
    } else {
      totals_.finished_gpu_hours += CardsOf(job) * static_cast<double>(job.lifetime_seconds) / 3600;
    }
  }

  const std::vector<Machine> machines_;
  std::vector<Job> jobs_;
  const std::optional<Baseline> baseline_;
  const int64_t checkpoint_seconds_;
  Cluster cluster_;
  Vacancies vacancies_;
  std::vector<Attempt> attempts_;  // Beside `jobs_`.
  std::vector<int64_t> saved_;     // Likewise: the seconds of its work that are in a checkpoint.
  absl::flat_hash_map<std::string, int> job_of_;   // By a pod's UID.
  std::set<std::pair<int32_t, int>> queue_;        // The jobs that have not started, in order.
  std::set<std::pair<int64_t, int>> exits_;        // The others, by time.
  std::set<std::pair<int64_t, int>> checkpoints_;  // The next of each running job.
  int64_t now_ = 0;
  Totals totals_;
  absl::Status status_;
};

absl::StatusOr<Totals> RunOnce(const Workload& workload, const PreemptionOptions& options,
                               const std::string& policy, uint64_t seed, RunProgress& progress) {
  const std::map<std::string, std::optional<Baseline>> known = {{"cardroom", std::nullopt},
                                                                {"fewest-victims", std::nullopt},
                                                                {"lowest-first", Baseline::kLowestFirst},
                                                                {"give-back", Baseline::kGiveBack}};
  if (!known.contains(policy)) return absl::InvalidArgumentError("no policy is named " + policy);
  Dice dice(seed);
  std::vector<Machine> machines = workload.machines;
  dice.Shuffle(machines);
  machines.resize(std::min<size_t>(machines.size(), options.max_machines));
  CARDROOM_ASSIGN(jobs, DrawJobs(machines, workload.tasks, options.traffic, dice));
  return Timeline(std::move(machines), std::move(jobs), {.fewest_victims_first = policy == "fewest-victims"},
                  known.at(policy), int64_t{60} * options.traffic.checkpoint_minutes)
      .Run(int64_t{3600} * options.traffic.hours, progress);
}

void Record(Totals totals, PreemptionResult& result) {
  std::vector<double>& waits = totals.urgent_waits;
  std::ranges::sort(waits);
  result.lost_gpu_hours.values.push_back(totals.lost_gpu_hours);
  result.finished_gpu_hours.values.push_back(totals.finished_gpu_hours);
  result.victims.values.push_back(totals.victims);
  result.evicted_cards.values.push_back(totals.evicted_cards);
  result.urgent_wait_mean_seconds.values.push_back(Sample{waits}.Mean());
  result.urgent_wait_p99_seconds.values.push_back(waits.empty() ? 0 : waits[waits.size() * 99 / 100]);
}

}  // namespace

absl::StatusOr<std::vector<PreemptionResult>> SimulatePreemption(const Workload& workload,
                                                                 const PreemptionOptions& options,
                                                                 const OnProgress& on_progress) {
  const size_t policies = options.policies.size();
  std::vector<Totals> runs(policies * options.seeds.size());
  const auto run = [&](int i, RunProgress& progress) {
    absl::StatusOr<Totals> totals =
        RunOnce(workload, options, options.policies[i % policies], options.seeds[i / policies], progress);
    if (totals.ok()) runs[i] = *totals;
    return totals.status();
  };
  CARDROOM_RETURN_IF_ERROR(RunAll(static_cast<int>(runs.size()), run, on_progress));
  std::vector<PreemptionResult> results;
  for (const std::string& policy : options.policies) results.push_back({policy});
  for (size_t i = 0; i < runs.size(); ++i) Record(std::move(runs[i]), results[i % policies]);
  return results;
}

}  // namespace cardroom::simulate
