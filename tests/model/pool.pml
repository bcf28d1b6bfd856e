/* The pool's protocol for sleeping, waking, pausing, resizing, closing and draining. Names follow
 * src/pool/; check.sh runs it.
 *
 * Producers put TASKS tasks into the ring, and the first to run pushes one more from inside. Any
 * task may be slow: it then runs until nothing else can move, which is when a lost wake-up shows.
 * Meanwhile the host pauses and resumes, or shrinks and grows the pool, or closes it, as CONTROL
 * says. At last it shuts the pool down.
 *
 * A section under a lock is one step, and every read without a lock is a step of its own. Memory is
 * sequentially consistent. Left out: the ready list, forks, waiting inside, and the wake-ups beyond
 * the first, which are only for speed.
 * Each NO_ macro removes one safeguard, and Spin must then find an error. */
#define NOTHING 0
#define PAUSE 1
#define RESIZE 2
#define CLOSE 3

#define NEVER 255 /* SIZE_MAX in wake_above */
#define NONE 255

mtype = {VACANT, BUSY, SEARCHING, ASLEEP};

/* Queues hold only a count. */
byte head, tail, limit = CAPACITY;
byte deque[WORKERS], run_length[WORKERS];

/* Under pool->lock. */
mtype state[WORKERS] = BUSY;
bool has_leftovers[WORKERS];
byte workers = WORKERS;
bool is_paused, closed, is_finishing, is_stopping;
byte first_producer = NONE;
bool room_wanted, producer_signalled;
byte wake_above = NEVER;
bool has_surplus;

bool is_woken[WORKERS]; /* each worker's parker */

/* Only for the checks. */
byte claimed, accepted, started, ended, slow, producers_done;
bool has_pushed, host_is_done;

#if WORKERS == 2
#define in_state(s) ((state[0] == s) + (state[1] == s))
#define own_tasks_of_all (deque[0] + run_length[0] + deque[1] + run_length[1])
#else
#define in_state(s) ((state[0] == s) + (state[1] == s) + (state[2] == s))
#define own_tasks_of_all (deque[0] + run_length[0] + deque[1] + run_length[1] + deque[2] + run_length[2])
#endif
#define own_tasks(w) (deque[w] + run_length[w])
#define awake (in_state(BUSY) + in_state(SEARCHING))
#define must_step_down (me >= workers && has_surplus)

/* ---- state.c. Each is part of a step under the lock, and leaves i and chosen at 0. ---- */

/* A regular sleeper, or else a spare one, or else a vacancy. */
inline choose()
{
    chosen = NONE;
    for (i : 0 .. WORKERS - 1) {
        if
        :: chosen == NONE && state[i] == ASLEEP && (i < workers || awake < workers) -> chosen = i
        :: else
        fi
    }
    for (i : 0 .. WORKERS - 1) {
        if
        :: chosen == NONE && state[i] == VACANT && !is_stopping && (i < workers || awake < workers) ->
           chosen = i
        :: else
        fi
    }
}

inline state_publish()
{
    choose();
    wake_above = (chosen == NONE -> NEVER : in_state(SEARCHING));
    has_surplus = awake > workers || (chosen < workers && state[chosen % WORKERS] == ASLEEP);
    i = 0;
    chosen = 0
}

/* The real wake-up follows the unlock, which only makes the woken thread start later. */
inline state_rouse_one()
{
    choose();
    if
    :: chosen != NONE -> state[chosen] = SEARCHING; is_woken[chosen] = true
    :: else
    fi;
    state_publish()
}

inline rouse_if_none_searches()
{
    if
    :: wake_above == 0 && !is_paused -> state_rouse_one()
    :: else
    fi
}

inline state_wake_producer()
{
    room_wanted = false;
    producer_signalled = first_producer != NONE
}

inline state_check_drained()
{
    if
    :: is_finishing && in_state(BUSY) == 0 && head == tail ->
       chosen = 0;
       for (i : 0 .. WORKERS - 1) {
           has_leftovers[i] = has_leftovers[i] && own_tasks(i) > 0;
           chosen = chosen || has_leftovers[i]
       }
       if
       :: !chosen ->
          assert(ended == accepted);
          is_stopping = true;
          for (i : 0 .. WORKERS - 1) {
              is_woken[i] = is_woken[i] || state[i] == ASLEEP;
              state[i] = (state[i] == ASLEEP -> SEARCHING : state[i])
          }
       :: else
       fi;
       state_publish()
    :: else
    fi
}

/* ---- submit.c ---- */

#define can_go_on (closed || tail != limit)

inline look_for_room()
{
    seen = head;
    for (k : 0 .. WORKERS - 1) { seen = seen - run_length[k] }
    atomic {
        limit = (tail == limit && tail - seen < CAPACITY -> seen + CAPACITY : limit);
        seen = 0;
        k = 0
    }
}

/* Its wait for half a ring is timed, so only the wait for any room matters here. */
inline sleep_for_room()
{
    atomic { first_producer == NONE -> first_producer = me }
    do
    :: atomic { can_go_on -> break }
    :: atomic { !can_go_on -> room_wanted = true }
#ifndef NO_PRODUCER_RECHECK
       look_for_room();
#endif
       atomic {
           if
           :: !can_go_on && room_wanted -> producer_signalled = false; producer_signalled || closed
           :: else
           fi
       }
       look_for_room()
    od;
    atomic { first_producer = NONE; state_wake_producer() }
}

proctype producer(byte me)
{
    byte i, chosen, k;
    short seen;
    do
    :: atomic { claimed < TASKS -> claimed++ }
       do
       :: atomic { closed -> break }
       :: atomic {
              !closed && tail != limit ->
              d_step { assert(tail - started < CAPACITY); tail++; accepted++; rouse_if_none_searches() }
              break
          }
       :: !can_go_on -> sleep_for_room()
       od
    :: atomic { claimed == TASKS -> producers_done++; break }
    od
}

/* ---- idle.c ---- */

inline count_work()
{
    if
    :: is_paused -> found = false
    :: else ->
       found = head != tail;
       for (k : 0 .. WORKERS - 1) { found = found || own_tasks(k) > 0 }
       k = 0
    fi
}

inline idle_rouse_for_work()
{
    if
    :: wake_above == 0 ->
       count_work();
       d_step {
           if
           :: found && wake_above == 0 -> state_rouse_one()
           :: else
           fi;
           found = false
       }
    :: else
    fi
}

/* A search may or may not see what is there. Leaves the worker BUSY or VACANT. */
inline idle_await_work()
{
    d_step {
#ifndef NO_LEFTOVERS
        has_leftovers[me] = own_tasks(me) > 0;
#endif
        state[me] = SEARCHING;
        state_publish();
        state_check_drained()
    }
    do
    :: atomic { is_stopping -> state[me] = VACANT; break }
    :: atomic {
           !is_stopping && !must_step_down && !is_paused && (head != tail || own_tasks_of_all > 0) ->
           d_step { state[me] = BUSY; state_publish() }
           break
       }
    :: atomic { !is_stopping -> d_step { state[me] = ASLEEP; state_publish() } }
#ifndef NO_SECOND_LOOK
       idle_rouse_for_work();
#endif
end_asleep:
       if
       :: atomic { is_woken[me] -> is_woken[me] = false }
          count_work();
          atomic {
              if
              :: found && !is_stopping && !must_step_down ->
                 d_step { state[me] = BUSY; state_publish(); found = false }
                 break
              :: else -> found = false
              fi
          }
       :: atomic { /* a spare that has lingered long enough */
              me >= workers && state[me] == ASLEEP && in_state(VACANT) + 1 < WORKERS ->
              d_step { state[me] = VACANT; state_publish() }
          }
          idle_rouse_for_work();
          break
       fi
    od
}

/* ---- worker.c ---- */

/* From its own run, or else from each other source in turn. It may take a run of two. */
inline take()
{
    if
    :: is_paused || must_step_down
    :: else ->
       atomic {
           if
           :: run_length[me] > 0 -> run_length[me]--; started++; found = true
           :: else
           fi
       }
       atomic {
           if
           :: !found && head != tail -> head++; started++; found = true
           :: !found && tail - head > 1 ->
              head = head + 2; run_length[me] = 1;
              started++; found = true; has_new_run = true
           :: else
           fi
       }
       for (k : 0 .. WORKERS - 1) {
           atomic {
               if
               :: !found && deque[k] > 0 -> deque[k]--; found = true
               :: !found && deque[k] == 0 && run_length[k] > 0 ->
                  run_length[k]--; started++; found = true
               :: else
               fi
           }
       }
       k = 0
    fi
}

inline run_task()
{
    if
    :: atomic { !has_pushed -> has_pushed = true; deque[me]++; accepted++ }
       if
       :: wake_above == 0 -> d_step { rouse_if_none_searches() }
       :: else
       fi
    :: else
    fi;
    atomic {
        if
        :: slow++; slow == 0
        :: skip
        fi;
        ended++
    }
}

proctype worker(byte me)
{
    byte i, chosen, k;
    bool found, was_searching = true, has_new_run;
    do
    :: take();
       if
       :: atomic { found -> found = false }
          if
          :: room_wanted -> d_step { state_wake_producer() }
          :: else
          fi;
#ifndef NO_PASS_ON
          if
          :: was_searching || has_new_run -> idle_rouse_for_work()
          :: else
          fi;
#endif
          atomic { was_searching = false; has_new_run = false }
          run_task()
       :: else ->
          idle_await_work();
          was_searching = true;
          if
          :: state[me] == BUSY
          :: else -> /* the next thread with this index */
end_vacant:
             atomic { is_woken[me] -> d_step { is_woken[me] = false; state[me] = BUSY; state_publish() } }
          fi
       fi
    od
}

/* ---- pool.c and threads.c ---- */

inline set_paused(paused)
{
    found = is_paused && !paused;
    is_paused = paused;
#ifndef NO_WAKE_ON_RESUME
    for (i : 0 .. WORKERS - 1) { chosen = chosen || has_leftovers[i] }
    if
    :: found && (head != tail || chosen || in_state(BUSY) > 0) -> rouse_if_none_searches()
    :: else
    fi;
#endif
    state_publish();
    found = false
}

inline pool_close()
{
    d_step { closed = true; set_paused(false); state_wake_producer() }
}

inline pool_resize(count)
{
    d_step {
        for (i : 0 .. WORKERS - 1) {
            if
            :: (i < count) != (i < workers) && state[i] == ASLEEP || (i < count && state[i] == VACANT) ->
               state[i] = SEARCHING; is_woken[i] = true
            :: else
            fi
        }
        workers = count;
        state_publish()
    }
    idle_rouse_for_work()
}

proctype host()
{
    byte i, chosen, k;
    bool found;
#if CONTROL == PAUSE
    d_step { set_paused(true) }
    d_step { set_paused(false) }
#elif CONTROL == RESIZE
    pool_resize(1);
    if
    :: pool_resize(WORKERS)
    :: skip
    fi;
#elif CONTROL == CLOSE
    if
    :: d_step { set_paused(true) }
    :: skip
    fi;
    pool_close();
#endif
    producers_done == PRODUCERS;
    pool_close();
    d_step { is_finishing = true; state_check_drained() }
    is_stopping && in_state(VACANT) == WORKERS;
    host_is_done = true
}

init
{
    byte i;
    atomic {
        for (i : 0 .. WORKERS - 1) { run worker(i) }
        for (i : 0 .. PRODUCERS - 1) { run producer(i) }
        run host()
    }
    do
    :: atomic {
           timeout ->
           for (i : 0 .. workers - 1) {
               assert((head == tail && own_tasks_of_all == 0) || state[i] == BUSY)
           }
           i = 0;
           assert(first_producer == NONE || tail - started == CAPACITY);
           if
           :: slow > 0 -> slow = 0
           :: else -> assert(host_is_done && ended == accepted); break
           fi
       }
    od
}
