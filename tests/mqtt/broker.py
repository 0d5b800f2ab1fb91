"""A real Mosquitto on loopback, and clients for it."""

import getpass
import json
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from paho.mqtt.client import Client, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

HOST = "127.0.0.1"
PATIENCE = 60  # seconds; generous, since a busy machine is no failure
PUBLISH_BATCH = 5_000  # well below the 65,535 message ids that a connection has


def wait_for(condition, seconds=PATIENCE, pause=0.005):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {seconds} s")
        time.sleep(pause)
    return value


@contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def find_mosquitto():
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    if program is None:
        raise FileNotFoundError("mosquitto is not installed")
    return program


def security_plugin(program):
    """Return the plugin that `readable` needs, if this build of Mosquitto has it."""
    libraries, name = Path(program).resolve().parents[1] / "lib", "mosquitto_dynamic_security.so"
    return next(chain(libraries.glob(name), libraries.glob(f"*/{name}")), None)


class Mosquitto:
    """A broker that keeps its sessions over `restart`. `settings` are further config lines.

    `users` maps the only names that may log in to their passwords. `readable` is the only filter
    that may be subscribed to. `tls` are the config lines of a second listener, at `tls_url`.

    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        broker.publish([("plant/pump/data", b'{"a": 1}')])
    """

    def __init__(self, program, folder, *settings, users=None, readable=None, tls=None):
        self._program = program
        self.port = free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        self.folder = Path(folder) / f"mosquitto-{self.port}"
        self.folder.mkdir()
        self._log = self.folder / "log"
        config = self.folder / "mosquitto.conf"
        lines = [
            f"user {getpass.getuser()}",  # as root it would switch to one that cannot write here
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 0",
            *(f"log_type {kind}" for kind in ("error", "warning", "notice", "information")),
            *(f"log_type {kind}" for kind in ("subscribe", "unsubscribe")),
            f"listener {self.port} {HOST}",
            f"allow_anonymous {'false' if users else 'true'}",
            *settings,
        ]
        if users:
            lines += self._passwords(users)
        if readable:
            lines += self._access_rules(readable)
        if tls:
            tls_port = free_port()
            self.tls_url = f"mqtts://{HOST}:{tls_port}"
            lines += [f"listener {tls_port} {HOST}", *tls]
        config.write_text("\n".join(lines) + "\n")
        self._command = [program, "-c", str(config)]
        self.process = None

    def _passwords(self, users):
        file = self.folder / "passwords"
        file.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
        subprocess.run(["mosquitto_passwd", "-U", file], check=True, capture_output=True)
        return [f"password_file {file}"]

    def _access_rules(self, readable):
        """Only the dynamic security plugin refuses a subscription; an ACL file just mutes it."""
        role = {
            "rolename": "reader",
            "acls": [{"acltype": "subscribePattern", "topic": readable, "allow": True}],
        }
        rules = {
            "defaultACLAccess": {"publishClientSend": True, "publishClientReceive": True},
            "roles": [role],
            "groups": [{"groupname": "all", "roles": [{"rolename": "reader"}]}],
            "anonymousGroup": "all",
        }
        file = self.folder / "rules.json"
        file.write_text(json.dumps(rules))
        return [f"plugin {security_plugin(self._program)}", f"plugin_opt_config_file {file}"]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    @property
    def log(self):
        """What the broker has logged since it last started."""
        return self._log.read_text(errors="replace")

    @property
    def version(self):
        return re.search(r"version (\S+)", self.log)[1]

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_for(lambda: " running" in self.log or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise RuntimeError(f"Mosquitto did not start:\n{self.log}")

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            self.process.wait(PATIENCE)

    def restart(self):
        self.stop()
        self.start()

    def wait_for_subscription(self, topic_filter):
        wait_for(lambda: f" 1 {topic_filter}\n" in self.log)

    @contextmanager
    def client(self, name="", window=0, protocol=MQTTv311):
        """A connected paho client, with its network thread running. A window of 0 is no limit."""
        client = Client(CallbackAPIVersion.VERSION2, name, protocol=protocol)
        client.max_inflight_messages_set(window)
        client.reconnect_delay_set(0.1, 0.1)
        client.connect(HOST, self.port)
        client.loop_start()
        try:
            wait_for(client.is_connected)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def publish(self, messages, qos=1, retain=False):
        """Publish (topic, payload) pairs, and return when the broker has them all."""
        with self.client() as client:
            sent = None
            for count, (topic, payload) in enumerate(messages, 1):
                sent = client.publish(topic, payload, qos, retain)
                if count % PUBLISH_BATCH == 0:
                    sent.wait_for_publish(PATIENCE)
            if sent is not None:
                wait_for(sent.is_published)

    @contextmanager
    def listen(self, topic_filter):
        """A list that grows with each message that matches the filter."""
        messages, subscribed = [], threading.Event()
        with self.client() as client:
            client.on_message = lambda client, userdata, message: messages.append(message)
            client.on_subscribe = lambda *reply: subscribed.set()
            client.subscribe(topic_filter, qos=1)
            wait_for(subscribed.is_set)
            yield messages
