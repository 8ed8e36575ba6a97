"""Prints each alarm once. Usage: python consumer.py localhost:9092 hubbub.alarms"""

import json
import sys

from kafka import KafkaConsumer

seen = set()  # delivery is at least once
consumer = KafkaConsumer(sys.argv[2], bootstrap_servers=sys.argv[1], group_id="example", auto_offset_reset="earliest")
for record in consumer:
    if (event := json.loads(record.value))["type"] == "hubbub.alarm.raised" and event["id"] not in seen:
        seen.add(event["id"])
        print("{raised} {kind} on train {train}, coach {coach}, camera {camera}".format(**event["data"]))
