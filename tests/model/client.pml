/* An incarnation: its lease (src/membership/heartbeat.cpp and lease.cpp, Link::judge) and its end
 * (Tenures::run). It holds blocks from its admission until the roster on the disk drops it. */

inline close_lease(n) {
  client[n].open = false;
  client[n].lease_predates = 0
}

inline drop_beat(n) {
  client[n].beating = false;
  client[n].beat_predates = 0
}

inline end_tenure(n) {
  close_lease(n);
  drop_beat(n);
  client[n].ended = true
}

#define is_member(n) (client[n].incarnation != 0 && !client[n].ended)

#ifdef CLOCKS
#define slot_is_written(n) client[n].beating
#else
#define slot_is_written(n) true
#endif

proctype Client(byte n) {
  do
#ifdef CLOCKS
  /* A lease counts from before the slot is written; here from the write, which is no shorter. */
  :: d_step { is_member(n) && can_ask(n) && !client[n].beating ->
       printf("node %d: writes its slot\n", n);
       client[n].beating = true
     }
  :: d_step { client[n].open ->
       never_true(read_after_hand_on, !is_listed(n, client[n].incarnation))
     }
#endif
  :: d_step { is_member(n) && can_ask(n) && slot_is_written(n) ->
       if
       :: is_listed(n, client[n].incarnation) && disk.standing[n] == ADMITTED ->
          printf("node %d: finds itself admitted\n", n);
          client[n].open = true;
          client[n].lease_predates = client[n].beat_predates;
          drop_beat(n)
       :: else ->
          printf("node %d: finds itself expelled\n", n);
          end_tenure(n)
       fi
     }
  :: d_step { client[n].open && can_write(n, DATA) ->
       printf("node %d: sends data as incarnation %d\n", n, client[n].incarnation);
       send_write(n, DATA, client[n].incarnation)
     }
  :: d_step { client[n].ended && has_drained(n, DATA) ->
       printf("node %d: retires incarnation %d\n", n, client[n].incarnation);
       client[n].retired = client[n].incarnation;
       client[n].incarnation = 0;
       client[n].ended = false
     }
  od
}
