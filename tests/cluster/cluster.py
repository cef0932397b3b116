"""A cluster on one machine: the real control plane decides which pods there are, and this runs them."""

import os
import shutil
import time

import yaml

from tests.cluster.images import ROOT
from tests.cluster.pods import Pod

# Far more than any step takes on a busy machine.
PATIENCE_SECONDS = 300
# More would mean that pods keep failing.
MOST_PODS = 16
_APP = "app.kubernetes.io/name"
_RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


class Cluster:
    def __init__(self, control_plane, network, images, folder, mounts):
        self.control_plane, self._network, self._images, self._folder = control_plane, network, images, folder
        self._pods = {}
        self._hosts_file = folder / "hosts"
        self._hosts_file.write_text("\n" * 8192)
        self._mounts = mounts | {"/etc/hosts": self._hosts_file}

    def apply(self, name, settings=None, env=None, **spec):
        """Apply k8s/example/NAME under an overlay with the test's settings, variables and fields of the spec."""
        overlay = self._folder / f"overlay-{name}"
        overlay.mkdir(exist_ok=True)
        kustomization = {"resources": [os.path.relpath(ROOT / "k8s/example" / name, overlay)]}
        if settings:
            (overlay / "settings.yaml").write_text(yaml.safe_dump(settings))
            generator = {"name": f"{name}-settings", "behavior": "replace", "files": ["settings.yaml"]}
            kustomization["configMapGenerator"] = [generator]
        if name == "flink":
            patch = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "flink-taskmanager"}}
        else:
            patch = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
        if env:
            container = {"name": name, "env": [{"name": key, "value": value} for key, value in env.items()]}
            spec["template"] = {"spec": {"containers": [container]}}
        kustomization["patches"] = [{"patch": yaml.safe_dump(patch | {"spec": spec or {"suspend": False}})}]
        (overlay / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
        self.control_plane.kubectl("apply", f"--kustomize={overlay}")

    def run_pod(self, name, image, commands):
        """A container for each command, with a /tmp of its own and the store's keys."""
        shared = {
            "image": image,
            "envFrom": [{"secretRef": {"name": "depmask-storage"}}],
            "securityContext": _RESTRICTED,
        }
        containers = [
            shared | {"name": key, "command": command.split(), "volumeMounts": [{"name": key, "mountPath": "/tmp"}]}
            for key, command in commands.items()
        ]
        spec = {"containers": containers, "volumes": [{"name": key, "emptyDir": {}} for key in commands]}
        self.control_plane.create("Pod", name, {_APP: name}, spec=spec | {"automountServiceAccountToken": False})
        return self.wait_until(lambda: self.pods(name))[0]

    def pods(self, app):
        """Oldest first, those that have ended too."""
        return [pod for pod in self._pods.values() if pod.labels[_APP] == app]

    def running(self, app):
        return [pod for pod in self.pods(app) if pod.exit_code is None]

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, self._tails()
            assert len(self._pods) <= MOST_PODS, self._tails()
            self._keep_pods()
            time.sleep(0.25)
        return result

    def finish(self, job):
        """Wait for the Job to end, and delete it. Returns its last pod."""

        def outcomes():
            conditions = self.control_plane.request("GET", f"jobs/{job}")["status"].get("conditions", [])
            return {each["type"] for each in conditions} & {"Complete", "Failed"}

        assert self.wait_until(outcomes) == {"Complete"}, self._tails()
        self.control_plane.request("DELETE", f"jobs/{job}?propagationPolicy=Background")
        return self.pods(job)[-1]

    def close(self):
        for pod in self._pods.values():
            pod.kill()
        # Flink leaves copies of its jar.
        for folder in self._folder.glob("*/*tmp"):
            shutil.rmtree(folder)

    def _keep_pods(self):
        for manifest in self.control_plane.request("GET", "pods?fieldSelector=status.phase=Pending")["items"]:
            name = manifest["metadata"]["name"]
            pod = self._pods[name] = Pod(manifest, self._network.add_host(), self._folder / name)
            self._publish_names()
            pod.start(self.control_plane, self._images, self._mounts)
            self._report(pod, "Running")
        for pod in self._pods.values():
            if pod.exit_code is not None and not pod.reported:
                pod.kill()
                pod.reported = True
                self._publish_names()
                self._report(pod, "Failed" if pod.exit_code else "Succeeded")

    def _report(self, pod, phase):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.control_plane.request(
            "PATCH", f"pods/{pod.name}/status", headers=headers, json={"status": {"phase": phase}}
        )

    def _publish_names(self):
        """In place of the cluster's DNS. A pod has a name only through a Service that selects it."""
        lines = ["127.0.0.1 localhost"]
        services = self.control_plane.request("GET", "services")["items"]
        for pod in (pod for pod in self._pods.values() if not pod.reported):
            names = [pod.hostname]
            for service in (each for each in services if each["spec"]["selector"].items() <= pod.labels.items()):
                name = service["metadata"]["name"]
                if service["spec"]["clusterIP"] != "None":
                    names.append(name)
                elif pod.manifest["spec"].get("subdomain") == name:
                    names.append(f"{pod.hostname}.{name}")
            lines.append(" ".join([pod.host.address, *names]))
        # In place and at one length, since the containers have this very file mounted, and may be reading it.
        with self._hosts_file.open("r+") as file:
            file.write("\n".join(lines).ljust(8192, "\n"))

    def _tails(self):
        return "\n".join(f"--- {pod.name}, exit {pod.exit_code}\n{pod.logs[-3000:]}" for pod in self._pods.values())
