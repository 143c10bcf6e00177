import json


def parse_payload(body):
    return json.loads(body)
