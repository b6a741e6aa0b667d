"""Everyday uses of pika's blocking connection."""

import datetime
import decimal
import itertools
import os
import unittest
import uuid

import pika
from pika import exceptions

URL = os.environ["AMQP_URL"]
PATIENCE = 30


class PikaTest(unittest.TestCase):
    def setUp(self):
        self.connection = pika.BlockingConnection(pika.URLParameters(URL))
        self.addCleanup(self.connection.close)
        self.channel = self.connection.channel()
        self.queue = str(uuid.uuid4())
        self.channel.queue_declare(self.queue, durable=True)

    def take(self, count):
        """Consume and acknowledge count messages, and return their bodies."""
        bodies = []
        deliveries = self.channel.consume(self.queue, inactivity_timeout=PATIENCE)
        for method, _, body in itertools.islice(deliveries, count):
            self.assertIsNotNone(method, f"only {len(bodies)} of {count} messages arrived")
            self.channel.basic_ack(method.delivery_tag)
            bodies.append(body)
        return bodies

    def test_work_queue_with_a_redeclare_before_each_publish(self):
        self.channel.confirm_delivery()
        jobs = [b"job %d" % i for i in range(200)]
        for job in jobs:
            self.channel.queue_declare(self.queue, durable=True)
            self.channel.basic_publish("", self.queue, job, pika.BasicProperties(delivery_mode=2))
        self.channel.basic_qos(prefetch_count=1)
        self.assertEqual(self.take(len(jobs)), jobs)

    def test_properties_and_a_large_body_survive_a_lost_channel(self):
        headers = {
            "text": "é",
            "long": 2**40,
            "price": decimal.Decimal("12.34"),
            "when": datetime.datetime(2020, 2, 29, 12, 0),
            "bytes": b"\x00\xff",
            "nested": {"list": [1, None, True]},
        }
        sent = pika.BasicProperties(headers=headers, content_type="a/b", user_id="guest", timestamp=7)
        content = os.urandom(1 << 20)
        other = self.connection.channel()
        other.confirm_delivery()
        other.basic_publish("", self.queue, content, sent)
        self.assertFalse(other.basic_get(self.queue)[0].redelivered)
        other.close()

        method, properties, body = next(self.channel.consume(self.queue, inactivity_timeout=PATIENCE))
        self.assertTrue(method.redelivered)
        self.assertEqual(vars(properties), vars(sent))
        self.assertTrue(body == content)

    def test_headers_exchange_routes_and_returns(self):
        self.channel.confirm_delivery()
        self.channel.queue_bind(self.queue, "amq.match", arguments={"report": self.queue})
        wanted = pika.BasicProperties(headers={"report": self.queue})
        self.channel.basic_publish("amq.match", "", b"wanted", wanted, mandatory=True)
        with self.assertRaises(exceptions.UnroutableError):
            self.channel.basic_publish("amq.match", "", b"other", mandatory=True)
        self.assertEqual(self.take(1), [b"wanted"])

    def fill_stream(self, count):
        """Declare a stream whose bodies are their offsets."""
        stream = str(uuid.uuid4())
        self.channel.queue_declare(stream, durable=True, arguments={"x-queue-type": "stream", "x-max-age": "7D"})
        self.channel.confirm_delivery()
        for offset in range(count):
            self.channel.basic_publish("", stream, b"%d" % offset)
        return stream

    def read_stream(self, stream, prefetch, arguments):
        """Yield a new channel and the tag and offset of each delivery on it."""
        channel = self.connection.channel()
        channel.basic_qos(prefetch_count=prefetch)
        for method, properties, body in channel.consume(stream, arguments=arguments, inactivity_timeout=PATIENCE):
            self.assertIsNotNone(method, "no message arrived")
            self.assertEqual(properties.headers["x-stream-offset"], int(body))
            yield channel, method.delivery_tag, int(body)

    def test_stream_replays_from_any_position(self):
        stream = self.fill_stream(20)
        long_ago = datetime.datetime(2020, 1, 1)
        for position, first in [("first", 0), (15, 15), ("last", 19), ("1h", 0), (long_ago, 0)]:
            deliveries = itertools.islice(self.read_stream(stream, 20, {"x-stream-offset": position}), 20 - first)
            self.assertEqual([offset for _, _, offset in deliveries], list(range(first, 20)))

    def test_group_shares_a_stream(self):
        stream = self.fill_stream(4)
        group = {"x-stream-group": "billing", "x-stream-offset": "first"}
        one, two = self.read_stream(stream, 1, group), self.read_stream(stream, 1, group)
        (leaver, _, lost), (stayer, tag, offset) = next(one), next(two)
        self.assertEqual((lost, offset), (0, 1))
        leaver.close()
        for wanted in [0, 2, 3]:
            stayer.basic_ack(tag)
            _, tag, offset = next(two)
            self.assertEqual(offset, wanted)

    def test_transaction(self):
        self.channel.tx_select()
        self.channel.basic_publish("", self.queue, b"rolled back")
        self.channel.tx_rollback()
        self.channel.basic_publish("", self.queue, b"committed")
        self.channel.tx_commit()
        self.assertEqual(self.take(1), [b"committed"])

    def test_different_redeclare_raises(self):
        with self.assertRaises(exceptions.ChannelClosedByBroker) as caught:
            self.channel.queue_declare(self.queue, durable=False)
        self.assertEqual(caught.exception.reply_code, 406)
        self.assertIn("inequivalent arg 'durable'", caught.exception.reply_text)

    def test_wrong_password_raises(self):
        parameters = pika.URLParameters(URL)
        parameters.credentials = pika.PlainCredentials("guest", "wrong")
        with self.assertRaisesRegex(exceptions.ProbableAuthenticationError, "ACCESS_REFUSED"):
            pika.BlockingConnection(parameters)
