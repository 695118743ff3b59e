// What --help says below the flags.
#pragma once

namespace cardroom::ctl {

inline constexpr const char* kExitCodes = R"(
Exit codes:
  0  done, whatever the outcomes are
  1  no such pod, node or plan, the request was refused, or doctor found a problem
  2  a wrong flag, or a file that cannot be used
  3  the server or the cluster cannot be reached, is not ready, or denies access

Colour appears only on a terminal; NO_COLOR turns it off. `cardroomctl COMMAND --help` says more.)";

inline constexpr const char* kPlanHelp = R"(Outcomes:
  PLACE          it fits now
  WAIT           it fits once terminating pods are gone
  PREEMPT        it fits once the victims are gone too
  UNSCHEDULABLE  nothing that is allowed makes it fit
  INVALID        its request is malformed

Pods go by priority, then age, then name. Each sees the room held for those before it.
--drain predicts `kubectl drain --ignore-daemonsets --delete-emptydir-data --force`.

Examples:
  cardroomctl plan -n research
  cardroomctl plan -f job.yaml -f new-nodes.yaml
  helm template ./chart | cardroomctl plan -f -
  cardroomctl plan --drain gpu-7 --drain gpu-8
  cardroomctl plan --snapshot cluster.yaml -o json | jq -r '.decisions[].victims[]')";

inline constexpr const char* kCardsHelp =
    R"(At most 20 nodes are drawn without --all. A larger cluster gets its summary until you filter.

Examples:
  cardroomctl cards --snapshot cluster.yaml
  cardroomctl cards --snapshot cluster.yaml --only over-committed
  cardroomctl cards --server 127.0.0.1:7600 --model a100 -l zone=b --only idle,held)";

inline constexpr const char* kExplainHelp =
    R"(The pod is judged as if it were first in line, so `plan` may give it other room.

Examples:
  cardroomctl explain research/deadline-0 --snapshot cluster.yaml
  cardroomctl explain -n research deadline-0 --context production)";

inline constexpr const char* kWatchHelp = R"(With -o json, each event is one line.

Examples:
  cardroomctl watch -n research
  cardroomctl watch --recent 1000 --no-follow -o json | jq 'select(.kind == "EVICTED")')";

inline constexpr const char* kPlansHelp =
    R"(A plan waits here if a PreemptionPolicy has the mode OnApproval, or if the server runs dry.
An approval covers exactly the victims shown, and is refused if they have changed.
The listed plans do not get in each other's way, so any of them can be approved.

Examples:
  cardroomctl plans
  cardroomctl approve PLAN
  cardroomctl approve --all
  cardroomctl reject PLAN --reason "the sweep ends at noon")";

inline constexpr const char* kDoctorHelp =
    R"(It checks rights, competing allocators and webhooks, pods that cannot be served, over-committed
cards, and what the pending pods would evict. It changes nothing, and exits with 1 for a problem.

Examples:
  cardroomctl doctor
  cardroomctl doctor --service-account cardroom/cardroom-server)";

inline constexpr const char* kCompletionHelp = R"(Examples:
  source <(cardroomctl completion bash)
  cardroomctl completion fish > ~/.config/fish/completions/cardroomctl.fish)";

inline constexpr const char* kUsageHelp =
    R"(Free room is stranded if nine in ten of the cluster's GPU pods could not use it.

Examples:
  cardroomctl usage
  cardroomctl usage -n research -o wide
  cardroomctl usage --node-selector pool=a100 -o json)";

inline constexpr const char* kDefragHelp =
    R"(It only proposes. A pod is moved only if its controller creates it again, it finds free room,
and its disruption budget and its gang allow that. Priorities do not protect a pod, but the lowest
move first.

Examples:
  cardroomctl defrag --cards 8
  cardroomctl defrag --cards 4 --model a100 -l zone=b
  cardroomctl defrag --for research/train-0)";

inline constexpr const char* kSnapshotHelp =
    R"(It holds only the fields that decisions read: no secret, variable, command or image.

Examples:
  cardroomctl snapshot > cluster.json
  cardroomctl snapshot --anonymize > for-a-bug-report.json
  cardroomctl plan --snapshot cluster.json)";

inline constexpr const char* kReportHelp =
    R"(The page loads nothing from the network, so it can be sent round.

Examples:
  cardroomctl report > cards.html
  cardroomctl report -l pool=a100 --snapshot cluster.json > a100.html)";

inline constexpr const char* kFirstSteps = R"(These read the cluster that kubectl would, and change nothing:
  cardroomctl plan -f job.yaml      will this job fit, and whom would it evict?
  cardroomctl plan --drain NODE     what happens if I drain that node?
  cardroomctl usage                 who uses what?
  cardroomctl defrag --cards 8      why is no whole node free, and what would free one?
  cardroomctl report > cards.html   draw it all
)";

}  // namespace cardroom::ctl
