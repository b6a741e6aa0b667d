"""A real Celery worker, with a prefetch of two, and a client of it."""

import os
import subprocess
import sys
import unittest
import uuid

# Celery would prefer these to the address that the test was given.
for variable in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[variable]
os.environ["TASK_QUEUE"] = f"tasks-{uuid.uuid4()}"

import tasks  # reads the environment above

PATIENCE = 30
WORKER = f"{os.environ['TASK_QUEUE']}@test"


class CeleryTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        worker = subprocess.Popen(
            [sys.executable, "-m", "celery", "--app=tasks", "--quiet", "worker", "--concurrency=2", f"--hostname={WORKER}"]
        )
        cls.addClassCleanup(cls.stop, worker)
        tasks.add.delay(0, 0).get(timeout=PATIENCE)

    @staticmethod
    def stop(worker):
        worker.terminate()
        try:
            worker.wait(PATIENCE)
        finally:
            worker.kill()

    def test_results_come_back(self):
        results = [tasks.add.delay(i, i) for i in range(50)]
        self.assertEqual([result.get(timeout=PATIENCE) for result in results], list(range(0, 100, 2)))

    def test_failure_comes_back(self):
        with self.assertRaisesRegex(ValueError, "as asked"):
            tasks.fail.delay().get(timeout=PATIENCE)

    def test_retries_run(self):
        self.assertEqual(tasks.succeed_at_third_try.delay().get(timeout=PATIENCE), 2)

    def test_remote_control_reaches_the_worker(self):
        self.assertEqual(tasks.app.control.ping([WORKER], timeout=PATIENCE), [{WORKER: {"ok": "pong"}}])

    def test_worker_with_more_scheduled_tasks_than_prefetch_runs_new_ones(self):
        held = {tasks.add.apply_async((i, i), countdown=3600).id for i in range(10)}
        self.assertEqual(tasks.add.delay(20, 22).get(timeout=PATIENCE), 42)
        inspect = tasks.app.control.inspect([WORKER], timeout=PATIENCE)
        self.assertEqual({entry["request"]["id"] for entry in inspect.scheduled()[WORKER]}, held)
