/* The pool's sleep, wake and drain protocol. Names follow src/pool/; check.sh runs it.
 *
 * Producers put tasks 0..TASKS-1 into the ring. Task 0 pushes one more from inside. Any task may
 * be slow: it then runs until nothing else can move, which is when a lost wake-up shows.
 *
 * Left out: pause, close, the ready list, and changes of crew. Memory is sequentially consistent.
 * Each NO_ macro removes one safeguard, and Spin must then find an error. */
#ifndef WORKERS
#define WORKERS 2
#endif
#ifndef PRODUCERS
#define PRODUCERS 1
#endif
#ifndef CAPACITY
#define CAPACITY 1
#endif
#ifndef TASKS
#define TASKS 3
#endif

#define CHILD TASKS
#define NONE 255

typedef List { byte at[WORKERS + PRODUCERS]; byte length }

bool pool_lock, take_lock;

byte slots[CAPACITY], head, tail, head_seen, tail_seen, alarm;
bool pushed; /* CHILD is in a deque; one step stands for a turn of the deque's lock */
bool wake_wanted;

/* Under pool_lock. */
byte scout = NONE, napper = NONE, busy = WORKERS;
List sleepers; /* the latest is woken first */
bool asleep[WORKERS];
List line; /* of blocked producers */
bool signalled[PRODUCERS];
bool draining;

/* Only for the checks. */
byte claimed, accepted, ended, slow;
bool ran[TASKS + 1];

#define lock(mutex) atomic { !mutex -> mutex = true }
#define unlock(mutex) mutex = false
#define has_work (head != tail || pushed)

/* ---- wake.c ---- */

inline wake_update()
{
    wake_wanted = sleepers.length > 0 && scout == NONE && !(napper != NONE && busy > 0)
}

inline remove_from(list, who)
{
    d_step {
        do
        :: list.at[i] != who -> i++
        :: else -> break
        od;
        list.length--;
        do
        :: i < list.length -> list.at[i] = list.at[i + 1]; i++
        :: else -> break
        od;
        list.at[i] = 0;
        i = 0
    }
}

inline wake_unlock()
{
    if
    :: atomic {
           wake_wanted && has_work ->
           scout = sleepers.at[sleepers.length - 1];
           remove_from(sleepers, scout);
           asleep[scout] = false
       }
       wake_update()
    :: else
    fi;
    unlock(pool_lock)
}

inline wake_producer()
{
    signalled[line.at[0]] = signalled[line.at[0]] || line.length > 0
}

inline wake_drainers()
{
    d_step {
        if
        :: draining && busy == 0 && !has_work -> assert(ended == accepted); draining = false
        :: else
        fi
    }
}

/* ---- submit.c and ring.c ---- */

#define is_full (tail - head_seen == CAPACITY)

inline refresh_head()
{
    head_seen = (is_full -> head : head_seen)
}

inline ring_set_alarm(takes)
{
    lock(take_lock);
#ifndef NO_PRODUCER_RECHECK
    refresh_head();
#endif
    atomic { alarm = (is_full -> takes : alarm); unlock(take_lock) }
}

inline sleep_for_room()
{
    atomic { line.at[line.length] = me; line.length++ }
    if
    :: starves = true /* it was held up before its first look at the clock */
    :: skip
    fi;
    do
    :: refresh_head();
       if
       :: is_full && line.at[0] == me -> ring_set_alarm((starves -> 1 : (CAPACITY + 1) / 2))
       :: else
       fi;
       if
       :: !is_full -> break
       :: else
       fi;
       atomic { signalled[me] = false; unlock(pool_lock) }
       if
       :: signalled[me]
       :: !starves -> starves = true /* its patience has run out */
       fi;
       lock(pool_lock)
    od;
    atomic {
        if
        :: line.at[0] == me -> remove_from(line, me); wake_producer()
        :: else -> remove_from(line, me)
        fi;
        starves = false;
        signalled[me] = false
    }
}

proctype producer(byte me)
{
    byte i;
    bool starves;
    do
    :: atomic { claimed < TASKS -> claimed++ }
       lock(pool_lock);
       refresh_head();
       if
       :: is_full -> sleep_for_room()
       :: else
       fi;
       atomic { assert(tail - head < CAPACITY); slots[tail % CAPACITY] = tail; tail++; accepted++ }
       wake_unlock()
    :: else -> break
    od
}

/* ---- worker.c and idle.c ---- */

inline take_ring()
{
    atomic { !take_lock -> take_lock = true; tail_seen = (head == tail_seen -> tail : tail_seen) }
    if
    :: atomic { head != tail_seen -> task = slots[head % CAPACITY]; head++ }
       if
       :: atomic { alarm == 1 -> alarm = 0; unlock(take_lock) }
          atomic { !pool_lock -> wake_producer() }
       :: atomic { alarm != 1 -> alarm = (alarm > 0 -> alarm - 1 : 0); unlock(take_lock) }
       fi
    :: atomic { head == tail_seen -> unlock(take_lock) }
    fi
}

/* It may miss the deque, whose length it reads as a hint. */
inline take()
{
    if
    :: atomic { pushed -> pushed = false; task = CHILD }
    :: take_ring()
    fi
}

inline run_task()
{
    if
    :: atomic { task == 0 -> pushed = true; accepted++ }
       if
       :: wake_wanted -> lock(pool_lock); wake_unlock()
       :: else
       fi
    :: else
    fi;
    atomic {
        if
        :: slow++; slow == 0
        :: skip
        fi;
        assert(!ran[task]);
        ran[task] = true;
        ended++;
        task = NONE
    }
}

inline sleep_until(timed)
{
    atomic { asleep[me] = true; sleepers.at[sleepers.length] = me; sleepers.length++; wake_update() }
    unlock(pool_lock);
end:
    atomic {
        !pool_lock && (!asleep[me] || timed) -> pool_lock = true;
        if
        :: asleep[me] -> remove_from(sleepers, me); asleep[me] = false
        :: else
        fi;
        napper = (napper == me -> NONE : napper);
        expects_work = true
    }
}

inline last_look()
{
    found = head != tail;
    if
    :: !found ->
#ifndef NO_EARLY_FLAG
       wake_wanted = true;
#endif
       found = has_work
    :: else
    fi;
#ifdef NO_WORKER_RECHECK
    found = found && expects_work
#endif
}

inline idle_await_work()
{
    atomic { !pool_lock -> pool_lock = true; busy-- }
    wake_drainers();
    do
    :: if
       :: atomic { may_spin && scout == NONE -> scout = me; wake_update(); expects_work = true }
          unlock(pool_lock);
          lock(pool_lock)
       :: skip
       fi;
       atomic { may_spin = false; scout = (scout == me -> NONE : scout) }
       if
       :: atomic { busy > 0 && head != tail -> napper = (napper == NONE -> me : napper) } /* nap */
       :: last_look();
          if
          :: atomic { found -> busy++; found = false; expects_work = false; break }
          :: else
          fi
       fi;
       sleep_until(napper == me)
    od
}

proctype worker(byte me)
{
    byte i, task = NONE;
    bool pass_on, found, may_spin, expects_work;
    lock(pool_lock);
    do
    :: wake_update(); /* run_first */
       atomic { pass_on = wake_wanted; unlock(pool_lock) }
       take();
#ifndef NO_PASS_ON
       if
       :: atomic { pass_on && !pool_lock -> pool_lock = true; pass_on = false }
          wake_unlock()
       :: !pass_on
       fi;
#endif
       do /* run_rest, which may step aside after any task */
       :: task != NONE -> run_task();
          if
          :: take()
          :: skip
          fi
       :: atomic { task == NONE -> may_spin = true; break }
       od;
       idle_await_work()
    od
}

/* ---- pool.c ---- */

proctype drainer()
{
    atomic { !pool_lock -> draining = true; wake_drainers() }
    !draining
}

init
{
    byte i;
    atomic {
        for (i : 0 .. WORKERS - 1) { run worker(i) }
        for (i : 0 .. PRODUCERS - 1) { run producer(i) }
        run drainer()
    }
    do
    :: atomic {
           timeout ->
           assert(!has_work || sleepers.length == 0);
           assert(line.length == 0 || tail - head == CAPACITY);
           if
           :: slow > 0 -> slow = 0
           :: else -> assert(ended == TASKS + 1 && !draining); break
           fi
       }
    od
}
