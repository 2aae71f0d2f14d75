// What the parts of a coordinator share. It lasts for one term.
#pragma once

#include "catalog/catalog.h"
#include "coordinator/grant_table.h"
#include "coordinator/inode_locks.h"
#include "coordinator/members.h"
#include "coordinator/watchers.h"
#include "membership/term.h"

namespace covol {

struct CoordinatorState {
  CoordinatorState(std::string volume_name, Term& its_term, Catalog& its_catalog)
      : name(std::move(volume_name)),
        loop(its_term.heartbeat().loop()),
        term(its_term),
        catalog(its_catalog),
        members(loop),
        watchers(members),
        locks(loop),
        gate(loop) {}

  // Runs a job. If the catalog itself fails, the term is over.
  Task<Status> run(Catalog::Job job);

  std::string name;
  Loop& loop;
  Term& term;
  Catalog& catalog;
  Members members;
  GrantTable grants;
  Watchers watchers;
  InodeLocks locks;
  Gate gate;
};

}  // namespace covol
