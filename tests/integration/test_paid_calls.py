"""docs/examples/ask_a_model.py, with the real client, against a server that counts its answers."""

import http.server
import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from kit import PATIENCE, until, write_rows

import maponce

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "ask_a_model.py"
KEYS = ("sk-first-0123456789abcdef", "sk-second-0123456789abcdef")
REJECTED = {12, 112, 212}


class Service(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked, self.answered, self.troubles = Counter(), Counter(), Counter()
        self.key, self.quota = KEYS[0], 0  # requests past the quota wait until it is raised
        self.changed = threading.Condition()

    def allow(self, answers):
        with self.changed:
            self.quota = answers
            self.changed.notify_all()

    def handle_error(self, *_):
        pass  # a client that was killed


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        service, prompt = self.server, body["messages"][0]["content"]
        number, key = int(prompt.split()[-1]), self.headers["authorization"].split()[-1]
        service.asked[number] += 1
        trouble = {3: "throttle", 5: "drop", 7: "hang"}.get(number % 70)
        if key != service.key:
            self.reply(401, {"error": {"message": "no such key"}})
        elif number in REJECTED:
            self.reply(400, {"error": {"message": f"the owner of {key} may not ask that"}})
        elif trouble and service.asked[number] == 1:
            service.troubles[trouble] += 1
            self.cause(trouble)
        else:
            with service.changed:
                if not service.quota:
                    service.changed.wait_for(lambda: service.quota)
                    return self.cause("drop")  # its client may have given up by now
                service.quota -= 1
                service.answered[number] += 1
            self.reply(200, {"choices": [{"message": {"content": prompt.upper()}}]})

    def cause(self, trouble):
        if trouble == "throttle":
            return self.reply(429, {"error": {"message": "slow down"}}, **{"retry-after": "0.2"})
        if trouble == "hang":
            self.rfile.read()  # until the client has gone
        self.close_connection = True

    def reply(self, status, content, **headers):
        body = json.dumps(content).encode()
        self.send_response(status)
        headers |= {"content-type": "application/json", "content-length": len(body)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with Service() as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        service.allow(10**6)
        service.shutdown()


def start(service, numbers, options):
    write_rows([{"prompt": f"tell me of {number}"} for number in numbers], "prompts.jsonl")
    address = f"http://127.0.0.1:{service.server_port}/v1"
    return subprocess.Popen(
        [sys.executable, EXAMPLE, "prompts.jsonl", "--model", "m", "--timeout", "8", *options],
        env=os.environ | {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": service.key},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def written(name, column):
    return list(maponce.Dataset.from_json(name)[column])


@pytest.mark.parametrize("options", [[], ["--use-async"]], ids=["plain", "async"])
def test_no_answer_is_asked_for_twice(service, options, command, cache):
    service.allow(80)
    killed = start(service, range(200), options)
    try:
        until(lambda: service.answered.total() == 80 or killed.poll() is not None)
        until(lambda: "(80 of 200 rows)" in command("ls") or killed.poll() is not None)
        committed = set(service.answered)
        service.allow(20)
        until(lambda: service.answered.total() == 100 or killed.poll() is not None)
    finally:
        killed.kill()
    assert "Traceback" not in killed.communicate()[1]
    at_risk = set(service.answered) - committed

    numbers = random.Random(0).sample(range(260), 260)
    service.key = KEYS[1]
    service.allow(10**6)
    resumed = start(service, numbers, options)
    try:
        _, printed = resumed.communicate(timeout=PATIENCE)
    finally:
        resumed.kill()
    assert resumed.returncode == 0, printed
    assert printed.count("Warning:") == 1, printed
    assert "failed on 3 of 260 rows" in printed
    assert written("answers.jsonl", "answer") == [
        f"TELL ME OF {number}" for number in numbers if number not in REJECTED
    ]
    assert {numbers[row] for row in written("failures.jsonl", "row")} == REJECTED
    assert set(written("failures.jsonl", "error")) == {"BadRequestError"}
    assert service.troubles == {"throttle": 4, "drop": 4, "hang": 4}
    assert {number for number, count in service.answered.items() if count > 1} <= at_risk
    assert max(service.answered.values()) <= 2

    stored = b"".join(path.read_bytes() for path in cache.rglob("*") if path.is_file())
    assert b"may not ask that" in stored
    assert not any(key.encode() in stored for key in KEYS)
