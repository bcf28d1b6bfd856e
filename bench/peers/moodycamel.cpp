// Threads on moodycamel's lock-free blocking queue, with a token for each producer and consumer.
#include "bench.h"

#include <concurrentqueue/blockingconcurrentqueue.h>
#include <thread>
#include <vector>

namespace
{

struct task {
    weir_task_fn *fn;
    void *arg;
};

moodycamel::BlockingConcurrentQueue<task> *queue;
std::vector<std::thread> *workers;

// The queue keeps no order between producers, so a worker that is told to leave empties it first.
void work()
{
    moodycamel::ConsumerToken token(*queue);
    task next{};
    for (queue->wait_dequeue(token, next); next.fn; queue->wait_dequeue(token, next))
        next.fn(next.arg);
    size_t farewells = 0;
    while (queue->try_dequeue(token, next))
        next.fn ? next.fn(next.arg) : static_cast<void>(farewells++);
    while (farewells-- > 0)
        require(queue->enqueue(task{}));
}

void open_queue(const trial *trial)
{
    queue = new moodycamel::BlockingConcurrentQueue<task>(8192); // weir's default capacity
    workers = new std::vector<std::thread>;
    for (size_t i = 0; i < trial->workers; i++)
        workers->emplace_back(work);
}

void produce(weir_task_fn *fn, size_t first, size_t count)
{
    const moodycamel::ProducerToken token(*queue);
    for (size_t i = first; i < first + count; i++)
        require(queue->enqueue(token, task{fn, reinterpret_cast<void *>(i)}));
}

void finish()
{
    for (size_t i = 0; i < workers->size(); i++)
        require(queue->enqueue(task{}));
    for (std::thread &worker : *workers)
        worker.join();
}

constexpr peer make_peer()
{
    peer made{};
    made.name = "moodycamel";
    made.open = open_queue;
    made.produce = produce;
    made.finish = finish;
    return made;
}

constexpr peer moodycamel_peer = make_peer();

} // namespace

PEER(moodycamel_peer)
