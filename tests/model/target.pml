/* A target like tgt, under a reservation of type Write Exclusive - Registrants Only. */

inline set_registered(s, value) {
  if
  :: s >= NODES ->
     abandoned[session[s].node] = abandoned[session[s].node] - session[s].registered + value
  :: else
  fi;
  session[s].registered = value
}

#define is_spent(s) \
  (!session[s].registered && session[s].command == NONE && \
   session[s].write[DATA].stage == NONE && session[s].write[METADATA].stage == NONE)

inline forget_spent_sessions() {
  for (i : NODES .. SESSIONS - 1) {
    session[i].node = (is_spent(i) -> 0 : session[i].node)
  }
  i = 0
}

inline reserve(s) {
  if
  :: session[s].registered && holder == NOBODY -> holder = session[s].node
  :: else
  fi
}

#define may_preempt(s, key) (session[s].registered && has_key(key))

/* It spares the session that sends it, and does not wait for writes that were accepted. */
inline preempt(s, key) {
  for (i : 0 .. SESSIONS - 1) {
    if
    :: i != s && session[i].node == key -> set_registered(i, false)
    :: else
    fi
  }
  holder = (holder == key -> session[s].node : holder);
  forget_spent_sessions()
}

/* A LUN RESET is answered once the accepted writes have landed. It does nothing about the rest. */
#define reset_is_answered(n) (can_ask(n) && accepted_writes == 0)

inline forget_write(s, kind) {
  session[s].write[kind].stage = NONE;
  session[s].write[kind].author = 0;
  session[s].write[kind].overtaken = false;
  if
  :: kind == METADATA -> clear_roster(session[s].roster)
  :: else
  fi
}

/* The reservation is checked here, and never again. */
inline arrive(s, kind) {
  if
  :: session[s].registered || holder == NOBODY ->
     printf("target: accepts write %d of node %d on session %d\n", kind, session[s].node, s);
     session[s].write[kind].stage = ACCEPTED;
     accepted_writes++
  :: else ->
     printf("target: refuses write %d of node %d on session %d\n", kind, session[s].node, s);
     forget_write(s, kind);
     if
     :: s < NODES -> break_connection(s)
     :: else -> forget_spent_sessions()
     fi
  fi
}

inline land(s, kind) {
  printf("target: write %d of node %d on session %d lands\n", kind, session[s].node, s);
  if
  :: kind == DATA ->
     never_true(write_after_hand_on, !is_listed(session[s].node, session[s].write[kind].author))
  :: else ->
     never_true(two_coordinators, session[s].write[kind].author < newest_reader);
     copy_roster(disk, session[s].roster)
  fi;
  never_true(write_after_retry, session[s].write[kind].overtaken);
  accepted_writes--
}

#define is_on_its_way(s, kind) (session[s].write[kind].stage == SENT && !session[s].dead)

proctype Target(byte s) {
  do
  :: d_step { is_on_its_way(s, DATA) -> arrive(s, DATA) }
  :: d_step { is_on_its_way(s, METADATA) -> arrive(s, METADATA) }
  :: d_step { session[s].write[DATA].stage == ACCEPTED ->
       land(s, DATA);
       forget_write(s, DATA);
       forget_spent_sessions()
     }
  :: d_step { session[s].write[METADATA].stage == ACCEPTED ->
       land(s, METADATA);
       forget_write(s, METADATA);
       if
       :: s < NODES -> office[s].writing = false
       :: else -> forget_spent_sessions()
       fi
     }
  :: d_step { session[s].command != NONE ->
       printf("target: a late %e of node %d arrives\n", session[s].command, session[s].node);
       if
       :: session[s].command == REGISTER -> set_registered(s, true)
       :: session[s].command == RESERVE -> reserve(s)
       :: session[s].command == PREEMPT && may_preempt(s, session[s].victim) ->
          preempt(s, session[s].victim)
       :: else
       fi;
       session[s].command = NONE;
       session[s].victim = 0;
       forget_spent_sessions()
     }
  od
}
