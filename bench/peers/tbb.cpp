// oneTBB: task_group and parallel_for, in an arena with a slot for each worker and each producer.
#include "bench.h"

#include <algorithm>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

namespace
{

tbb::task_arena *arena;

void open_tbb(const trial *trial)
{
    // Where there is no producer, the caller is one of the workers.
    const size_t callers = trial->producers ? trial->producers : 1;
    const size_t threads = trial->workers + trial->producers;
    static tbb::global_control limit(tbb::global_control::max_allowed_parallelism,
                                     threads - callers + 1);
    arena = new tbb::task_arena(static_cast<int>(threads), static_cast<unsigned>(callers));
    arena->execute([] { tbb::parallel_for(0, 1000, [](int) { burn(1000); }); }); // starts threads
}

void produce(weir_task_fn *fn, size_t first, size_t count)
{
    arena->execute([=] {
        tbb::task_group group;
        for (size_t i = first; i < first + count; i++)
            group.run([=] { fn(reinterpret_cast<void *>(i)); });
        group.wait();
    });
}

long fibonacci_inside(long n)
{
    if (n < 2)
        return n;
    long first = 0;
    tbb::task_group group;
    group.run([&] { first = fibonacci_inside(n - 1); });
    const long second = fibonacci_inside(n - 2);
    group.wait();
    return first + second;
}

long fibonacci(long n)
{
    return arena->execute([=] { return fibonacci_inside(n); });
}

void parallel_for(size_t n, weir_range_fn *fn, bool)
{
    using range = tbb::blocked_range<size_t>;
    arena->execute([=] {
        tbb::parallel_for(range(0, n),
                          [=](const range &part) { fn(part.begin(), part.end(), nullptr); });
    });
}

void fork_join(weir_task_fn *a, void *a_arg, weir_task_fn *b, void *b_arg)
{
    tbb::parallel_invoke([=] { a(a_arg); }, [=] { b(b_arg); });
}

#include "recursions.h"

void recurse(recursion which, void *arg)
{
    arena->execute([=] { recursions[which](arg); });
}

class reducer
{
  public:
    explicit reducer(reduction *job) : job(job)
    {
        std::fill_n(sums, job->count, 0);
    }
    reducer(const reducer &other, tbb::split) : reducer(other.job)
    {
    }
    void operator()(const tbb::blocked_range<size_t> &part)
    {
        job->fold(part.begin(), part.end(), sums, nullptr);
    }
    void join(const reducer &other)
    {
        other.add_to(sums);
    }
    void add_to(uint64_t *total) const
    {
        job->merge(total, sums, &job->count);
    }

  private:
    reduction *job;
    uint64_t sums[MOST_SUMS];
};

void reduce(reduction *job, uint64_t *sums)
{
    reducer body(job);
    arena->execute([&] { tbb::parallel_reduce(tbb::blocked_range<size_t>(0, job->n), body); });
    body.add_to(sums);
}

constexpr peer tbb_peer = {"oneTBB", open_tbb,  nullptr,      produce, nullptr, nullptr,
                           nullptr,  fibonacci, parallel_for, nullptr, recurse, reduce};

} // namespace

PEER(tbb_peer)
