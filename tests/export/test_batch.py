import json
import sys
import threading
import time

from raindrop.export import batch
from raindrop.export.batch import Batcher
from raindrop.export.failures import Refused, Retry
from raindrop.export.queues import flush_all
from raindrop.export.spans import SpanQueue
from raindrop.guard import log
from support.records import record, tool_list


def numbers(deliver, **options):
    return Batcher(deliver, **{"weigh": lambda item: (100, None), **options})


def test_items_arrive_in_order_in_batches_bounded_by_bytes():
    batches = []
    queue = numbers(batches.append, batch_bytes=1000)
    for number in range(95):
        queue.emit(number)
    assert queue.flush(5)
    assert [number for each in batches for number in each] == list(range(95))
    assert max(map(len, batches)) == 10


def test_delivery_needs_no_flush_and_survives_an_idle_spell(monkeypatch):
    monkeypatch.setattr(batch, "_IDLE_SECONDS", 0.01)
    threads, arrived = [], threading.Semaphore(0)
    queue = numbers(lambda items: (threads.append(threading.get_ident()), arrived.release()), delay=0.01)
    for number in range(2):
        queue.emit(number)
        assert arrived.acquire(timeout=5)
        deadline = time.monotonic() + 5
        while threads[-1] in sys._current_frames():
            assert time.monotonic() < deadline, "the idle thread did not end"
            time.sleep(0.01)


def test_flush_waits_for_the_batch_in_flight_and_says_when_it_cannot():
    release, delivered = threading.Event(), []
    queue = numbers(lambda items: release.wait(10) and delivered.extend(items), delay=0)
    queue.emit(1)
    assert not queue.flush(0.05)
    queue.emit(2)  # returns although the destination hangs
    release.set()
    assert queue.flush(5)
    assert delivered == [1, 2]


def test_overflow_is_counted_in_one_warning_and_fails_one_flush(caplog):
    release, delivered = threading.Event(), []
    queue = numbers(lambda items: release.wait(10) and delivered.extend(items), max_bytes=1000)
    for number in range(50):
        queue.emit(number)
    release.set()
    assert not queue.flush(5)
    assert delivered == list(range(10))
    (warning,) = caplog.messages
    assert "dropped 40 spans" in warning
    queue.emit(50)
    assert queue.flush(5)


def test_equal_tool_lists_are_held_once_and_different_ones_count():
    release, delivered = threading.Event(), []
    queue = SpanQueue(lambda items: release.wait(10) and delivered.extend(items), max_bytes=1 << 20)
    for _ in range(200):
        queue.emit(record(tools=tool_list(20, description="x" * 1000), body=b"y" * 100_000))
    release.set()
    assert queue.flush(5)
    assert len(delivered) == 200
    assert len({id(each.tools) for each in delivered}) == 1
    assert {each.body for each in delivered} == {None}

    release.clear()
    for number in range(200):
        queue.emit(record(tools=tool_list(20, name=f"t{number}_", description="x" * 1000)))
    release.set()
    assert not queue.flush(5)
    assert (queue._pending.memory_bytes, queue._pending.wire_bytes) == (0, 0)


def test_an_item_that_breaks_delivery_is_lost_alone(contained_errors):
    delivered = []

    def deliver(items):
        if 13 in items:
            raise KeyError(13)
        delivered.extend(items)

    queue = numbers(deliver)
    for number in range(40):
        queue.emit(number)
    assert not queue.flush(5)
    assert delivered == [number for number in range(40) if number != 13]
    assert [type(error) for _, error in contained_errors] == [KeyError]
    contained_errors.clear()


def test_a_batch_that_always_fails_does_not_block_the_queue_for_ever(caplog):
    delivered = []

    def deliver(items):
        if items == [0]:
            raise Retry("no", patience=0.05)
        delivered.extend(items)

    queue = numbers(deliver, batch_bytes=100)
    queue.emit(0)
    queue.emit(1)
    assert not queue.flush(5)
    assert delivered == [1]
    assert "did not accept 1 spans: no" in caplog.text


def test_flushes_do_not_hammer_a_failing_destination():
    attempts = threading.Semaphore(0)

    def deliver(items):
        attempts.release()
        raise Retry("busy", after=30)

    queue = numbers(deliver, delay=0)
    queue.emit(0)
    assert attempts.acquire(timeout=5)
    for number in range(20):
        queue.emit(number)
        assert not queue.flush(0.01)
    assert not attempts.acquire(blocking=False)
    queue.discard()


def test_flush_all_is_not_held_up_by_one_queue():
    def refuse(items):
        raise Refused("no")

    delivered = []
    queues = [numbers(refuse), numbers(delivered.extend, delay=60)]
    for queue in queues:
        queue.emit(1)
    assert not flush_all(5)
    assert delivered == [1]
    assert flush_all(5)


def test_many_threads_emit_and_flush_at_once():
    delivered, flushed = [], []
    queue = numbers(delivered.extend, batch_bytes=5000)

    def work(thread):
        for number in range(200):
            queue.emit((thread, number))
        flushed.append(queue.flush(20) and (thread, 199) in delivered)

    threads = [threading.Thread(target=work, args=(thread,)) for thread in range(32)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert flushed == [True] * 32
    assert len(delivered) == len(set(delivered)) == 6400


def test_without_threads_a_flush_does_the_work(monkeypatch):
    def refuse(function, args):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr("_thread.start_new_thread", refuse)
    delivered = []
    queue = numbers(delivered.extend)
    queue.emit(1)
    assert queue.flush(5)
    assert delivered == [1]


def test_a_slow_log_handler_does_not_block_the_caller():
    logging_now, emitted, waited = threading.Event(), threading.Event(), []

    def refuse(items):
        raise Refused("no")

    def slow(entry):
        logging_now.set()
        waited.append(emitted.wait(5))

    queue = numbers(refuse, delay=0)
    log.addFilter(slow)
    try:
        queue.emit(1)
        assert logging_now.wait(5)
        queue.emit(2)
        emitted.set()
        assert not queue.flush(5)
    finally:
        log.removeFilter(slow)
    assert waited == [True]


def test_a_full_queue_sheds_media_and_keeps_room_for_small_spans():
    parts = [{"type": "text", "content": "\u2019"}, {"type": "blob", "content": "m" * 200_000}]
    heavy = {"gen_ai.input.messages": json.dumps([{"role": "user", "parts": parts}], ensure_ascii=False)}
    release, delivered = threading.Event(), []
    queue = SpanQueue(lambda items: release.wait(10) and delivered.extend(items), max_bytes=2_000_000)
    for attributes in [heavy] * 10 + [{}] * 1000:
        queue.emit(record(attributes=attributes))
    release.set()
    assert queue.flush(5)
    shed = [each.attributes.get("raindrop.content.shed") for each in delivered]
    assert shed == [None] * 3 + [["media"]] * 7 + [None] * 1000


def test_the_thread_outlives_an_exit_raised_in_delivery(contained_errors):
    delivered = []
    queue = numbers(lambda items: sys.exit() if items == [0] else delivered.extend(items))
    queue.emit(0)
    assert not queue.flush(5)
    queue.emit(1)
    assert queue.flush(5)
    assert delivered == [1]
    contained_errors.clear()
