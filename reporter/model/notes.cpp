#include "reporter/model/notes.h"

#include <fmt/core.h>

#include <map>

#include "reporter/model/describe.h"
#include "reporter/model/scans.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

using Prefixes = std::vector<std::string>;

const Prefixes kHeapKeys = {"heap.",           "memory.breakdown.", "memory.untouched_bytes",
                            "time.allocator.", "time.mutator.",     "alloc_bytes_per_second",
                            "productivity."};
const Prefixes kClockKeys = {"time.",
                             "kernel.",
                             "memory.",
                             "alloc_bytes_per_second",
                             "productivity.",
                             "tasks.work_balance",
                             "tasks.run_queue_seconds",
                             "heap.average_live_bytes"};
const Prefixes kAllKeys = {
    "heap.", "memory.", "time.", "kernel.", "tasks.", "sync.", "alloc_bytes_per_second", "productivity."};

constexpr char kHeapNotObserved[] = "heap_not_observed";
constexpr char kProcessNotObserved[] = "process_not_observed";
constexpr char kMakeRoom[] = "free some disk space, or raise `ulimit -f` and `ulimit -v`";

// A process that has only just been started has not had time to load the shim.
constexpr double kLongestStartSeconds = 1;

struct FlagNote {
  format::ProcessFlag flag;
  const char* code;
  const char* message;  // follows the program's name
  Prefixes partial;
};

const FlagNote kFlagNotes[] = {
    {format::kSlopUnknown,
     "slop_not_observed",
     "uses an allocator without malloc_usable_size, so slop is unknown; try `statreport run --allocator "
     "glibc`",
     {"heap.max_slop_bytes", "memory.breakdown."}},
    {format::kConfined, "confined",
     "runs under a seccomp filter, so its clocks and RSS may stop where the filter began; profile it with "
     "its sandbox off",
     kClockKeys},
    {format::kCommandCut,
     "command_cut",
     "has arguments too long to keep whole; only the first are shown",
     {}},
    {format::kBadSetting,
     "bad_setting",
     "was given a LIBSTAT_STACKS that is not auto, all, off or a number of bytes, so `auto` was used",
     {}},
    {format::kSlowUnwinder,
     "slow_unwinder",
     "could not load libunwind, so its stacks were slower to take; install libunwind8",
     {}},
    {format::kOwnOperatorNew,
     "operator_new_replaced",
     "defines operator new, so its C++ objects are counted as the malloc calls beneath them; build it "
     "without the "
     "replacement to count each object",
     {}},
};

Note unobserved_note(const Process& process, const std::string& name) {
  Prefixes partial = kHeapKeys;
  partial.insert(partial.end(), {"sync.", "tasks.", "time.init.", "time.exit.", "kernel.cpu_migrations"});
  if (!process.figures[Figure::max_rss_bytes]) partial.emplace_back("memory.");
  if (!process.figures[Figure::total_cpu_seconds]) partial.insert(partial.end(), {"time.", "kernel."});
  return {kProcessNotObserved,
          name +
              " was not recorded: it is static, setuid, 32-bit or another user's, or it lacks this run's "
              "LD_PRELOAD or LIBSTAT_RUN; link it dynamically, and keep both as they are",
          partial};
}

// Only the first that applies is told.
constexpr std::pair<format::ProcessFlag, const char*> kHeapGaps[] = {
    {format::kHeapBypassed,
     "loaded code with RTLD_DEEPBIND or dlmopen, whose heap calls bypass the shim; load it with a plain "
     "dlopen to count them"},
    {format::kSecondAllocator,
     "calls a second allocator, by operator new or by that one's own functions, and those blocks were not "
     "seen; let that one serve malloc too, with `statreport run --allocator`"},
    {format::kArenaReset,
     "dropped a jemalloc arena or a mimalloc subprocess, and any blocks in it still count as live; free them "
     "first to count them"},
    {format::kAllocatorSealed,
     "may not make code writable, so operator new and its allocator's own functions were not seen; link the "
     "allocator with -z separate-code"},
};

std::optional<Note> heap_note(const Process& process, const format::ProcessRecord& record,
                              const std::string& name) {
  const bool own_malloc = (record.flags & format::kOwnMalloc) != 0;
  if (own_malloc && !process.figures[Figure::allocated_bytes]) {
    return Note{kHeapNotObserved,
                name +
                    " has an allocator inside its executable or ahead of the shim, so its heap was not seen; "
                    "load it as a shared library after libstat.so, or use `statreport memory` to see what it "
                    "mapped",
                kHeapKeys};
  }
  for (const auto& [flag, message] : kHeapGaps) {
    if ((record.flags & flag) != 0) return Note{kHeapNotObserved, name + " " + message, kHeapKeys};
  }
  if (record.lost.unknown_frees > 0) {
    return Note{
        kHeapNotObserved,
        fmt::format("{} freed {} that the shim never saw allocated, so some heap calls bypass it; put "
                    "libstat.so first in LD_PRELOAD, and link the allocator as a shared library",
                    name, counted(record.lost.unknown_frees, "block")),
        kHeapKeys, record.lost.unknown_frees, "block"};
  }
  if ((record.flags & format::kSanitizerLinked) != 0) {
    return Note{"sanitizer_linked",
                name +
                    " has a sanitizer linked in, which reports each realloc as an allocation and a free; "
                    "link it as a shared library to count the bytes that realloc copies",
                {"heap.copied_bytes", "heap.small.call_count", "heap.large.call_count"}};
  }
  if (!own_malloc) return std::nullopt;
  return Note{"malloc_wrapped",
              name +
                  " defines malloc itself, so the heap figures are of the calls that it passes on; build it "
                  "without the wrapper to count its own",
              {}};
}

void add_loss_notes(const format::Losses& lost, const std::string& name, std::vector<Note>& notes) {
  if (lost.blocks > 0) {
    notes.push_back(
        {"blocks_untracked",
         fmt::format(
             "{} has {} that the heap figures omit, for want of memory (raise `ulimit -v`) or since a "
             "signal handler's calls were its last",
             name, counted(lost.blocks, "block")),
         kHeapKeys, lost.blocks, "block"});
  }
  if (lost.threads > 0) {
    notes.push_back({"threads_lost",
                     fmt::format("{} had {} with no room in the trace, whose counts are missing; {}", name,
                                 counted(lost.threads, "thread"), kMakeRoom),
                     kAllKeys, lost.threads, "thread"});
  }
  if (lost.records > 0) {
    notes.push_back({"records_lost",
                     fmt::format("{} dropped {} of samples, stacks or children, but no counts; {}", name,
                                 counted(lost.records, "record"), kMakeRoom),
                     {"heap.average_live_bytes", "heap.residency_sample_count", "memory.breakdown."},
                     lost.records,
                     "record"});
  }
}

// A sample is a sum over the threads, so it cannot exceed theirs unless a record has gone.
bool has_lost_threads(const Image& image) {
  uint64_t allocations = 0;
  for (const format::ThreadRecord& thread : image.threads) allocations += allocated_by(thread).count;
  // An image that died while the shim started has neither.
  if (image.threads.empty()) return !image.samples.empty() || image.process.at_main.time_ns != 0;
  return !image.samples.empty() && image.samples.back().allocation_count > allocations;
}

}  // namespace

std::string process_name(const Process& process) {
  return program_name(process.command) + (process.pid ? fmt::format(" (pid {})", *process.pid) : "");
}

std::vector<Note> process_notes(const Process& process, const Image* image) {
  const std::string name = process_name(process);
  std::vector<Note> notes;
  if (image == nullptr) {
    const bool is_starting = process.end.kind == EndKind::running &&
                             process.last_seen_seconds - process.start_seconds < kLongestStartSeconds;
    if (!is_starting) notes.push_back(unobserved_note(process, name));
    return notes;
  }
  if (auto note = heap_note(process, image->process, name)) notes.push_back(std::move(*note));
  for (const FlagNote& note : kFlagNotes) {
    if ((image->process.flags & note.flag) != 0)
      notes.push_back({note.code, name + " " + note.message, note.partial});
  }
  if (auto note = scan_note(process, *image)) notes.push_back(std::move(*note));
  add_loss_notes(image->process.lost, name, notes);
  if (std::any_of(image->thread_locks.begin(), image->thread_locks.end(),
                  [](const auto& thread) { return thread.is_in_unwatched_open_mp != 0; })) {
    notes.push_back({"openmp_not_observed",
                     name + " loaded an OpenMP runtime after it started, so that one's waits were not seen; "
                            "add the runtime to LD_PRELOAD",
                     {"sync."}});
  }
  if (process.end.kind == EndKind::unknown) {
    notes.push_back(
        {"end_not_observed",
         name +
             " ended unseen, runs where this statreport cannot see it, or this is a copy of its trace: its "
             "counts are whole, but its "
             "clocks and RSS stop when it was last seen; `statreport run` sees a program end, and a parent "
             "the children that it waits for",
         kClockKeys});
  }
  return notes;
}

std::vector<Note> folded_notes(const Process& folded, const Image& image, uint64_t unrecorded_count) {
  std::vector<Note> notes = process_notes(folded, &image);
  notes.push_back(
      {"processes_folded",
       fmt::format("{} are folded together: the totals count them, but sites, locks and threads leave out "
                   "their {} allocated; the first {}, the heaviest and the failed keep their own rows",
                   process_name(folded), bytes_text(folded.figures[Figure::allocated_bytes].value_or(0)),
                   with_commas(format::kUnfoldedProcessCount)),
       {}});
  if (unrecorded_count > 0) {
    notes.push_back(unobserved_note(
        folded, fmt::format("each of {} folded", counted(unrecorded_count, "process", "processes"))));
  }
  return notes;
}

std::optional<Note> sharing_note(const Observed& peak_bytes, Number unmeasured_bytes) {
  constexpr Number kLeastBytes = 8 << 20, kLeastShare = 0.1;
  if (unmeasured_bytes < std::max(kLeastBytes, kLeastShare * peak_bytes.value_or(0))) return std::nullopt;
  return Note{
      "sharing_not_measured",
      fmt::format(
          "peak RSS is an upper bound: {} of it is in forks whose shared pages were not measured, and "
          "may count twice; `statreport processes` has each one's own",
          bytes_text(unmeasured_bytes)),
      {}};
}

std::vector<Note> trace_notes(const Trace& trace) {
  const format::FileHeader& header = trace.header;
  std::vector<Note> notes;
  uint64_t listed_count = trace.images.size() + header.lost_process_count;
  for (const format::FoldedTotals& slot : trace.folded) listed_count += slot.image_count;
  const auto is_incomplete = [](const Image& image) {
    return image.process.lost.threads == 0 && has_lost_threads(image);
  };
  if (trace.truncated) {
    notes.push_back({"trace_truncated",
                     "the trace is cut short, so any figure may be too low; copy it again, whole", kAllKeys});
  } else if (trace.damaged_count > 0 ||
             (!trace.in_use && std::any_of(trace.images.begin(), trace.images.end(), is_incomplete))) {
    notes.push_back(
        {"trace_damaged",
         "damaged parts of the trace were left out, so any figure may be too low; copy or record it again",
         kAllKeys});
  } else if (!trace.in_use && header.process_count > listed_count) {
    notes.push_back(
        {"processes_missing",
         fmt::format("the trace lacks {}, killed while starting or lost to damage; record it again",
                     counted(header.process_count - listed_count, "process", "processes")),
         kAllKeys});
  }
  if ((header.flags & format::kRecordingStopped) != 0) {
    notes.push_back(
        {"recording_stopped",
         "a process stopped recording when the trace was cut short or written to, or its disk "
         "filled up, so all that it did afterwards is missing; record it again, into a file of its own",
         kAllKeys});
  }
  if (header.lost_process_count > 0) {
    notes.push_back({"processes_lost",
                     fmt::format("the trace had no room for {}; {}",
                                 counted(header.lost_process_count, "process", "processes"), kMakeRoom),
                     kAllKeys});
  }
  return notes;
}

std::string why_no_process(const Trace& trace) {
  if (trace.truncated || trace.damaged_count > 0 || trace.header.lost_process_count > 0 ||
      (trace.header.flags & format::kRecordingStopped) != 0) {
    return trace_notes(trace).front().message;
  }
  return trace.in_use ? "none has started yet; try again"
                      : "the program died as it started, before anything was recorded; `statreport run` "
                        "shows how it ends";
}

void gather_notes(Run& run) {
  struct Gathered {
    size_t index;
    size_t process_count = 0;
  };
  std::map<std::string, Gathered> by_code;
  for (const Process& process : run.processes) {
    for (const Note& note : process.notes) {
      const auto [found, is_new] = by_code.try_emplace(note.code, Gathered{run.notes.size()});
      if (is_new) run.notes.push_back({note.code, note.message, {}});
      found->second.process_count++;
      Note& whole = run.notes[found->second.index];
      whole.lost_count += note.lost_count;
      if (note.lost_count > 0) whole.lost_noun = note.lost_noun;
      Prefixes& partial = run.notes[found->second.index].partial;
      for (const std::string& prefix : note.partial) {
        if (std::find(partial.begin(), partial.end(), prefix) == partial.end()) partial.push_back(prefix);
      }
    }
  }
  for (const auto& [code, gathered] : by_code) {
    if (gathered.process_count == 1) continue;
    Note& note = run.notes[gathered.index];
    note.message += fmt::format(
        " (likewise {}{}: see `statreport processes`)",
        counted(gathered.process_count - 1, "other process", "other processes"),
        note.lost_count == 0 ? "" : ", with " + counted(note.lost_count, note.lost_noun) + " in all");
  }
  if (!run.figures[Figure::allocated_bytes] && !by_code.contains(kHeapNotObserved)) {
    run.notes.push_back(
        {kHeapNotObserved, "no heap call was seen, so the heap figures are unknown", kHeapKeys});
  }
}

}  // namespace libstat
