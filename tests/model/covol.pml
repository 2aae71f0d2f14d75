/* Registering, takeover and eviction on one volume. docs/testing.md says what is left out.
 *
 * Each d_step is something that a node or the target does without waiting. Any of them may be put
 * off for ever, which is how nodes freeze and commands are held up. A command other than a write
 * takes one step, at the moment when the target carries it out; the node acts on the answer in a
 * later one.
 *
 * test_model.py sets the bounds:
 *   NODES       How many there are.
 *   CLIENTS     Which of them use files, a bit for each.
 *   CANDIDATES  Which of them may coordinate. Node 0 does at the start.
 *   FAULTS      How many faults happen in all.
 *   KINDS       The sum of the kinds of fault that may happen; see state.pml.
 *   CLOCKS      If defined, leases run out. If not they never do, and writes must be safe even so.
 *   WITHOUT_*   If defined, takes one safeguard out.
 */
#include "state.pml"
#include "target.pml"
#include "connection.pml"
#include "client.pml"
#include "office.pml"
#include "faults.pml"
#include "witnesses.pml"

init {
  atomic {
    for (i : 0 .. NODES - 1) {
      session[i].node = i;
      session[i].registered = true;
      lun[i].phase = READY;
      if
      :: has(CLIENTS, i) ->
         disk.standing[i] = ADMITTED;
         disk.incarnation[i] = 1;
         client[i].incarnation = 1;
         run Client(i)
      :: else
      fi;
      if
      :: has(CANDIDATES, i) -> run Office(i)
      :: else
      fi;
      run Connection(i);
      run Faults(i)
    }
    for (i : 0 .. SESSIONS - 1) { run Target(i) }
    run Witnesses();

    holder = 0;
    office[0].phase = SERVING;
    office[0].term = 1;
    terms = 1;
    newest_reader = 1;
    copy_roster(office[0].roster, disk);
    i = 0
  }
}
