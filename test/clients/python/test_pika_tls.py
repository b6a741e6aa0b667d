"""pika over TLS, with a password and with a certificate."""

import os
import ssl
import unittest

import pika
from pika import credentials

HOST, PORT = os.environ["AMQPS_ADDR"].rsplit(":", 1)


def connect(login, authority=os.environ["CA_FILE"]):
    context = ssl.create_default_context(cafile=authority)
    context.load_cert_chain(os.environ["CLIENT_FILE"])
    options = pika.SSLOptions(context, HOST)
    return pika.BlockingConnection(pika.ConnectionParameters(HOST, int(PORT), credentials=login, ssl_options=options))


class PikaTLSTest(unittest.TestCase):
    def carry_messages(self, login):
        with connect(login) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            queue = channel.queue_declare("", exclusive=True).method.queue
            for body in (b"small", os.urandom(3 << 20)):
                channel.basic_publish("", queue, body, pika.BasicProperties(user_id="guest"))
                self.assertEqual(channel.basic_get(queue, auto_ack=True)[2], body)

    def test_password(self):
        self.carry_messages(credentials.PlainCredentials("guest", "guest"))

    def test_certificate(self):
        self.carry_messages(credentials.ExternalCredentials())

    def test_an_unknown_authority_is_refused(self):
        with self.assertRaises(ssl.SSLCertVerificationError):
            connect(credentials.ExternalCredentials(), authority=None)
