"""The Celery application that test_celery.py and its worker share."""

import os

from celery import Celery

app = Celery("tasks", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.task_default_queue = os.environ["TASK_QUEUE"]
app.conf.task_acks_late = True
app.conf.worker_prefetch_multiplier = 1


@app.task
def add(a, b):
    return a + b


@app.task
def fail():
    raise ValueError("as asked")


@app.task(bind=True)
def succeed_at_third_try(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0)
    return self.request.retries
