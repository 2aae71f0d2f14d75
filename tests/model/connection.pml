/* src/lun: sending a write, registering again, and settling the writes in doubt. */

/* Lun::Commands::store, once can_write() holds and the guard is open. Any write may be a retry. */
inline send_write(n, kind, writer) {
  session[n].write[kind].stage = SENT;
  session[n].write[kind].author = writer;
  for (i : NODES .. SESSIONS - 1) {
    if
    :: session[i].node == n ->
       session[i].write[DATA].overtaken = (session[i].write[DATA].stage != NONE);
       session[i].write[METADATA].overtaken = (session[i].write[METADATA].stage != NONE)
    :: else
    fi
  }
  i = 0
}

/* Connection::lose, and the login that follows. */
inline lose_session(n) {
  for (i : DATA .. METADATA) {
    if
    :: session[n].write[i].stage != NONE ->
       lun[n].in_doubt = true;
       lun[n].unsettled[i] = true;
       forget_write(n, i)
    :: else
    fi
  }
  i = 0;
  session[n].registered = false;
  session[n].dead = false;
  lun[n].session_lost = true;
  break_connection(n)
}

inline become_ready(n) {
  printf("node %d: is ready\n", n);
  lun[n].phase = READY;
  lun[n].session_lost = false
}

#define is_at(n, step) (lun[n].phase == step && !session[n].dead)
#define can_register(n) \
  (session[n].write[DATA].stage == NONE && session[n].write[METADATA].stage == NONE)

#ifdef WITHOUT_OWN_PREEMPT
#define must_fence(n) false
#else
#define must_fence(n) \
  (lun[n].in_doubt || lun[n].session_lost || session[n].registered + abandoned[n] > 1)
#endif

#ifdef WITHOUT_RESERVATION_TO_SETTLE
#define may_settle true
#else
#define may_settle (holder != NOBODY)
#endif

#ifdef WITHOUT_SETTLING_BARRIER
#define settling_barrier(n) true
#else
#define settling_barrier(n) reset_is_answered(n)
#endif

proctype Connection(byte n) {
  do
  /* Connection::send. A node is not bound to notice either of these before it writes. */
  :: d_step { session[n].dead ->
       printf("node %d: finds its session dead\n", n);
       lose_session(n)
     }
  :: d_step { can_ask(n) && !session[n].registered ->
       printf("node %d: learns that it was preempted\n", n);
       break_connection(n)
     }

  /* Connection::run_steps and Registering::register_only_these. */
  :: d_step { is_at(n, LOOKING) ->
       lun[n].in_doubt = has_key(n);
       lun[n].phase = REGISTERING
     }
  :: d_step { is_at(n, REGISTERING) && can_register(n) ->
       printf("node %d: registers\n", n);
       session[n].registered = true;
       lun[n].phase = COUNTING
     }
  :: d_step { is_at(n, COUNTING) ->
       if
       :: must_fence(n) -> lun[n].phase = FENCING
       :: else ->
          if
          :: has_key(n) -> become_ready(n)
          :: else -> lun[n].phase = REGISTERING
          fi
       fi
     }
  :: d_step { is_at(n, FENCING) ->
       if
       :: may_preempt(n, n) ->
          printf("node %d: preempts its own key\n", n);
          preempt(n, n);
          lun[n].phase = REREGISTERING
       :: else -> lun[n].phase = REGISTERING
       fi
     }
  :: d_step { is_at(n, REREGISTERING) ->
       session[n].registered = true;
       lun[n].phase = RECOUNTING
     }
  :: d_step { is_at(n, RECOUNTING) ->
       if
       :: has_key(n) -> become_ready(n)
       :: else -> lun[n].phase = REGISTERING
       fi
     }

  /* Connection::settle. */
  :: d_step { can_ask(n) && lun[n].in_doubt && lun[n].settling == NONE ->
       lun[n].settling = (may_settle -> RESETTING : POLLING)
     }
  :: d_step { can_ask(n) && lun[n].settling == POLLING && may_settle -> break_connection(n) }
  :: d_step { lun[n].settling == RESETTING && settling_barrier(n) ->
       printf("node %d: has settled its writes\n", n);
       lun[n].settling = NONE;
       lun[n].in_doubt = false;
       lun[n].unsettled[DATA] = false;
       lun[n].unsettled[METADATA] = false
     }
  od
}
