// The heap sites of all a run's processes together. Each process knows its sites only at its own peak, so
// this decides which of them count at the run's.
#pragma once

#include "reporter/model/run.h"

namespace libstat {

struct SiteOfProcess {
  HeapSite site;
  const Process* process;
};

struct RunSites {
  std::vector<SiteOfProcess> sites;
  // Set when the sites at a tree's simultaneous peak are not known, so that live_at_peak_bytes is of this
  // process's own peak instead.
  const Process* peak_process = nullptr;
  // Set when over a twentieth of a tree's peak was in processes that were not at their own peak.
  bool peak_is_partial = false;
  // The run's figures, but with the peak and the live bytes at the end that these sites are part of.
  Figures totals;
};

// The result points into the run.
RunSites gather_sites(const Run& run);

}  // namespace libstat
