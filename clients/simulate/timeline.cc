#include "clients/simulate/timeline.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "clients/simulate/objects.h"
#include "core/base/status.h"
#include "core/fit/kept_room.h"
#include "core/plan/keeper.h"
#include "core/plan/planner.h"

namespace cardroom::simulate {
namespace {

// In seconds.
constexpr int64_t kRound = 10;
constexpr int64_t kLongestPause = 160;
constexpr int64_t kExitTime = 30;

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
  Timeline(std::vector<Machine> machines, std::vector<Job> jobs, const Scenario& scenario)
      : machines_(std::move(machines)),
        jobs_(std::move(jobs)),
        baseline_(scenario.baseline),
        pauses_(scenario.pauses),
        checkpoint_seconds_(int64_t{60} * scenario.traffic.checkpoint_minutes),
        cluster_(ClusterOf(machines_, scenario.settings)),
        vacancies_(machines_.begin(), machines_.end()),
        attempts_(jobs_.size()),
        saved_(jobs_.size()),
        has_started_(jobs_.size()) {}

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
      KeepRoom();
      refused_.clear();
      for (auto at = queue_.begin(); at != queue_.end();)
        at = Schedule(at->second) ? queue_.erase(at) : std::next(at);
      cluster_.TakeEvents();
      progress = static_cast<double>(now_) / static_cast<double>(end);
    }
    if (!status_.ok()) return status_;
    now_ = end;
    for (const auto& [rank, id] : queue_) NoteWait(id, /*started=*/false);
    return totals_;
  }

 private:
  absl::Time Now() const { return absl::FromUnixSeconds(now_); }
  static double CardsOf(const Job& job) {
    return static_cast<double>(job.members * job.task.demand()) / kWholeCard;
  }

  void NoteWait(int id, bool started) {
    if (has_started_[id]) return;
    has_started_[id] = started;
    totals_.waits.push_back({jobs_[id], static_cast<double>(now_ - jobs_[id].arrival_seconds), started});
  }

  void KeepRoom() {
    if (cluster_.settings().starved_after == absl::ZeroDuration()) return;
    keeper_.Review(cluster_, Now());
    const ViewPtr view = cluster_.Publish(Now());
    for (size_t i = 0; view->kept != nullptr && i < view->kept->keeps.size(); ++i) {
      const Keep& keep = view->kept->keeps[i];
      if (keep.InForce(Now()))
        totals_.kept_idle_gpu_hours +=
            static_cast<double>(IdleShareOf(keep, *view) * kRound) / kWholeCard / 3600;
    }
  }

  bool HasKeep(const Pod& pod) const {
    const KeptRoom* room = cluster_.view()->kept.get();
    return room != nullptr && std::ranges::any_of(room->keeps, [&](const Keep& keep) {
             return keep.InForce(Now()) && std::ranges::binary_search(keep.members, pod.uid);
           });
  }

  // A job that is like one that was just refused, and no older, would be refused too.
  bool ReserveUnlessFutile(int id) {
    const Job& job = jobs_[id];
    const Pod& pod = attempts_[id].pods.front();
    const std::tuple kind(job.task, job.members, job.priority);
    const auto refused = refused_.find(kind);
    if (refused != refused_.end() && refused->second <= pod.created && !HasKeep(pod)) return false;
    if (Reserve(id)) return true;
    refused_.try_emplace(kind, pod.created);
    return false;
  }

  void Submit(int id) {
    const Job& job = jobs_[id];
    const std::string name = absl::StrCat("job-", id, "-at-", now_);
    Attempt& attempt = attempts_[id] = {};
    for (int member = 0; member < job.members; ++member) {
      Pod& pod = attempt.pods.emplace_back(PendingPod(job.task, absl::StrCat(name, "-", member)));
      pod.priority = job.priority;
      pod.created = Now();
      pod.ends = true;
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
    if (attempt.state == Attempt::State::kPending && !pauses_) {
      if (!ReserveUnlessFutile(id)) return false;
    } else if (attempt.state == Attempt::State::kPending) {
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

  // Much quicker than a search that finds none.
  bool MayHavePlan(const PodPtr& pod, const Job& job) {
    const ViewPtr view = cluster_.Publish(Now());
    std::vector<NodeId> barred;
    if (view->kept != nullptr) {
      for (const KeptBar& bar : KeptBars(cluster_.BuildRequest(pod, Now()))) barred.push_back(bar.node);
    }
    return FitsOnceAllLowerAreGone(*view, machines_, job, barred);
  }

  bool Reserve(int id) {
    const Job& job = jobs_[id];
    const PodPtr pod = cluster_.store().FindPodByUid(attempts_[id].pods.front().uid);
    if (!MayHavePlan(pod, job)) return false;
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
    NoteWait(id, /*started=*/true);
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
  const bool pauses_;
  const int64_t checkpoint_seconds_;
  Cluster cluster_;
  Keeper keeper_;
  Vacancies vacancies_;
  std::vector<Attempt> attempts_;  // Beside `jobs_`.
  std::vector<int64_t> saved_;     // Likewise: the seconds of its work that are in a checkpoint.
  std::vector<bool> has_started_;  // Likewise.
  absl::flat_hash_map<std::string, int> job_of_;   // By a pod's UID.
  std::set<std::pair<int32_t, int>> queue_;        // The jobs that have not started, in order.
  std::set<std::pair<int64_t, int>> exits_;        // The others, by time.
  std::set<std::pair<int64_t, int>> checkpoints_;  // The next of each running job.
  // The kinds of job that have found no room in this round, and when the oldest such job was submitted.
  std::map<std::tuple<Task, int, int32_t>, absl::Time> refused_;
  int64_t now_ = 0;
  Totals totals_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Totals> RunTimeline(const Workload& workload, const Scenario& scenario, uint64_t seed,
                                   RunProgress& progress) {
  Dice dice(seed);
  std::vector<Machine> machines = workload.machines;
  dice.Shuffle(machines);
  machines.resize(std::min<size_t>(machines.size(), scenario.max_machines));
  CARDROOM_ASSIGN(jobs, DrawJobs(machines, workload.tasks, scenario.traffic, dice));
  return Timeline(std::move(machines), std::move(jobs), scenario)
      .Run(int64_t{3600} * scenario.traffic.hours, progress);
}

}  // namespace cardroom::simulate
