"""Writes pika_frames.txt: frames from pika, an encoder independent of ours.

Usage: python3 pika_frames.py > pika_frames.txt
Each line is a name, a frame in hexadecimal, and the fields that are not zero.
"""
import inspect

from pika import frame, spec

CHANNEL = 0x0102
RESERVED = {"ticket": 0, "capabilities": "", "insist": False, "known_hosts": "",
            "out_of_band": "", "channel_id": "", "cluster_id": ""}
TABLES = {"arguments", "server_properties", "client_properties"}
NUMBERS = {"version_major", "version_minor", "channel_max", "frame_max", "heartbeat",
           "reply_code", "class_id", "method_id", "message_count", "consumer_count",
           "prefetch_size", "prefetch_count", "delivery_tag"}
BITS = {"active", "passive", "durable", "exclusive", "auto_delete", "internal", "nowait",
        "if_unused", "if_empty", "global_qos", "no_local", "no_ack", "mandatory",
        "immediate", "redelivered", "multiple", "requeue", "write", "read"}


def line(method, set_bit):
    values, shown = {}, []
    for i, name in enumerate(inspect.signature(method).parameters):
        if name in RESERVED:
            values[name] = RESERVED[name]
            continue
        if name in BITS:
            values[name], text = name == set_bit, "true" if name == set_bit else None
        elif name in TABLES:
            values[name], text = {"k": "v"}, "{k:v}"
        else:
            values[name] = text = i + 1 if name in NUMBERS else "some-" + name
        if text:
            shown.append("%s=%s" % (name.removesuffix("_qos").replace("_", ""), text))
    print(method.NAME.replace(".", ""), frame.Method(CHANNEL, method(**values)).marshal().hex(), *shown)


for _, method in sorted(spec.methods.items()):
    for bit in [n for n in inspect.signature(method).parameters if n in BITS] or [None]:
        line(method, bit)
