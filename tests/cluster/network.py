"""Hosts in network namespaces, joined by a bridge. None has a route to this machine or beyond it."""

import contextlib
import ctypes
import os
import subprocess
import uuid
from dataclasses import dataclass

HUB_ADDRESS = "10.77.0.1"
_CLONE_NEWNET = 0x40000000


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@dataclass
class Host:
    namespace: str
    address: str

    def unplug(self):
        """As in a power cut: the peers get no reset, only silence."""
        ip(f"-n {self.namespace} link set eth0 down")


class Network:
    """Inside the block, this thread and all that it starts live on the hub, which has a loopback of its own."""

    def __enter__(self):
        self._hosts = 0
        with contextlib.ExitStack() as self._stack:
            self._hub = self._add_namespace()
            ip(f"-n {self._hub} link add hub type bridge")
            # A bridge without an address of its own changes it as hosts come and go.
            ip(f"-n {self._hub} link set hub address 02:00:00:00:00:01 up")
            ip(f"-n {self._hub} address add {HUB_ADDRESS}/24 dev hub")
            self._stack.callback(_enter, self._stack.enter_context(open("/proc/thread-self/ns/net")))  # noqa: PTH123
            _enter(self._stack.enter_context(open(f"/run/netns/{self._hub}")))  # noqa: PTH123
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_host(self):
        self._hosts += 1
        host, port = Host(self._add_namespace(), f"10.77.0.{self._hosts + 1}"), f"port{self._hosts}"
        ip(f"-n {self._hub} link add {port} type veth peer name eth0 netns {host.namespace}")
        ip(f"-n {self._hub} link set {port} master hub up")
        ip(f"-n {host.namespace} address add {host.address}/24 dev eth0")
        ip(f"-n {host.namespace} link set eth0 up")
        return host

    def _add_namespace(self):
        name = f"depmask-{uuid.uuid4().hex[:8]}"
        ip(f"netns add {name}")
        self._stack.callback(ip, f"netns delete {name}")
        ip(f"-n {name} link set lo up")
        return name


def _enter(namespace):
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(os.strerror(ctypes.get_errno()))
